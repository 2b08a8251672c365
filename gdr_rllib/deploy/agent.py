"""A trained agent outside the simulator. Needs only NumPy, safetensors and ONNX Runtime."""

import dataclasses
import math
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from gdr_rllib.beliefs.likelihood import checked_likelihood
from gdr_rllib.deploy.agent_file import GRAPH_FILE, AgentFile
from gdr_rllib.deploy.session import open_graph
from gdr_rllib.errors import InputError
from gdr_rllib.paths import local_path


class Agent:
    """Works out its situation from what it observes, and acts on that belief. One instance follows one episode."""

    def __init__(self, state: AgentFile, *, learned: bool = True) -> None:
        description = state.description()
        self.groups = list(state.groups)
        self._uses_reward, self._spaces = state.uses_reward, state.spaces
        self._session = open_graph(state.with_graph().graph or b"")
        self._initial = {name: _row(description[f"initial_{name}"]) for name in ("belief_state", "history")}
        if not learned:
            self._initial["belief_state"][0, -1] = np.inf  # the trust in the hint
        self._no_hint = np.ones((1, len(self.groups)), np.float32)
        self.reset()

    @classmethod
    def load(cls, folder: Path | str, *, learned: bool = True) -> "Agent":
        """From `gdr export`'s folder. With `learned=False` the belief follows only the likelihoods given to `act`."""
        folder = local_path(folder)
        state = AgentFile.load(folder)
        # Format 1 kept its graph only beside the weights, and that graph cannot follow the hint alone.
        if state.graph is None and learned and (folder / GRAPH_FILE).is_file():
            state = dataclasses.replace(state, graph=(folder / GRAPH_FILE).read_bytes())
        return cls(state, learned=learned)

    @property
    def belief(self) -> np.ndarray:
        """b(z), in the order of `groups`."""
        return self._belief[0].astype(np.float64)

    @property
    def uses_reward(self) -> bool:
        """Whether the groups are much easier to tell apart when `act` is given the reward."""
        return self._uses_reward

    def reset(self) -> None:
        """Call at the start of each episode."""
        self._memory = self._initial
        self._belief: np.ndarray = self._initial["belief_state"][:, : len(self.groups)]

    def act(self, observation: Any, reward: float | None = None, likelihood: Any = None) -> Any:
        """Update the belief and return the environment's action. If this raises, nothing has changed.

        `reward` is the one that came with `observation`. `likelihood` is an outside source's
        evidence from this step, one non-negative number per group.
        """
        state = self._spaces.observations.flatten(observation)[None]
        if not np.isfinite(state).all():
            raise InputError("the observation holds a NaN or an infinity")
        if isinstance(reward, np.ndarray) and reward.size == 1:
            reward = reward.item()
        if reward is not None and not (isinstance(reward, Real) and math.isfinite(reward)):
            raise InputError(f"the reward must be one finite number, not {reward!r}")
        hint = self._no_hint if likelihood is None else checked_likelihood(likelihood, len(self.groups))[None]
        given = {
            "observation": state,
            "reward": _row([np.nan if reward is None else reward]),
            "likelihood": hint,
        }
        action, belief, belief_state, history = self._session.run(None, given | self._memory)
        if not math.isfinite(belief.sum() + action.sum()):
            raise InputError("the observation is so far out of range that the networks overflow")
        self._belief, self._memory = belief, {"belief_state": belief_state, "history": history}
        return self._spaces.actions.commands(action)[0]


def _row(values: list[float]) -> np.ndarray:
    return np.array([values], np.float32)
