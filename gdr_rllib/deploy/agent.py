"""A trained agent outside the simulator. Needs only NumPy and safetensors."""

import math
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from gdr_rllib.beliefs.filter import BeliefTracker, checked_log_likelihood
from gdr_rllib.deploy.agent_state import AgentState
from gdr_rllib.errors import InputError


class Agent:
    """Works out its situation from what it observes, and acts on that belief. One instance follows one episode."""

    def __init__(self, state: AgentState, *, learned: bool = True) -> None:
        if state.estimator is None:
            raise InputError("this run has no learned belief yet; finish it with `gdr resume`")
        self.groups = list(state.groups)
        self._policy, self._spaces, self._view = state.policy, state.spaces, state.view
        self._estimator, self._learned = state.estimator, learned
        self._tracker = BeliefTracker(batch=1, groups=len(self.groups), floor=state.estimator.floor)
        self._last_step: tuple[np.ndarray, np.ndarray] | None = None

    @classmethod
    def load(cls, folder: Path | str, *, learned: bool = True) -> "Agent":
        """From `gdr export`'s folder. With `learned=False` the belief follows only the likelihoods given to `act`."""
        return cls(AgentState.load(Path(folder).expanduser()), learned=learned)

    @property
    def belief(self) -> np.ndarray:
        """b(z), in the order of `groups`."""
        return self._tracker.belief(hint_alone=not self._learned)[0]

    @property
    def uses_reward(self) -> bool:
        """Whether the groups are much easier to tell apart when `act` is given the reward."""
        return self._estimator.uses_reward

    def reset(self) -> None:
        """Call at the start of each episode."""
        self._tracker.reset(0)
        self._last_step = None

    def act(self, observation: Any, reward: float | None = None, likelihood: Any = None) -> Any:
        """Update the belief and return the environment's action. If this raises, nothing has changed.

        `reward` is the one that came with `observation`. `likelihood` is an outside source's
        evidence from this step, one non-negative number per group.
        """
        state = self._spaces.observations.flatten(observation)[None]
        if not np.isfinite(state).all():
            raise InputError("the observation holds a NaN or an infinity")
        if reward is not None and not (isinstance(reward, Real) and math.isfinite(reward)):
            raise InputError(f"the reward must be one finite number, not {reward!r}")
        hint = None if likelihood is None else checked_log_likelihood(likelihood, len(self.groups))[None]

        evidence = np.zeros((1, len(self.groups)))
        if self._learned and self._last_step is not None:
            evidence += self._estimator.log_likelihood(
                *self._last_step, state, None if reward is None else np.array([reward])
            )
        before = self._tracker.state.copy()
        self._tracker.update(evidence, hint)
        belief = self.belief.astype(np.float32)[None]
        action = self._policy.act(np.concatenate([state, belief @ self._view], 1))
        if not math.isfinite(belief.sum() + action.sum()):
            self._tracker.state = before
            raise InputError("the observation is so far out of range that the networks overflow")
        self._last_step = state, self._spaces.actions.features(action)
        return self._spaces.actions.decode(action)[0]
