"""Training experience: fixed-length fragments from episodes that run on from one call to the next."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gdr_rllib.beliefs.estimator import Estimator
from gdr_rllib.beliefs.sources import BeliefSource
from gdr_rllib.config.schema import Experiment
from gdr_rllib.envs.pool import TaskPool
from gdr_rllib.networks.policy import Policy
from gdr_rllib.sampling.hlmdp import LatentEnvs
from gdr_rllib.seeding import Stream, random_stream


@dataclass(frozen=True)
class SampleRequest:
    """All that a runner needs, so that a restarted one has nothing to catch up on."""

    policy: Policy
    estimator: Estimator | None
    length: int  # steps of each sub-environment
    env_steps: int  # taken so far, by all runners
    total_envs: int  # over all runners: how far the global count moves per step
    epsilon: float


class FinishedEpisode(NamedTuple):
    group: int
    episode_return: float
    score: float
    length: int


class Sample(NamedTuple):
    columns: dict[str, np.ndarray]  # the fields of a `Fragment`
    episodes: list[FinishedEpisode]
    belief_error: float


def training_belief(experiment: Experiment) -> BeliefSource:
    return BeliefSource("exact" if experiment.method_spec.trains_on_exact_belief else experiment.belief)


class Collector:
    def __init__(self, pool: TaskPool, *, runner: int, first_step: int) -> None:
        """`first_step`, the global count when this runner started, keeps a restarted runner off its old streams."""
        self._experiment = experiment = pool.experiment
        self._key = runner, first_step
        self.envs = LatentEnvs(pool, training_belief(experiment), size=experiment.training.envs_per_runner)
        self._rng = random_stream(experiment.seed, Stream.EXPLORATION, *self._key)
        self._rows = np.arange(self.envs.size)
        self._episode_numbers = [-1] * self.envs.size
        self._recent_actions: list[np.ndarray] = []  # enough to replay every running episode
        for row in range(self.envs.size):
            self._begin_next(row, first_step)

    def collect(self, request: SampleRequest) -> Sample:
        envs = self.envs
        envs.beliefs.estimator = request.estimator
        steps, finished, on_truth = [], [], []
        observations = envs.observations()
        for index in range(request.length):
            actions, log_probabilities = request.policy.explore(observations, self._rng, request.epsilon)
            on_truth.append(envs.beliefs.values[self._rows, envs.groups])
            step = envs.step(actions, self._rows)
            self._recent_actions.append(actions)
            following = envs.observations()
            if log_probabilities is None:
                log_probabilities = np.zeros(envs.size)
            steps.append((observations, actions, step.observed.rewards, following, *step[1:], log_probabilities))
            ended = np.flatnonzero(step.terminated | step.truncated).tolist()
            for row in ended:
                finished.append(
                    FinishedEpisode(int(envs.groups[row]), envs.returns[row], envs.score(row), envs.lengths[row])
                )
                self._begin_next(row, request.env_steps + (index + 1) * request.total_envs)
            observations = envs.observations() if ended else following
        del self._recent_actions[: len(self._recent_actions) - max(envs.lengths)]

        names = (
            "observations",
            "actions",
            "rewards",
            "next_observations",
            "terminated",
            "truncated",
            "log_probabilities",
        )
        stacked = (np.array(column).swapaxes(0, 1) for column in zip(*steps, strict=True))
        columns = (np.ascontiguousarray(column, np.float32 if column.dtype.kind == "f" else None) for column in stacked)
        return Sample(dict(zip(names, columns, strict=True)), finished, 1 - float(np.mean(on_truth)))

    def _begin_next(self, row: int, global_step: int) -> None:
        self._episode_numbers[row] += 1
        self._begin(row, exact=global_step < self._experiment.pretraining)

    def _begin(self, row: int, *, exact: bool) -> None:
        key = (*self._key, row, self._episode_numbers[row])
        self.envs.begin(row, random_stream(self._experiment.seed, Stream.TRAINING_EPISODES, *key), exact=exact)

    def state(self) -> dict[str, Any]:
        return {
            "runner": self._key[0],
            "first_step": self._key[1],
            "rng": self._rng.bit_generator.state,
            "episode_numbers": list(self._episode_numbers),
            "exact": self.envs.beliefs.exact.tolist(),
            "lengths": list(self.envs.lengths),
            "actions": np.array(self._recent_actions),
            "states": self.envs.states.copy(),
            "beliefs": self.envs.beliefs.state(),
        }

    @classmethod
    def from_state(cls, pool: TaskPool, state: dict[str, Any], *, env_steps: int) -> "Collector":
        """Simulators cannot be saved, so each running episode is replayed from its seed and its actions."""
        self = cls(pool, runner=state["runner"], first_step=state["first_step"])
        self._rng.bit_generator.state = state["rng"]
        self._episode_numbers = list(state["episode_numbers"])
        self._recent_actions = list(state["actions"])
        for row, exact in enumerate(state["exact"]):
            self._begin(row, exact=exact)
        first_actions = len(self._recent_actions) - np.array(state["lengths"])
        faithful = np.ones(self.envs.size, bool)
        for index, actions in enumerate(self._recent_actions):
            step = self.envs.step(actions, np.flatnonzero(faithful & (first_actions <= index)))
            faithful &= ~(step.terminated | step.truncated)
        faithful &= (self.envs.states == state["states"]).all(1)
        self.envs.beliefs.load(state["beliefs"], faithful)
        # An environment that its seed does not determine starts a new episode instead.
        for row in np.flatnonzero(~faithful).tolist():
            self._begin_next(row, env_steps)
        return self
