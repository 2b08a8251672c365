"""Training experience: fixed-length fragments from episodes that run on from one call to the next."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gdr_rllib.beliefs.estimator import Estimator
from gdr_rllib.beliefs.kinds import BeliefSource
from gdr_rllib.envs.pool import TaskPool
from gdr_rllib.networks.policy import Policy
from gdr_rllib.robust.live import Deception
from gdr_rllib.robust.practice import Case
from gdr_rllib.sampling.fragment import Fragment
from gdr_rllib.sampling.hlmdp import LatentEnvs, Watcher
from gdr_rllib.sampling.privileged import privileged_values
from gdr_rllib.seeding import Stream, random_stream


@dataclass(frozen=True)
class SampleRequest:
    """With the weights, all that a runner needs, so that a restarted one has nothing to catch up on."""

    length: int  # steps of each sub-environment
    env_steps: int  # taken so far, by all runners
    total_envs: int  # over all runners: how far the global count moves per step
    epsilon: float
    deception: Deception | None = None  # for the episodes that begin in this fragment
    hardest: tuple[Case, ...] = ()  # for those of them that are practice


class FinishedEpisode(NamedTuple):
    group: int
    episode_return: float
    score: float
    length: int
    believed: int


class Sample(NamedTuple):
    """Only `fragment` goes to the learner."""

    fragment: Fragment[np.ndarray]
    pasts: np.ndarray  # [envs, steps, ...]: what the estimator saw of the steps before each
    groups: np.ndarray  # [envs, steps]: the true ones
    belief_on_truth: np.ndarray  # [envs, steps]
    epsilon: float
    episodes: list[FinishedEpisode]  # without practice, which would bias every mean
    cases: list[tuple[Case, float]]  # of the episodes that ended undeceived, with their returns
    custom_metrics: dict[str, Any] | None = None


class Collector:
    def __init__(self, pool: TaskPool, *, runner: int, first_step: int, watcher: Watcher | None) -> None:
        """`first_step`, the global count when this runner started, keeps a restarted runner off its old streams."""
        self._experiment = experiment = pool.experiment
        self._key, size = (runner, first_step), experiment.training.envs_per_runner
        self.envs = LatentEnvs(pool, BeliefSource("exact"), size=size, watcher=watcher)
        self._rng = random_stream(experiment.seed, Stream.EXPLORATION, *self._key)
        self._rows = np.arange(size)
        self._episode_numbers = [-1] * size
        self._recent_actions: list[np.ndarray] = []  # enough to replay every running episode
        self._deception: Deception | None = None
        self._hardest: tuple[Case, ...] = ()
        self._practised: dict[int, Case] = {}  # by row
        self._pretraining = True
        if first_step >= experiment.pretraining:
            self._end_pretraining(None)

    def collect(self, policy: Policy, estimator: Estimator | None, request: SampleRequest) -> Sample:
        envs = self.envs
        envs.beliefs.estimator, self._deception, self._hardest = estimator, request.deception, request.hardest
        for row in range(envs.size):
            if row not in envs.instances:
                self._begin_next(row)
        steps, finished, cases = [], [], []
        observations, privileged = envs.observations(), privileged_values(envs)
        for index in range(request.length):
            actions, log_probabilities = policy.explore(observations, self._rng, request.epsilon)
            labels = envs.groups.copy(), envs.beliefs.values[self._rows, envs.groups]
            # An episode keeps the phase that it began in, so those of pretraining must end with it.
            reached = request.env_steps + (index + 1) * request.total_envs
            phase_ends = self._pretraining and reached >= self._experiment.pretraining
            step = envs.step(actions, self._rows, cut=phase_ends)
            self._recent_actions.append(actions)
            following, rewards = envs.observations(), step.observed.rewards.astype(np.float32)
            fields = observations, actions, rewards, following, step.terminated, step.truncated, log_probabilities
            next_privileged = privileged_values(envs)
            steps.append((*fields, privileged, next_privileged, step.observed.past, *labels))

            ended = np.flatnonzero(step.terminated | step.truncated).tolist()
            if phase_ends:
                self._end_pretraining(estimator)
            else:
                finished += [self._finished(row) for row in ended if row not in self._practised]
                honest = [row for row in ended if envs.groups[row] == envs.believed[row]]
                cases += [(envs.cases[row], float(envs.returns[row])) for row in honest]
            for row in ended:
                self._begin_next(row)
            observations = envs.observations() if ended else following
            privileged = privileged_values(envs) if ended else next_privileged
        del self._recent_actions[: len(self._recent_actions) - max(envs.lengths)]
        *columns, pasts, groups, on_truth = (np.stack(column, 1) for column in zip(*steps, strict=True))
        return Sample(Fragment(*columns), pasts, groups, on_truth, request.epsilon, finished, cases)

    def _end_pretraining(self, estimator: Estimator | None) -> None:
        self._pretraining = False
        self.envs.use_belief(BeliefSource(self._experiment.training_belief), estimator)

    def _finished(self, row: int) -> FinishedEpisode:
        envs = self.envs
        group, believed = int(envs.groups[row]), int(envs.believed[row])
        return FinishedEpisode(group, envs.returns[row], envs.score(row), envs.lengths[row], believed)

    def _begin_next(self, row: int) -> None:
        self._episode_numbers[row] += 1
        self._practised.pop(row, None)
        self._begin(row)

    def _begin(self, row: int, group: int | None = None) -> None:
        """`group` is where an episode that is being replayed was put."""
        rng = random_stream(
            self._experiment.seed, Stream.TRAINING_EPISODES, *self._key, row, self._episode_numbers[row]
        )
        believed = self.envs.model.draw_group(rng)
        if group is None:
            group = believed if self._deception is None else self._deception.group_for(believed, self._rng)
            # Rows, and not a chance for each episode, since failures are short and would get few of the steps.
            if group == believed and self._hardest and row < self._experiment.practising_envs:
                self._practised[row] = self._hardest[self._rng.integers(len(self._hardest))].nudged(self._rng)
        if row in self._practised:
            self.envs.begin(row, rng, case=self._practised[row])
        else:
            self.envs.begin(row, rng, group=group, believed=believed)

    def state(self) -> dict[str, Any]:
        return {
            "runner": self._key[0],
            "first_step": self._key[1],
            "rng": self._rng.bit_generator.state,
            "episode_numbers": list(self._episode_numbers),
            "lengths": list(self.envs.lengths),
            "groups": self.envs.groups.tolist(),
            "practised": [[row, *case] for row, case in self._practised.items()],
            "actions": np.array(self._recent_actions),
            "states": self.envs.states.copy(),
            "beliefs": {name: array.copy() for name, array in self.envs.beliefs.memory().items()},
        }

    @classmethod
    def from_state(
        cls,
        pool: TaskPool,
        state: dict[str, Any],
        *,
        env_steps: int,
        estimator: Estimator | None,
        watcher: Watcher | None,
    ) -> Collector:
        """Simulators cannot be saved, so each running episode is replayed from its seed and its actions."""
        self = cls(pool, runner=state["runner"], first_step=state["first_step"], watcher=watcher)
        if env_steps >= pool.experiment.pretraining:
            self._end_pretraining(estimator)
        self._rng.bit_generator.state = state["rng"]
        self._episode_numbers, self._recent_actions = list(state["episode_numbers"]), list(state["actions"])
        self._practised = {row: Case(*case) for row, *case in state.get("practised", [])}
        for row, group in enumerate(state["groups"]):
            self._begin(row, group)
        first_actions = len(self._recent_actions) - np.array(state["lengths"])
        faithful = np.ones(self.envs.size, bool)
        for index, actions in enumerate(self._recent_actions):
            step = self.envs.step(actions, np.flatnonzero(faithful & (first_actions <= index)))
            faithful &= ~(step.terminated | step.truncated)
        faithful &= (self.envs.states == state["states"]).all(1)
        memory = self.envs.beliefs.memory()
        for name in memory.keys() & state["beliefs"].keys():
            memory[name][:] = state["beliefs"][name]
        # An environment that its seed does not determine starts a new episode instead.
        for row in np.flatnonzero(~faithful).tolist():
            self._begin_next(row)
        return self
