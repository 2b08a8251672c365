"""The `EnvRunner`: columnar fragments instead of episode objects, and no state to keep in sync."""

import itertools
import random
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.env import INPUT_ENV_SPACES
from ray.rllib.env.env_runner import EnvRunner
from threadpoolctl import threadpool_limits

from gdr_rllib.algorithms.module import network_sizes
from gdr_rllib.beliefs.fitting import LabelledEpisode
from gdr_rllib.config.schema import Experiment
from gdr_rllib.envs.pool import TaskPool
from gdr_rllib.sampling.collector import Collector, Sample, SampleRequest
from gdr_rllib.sampling.episodes import Play, play_episodes
from gdr_rllib.seeding import Stream, random_stream
from gdr_rllib.spaces import DiscreteActions, Spaces

_LEAST_EPISODES_PER_GROUP = 2  # one to fit the estimator on, and one to hold out


class GDREnvRunner(EnvRunner):
    def __init__(self, *, config: Any, **kwargs: Any) -> None:
        super().__init__(config=config, **kwargs)
        self.experiment: Experiment = config.resolved()
        self.collector: Collector | None = None
        self.module = None
        threadpool_limits(1, user_api="blas")  # products this small only lose by threads

    @cached_property
    def pool(self) -> TaskPool:
        """Built on first use, so that a driver whose runners are remote needs no simulator."""
        self.config.shipment.install()
        return TaskPool(self.experiment)

    def sample(self, *, request: SampleRequest, **_: Any) -> Sample:
        if self.collector is None:
            # For environments that draw from the global generators.
            rng = random_stream(self.experiment.seed, Stream.EXPLORATION, self.worker_index, request.env_steps, 1)
            random.seed(rng.bytes(16))
            np.random.seed(rng.integers(2**32, size=4))  # noqa: NPY002
            self.collector = Collector(self.pool, runner=self.worker_index, first_step=request.env_steps)
        try:
            return self.collector.collect(request)
        except BaseException:
            self.collector = None  # its episodes are half stepped, and must not reach a checkpoint
            raise

    def scores(self, play: Play, numbers: Sequence[int]) -> dict[int, float]:
        return {episode.number: episode.score for episode in play_episodes(self.pool, play, numbers)}

    def labelled_episodes(self, play: Play, steps: int) -> list[LabelledEpisode]:
        """Whole episodes that hold at least `steps` steps."""
        episodes: list[LabelledEpisode] = []
        least, played = _LEAST_EPISODES_PER_GROUP * len(self.experiment.groups), 0

        def numbers() -> Iterator[int]:
            return itertools.takewhile(lambda number: number < least or played < steps, itertools.count())

        for episode in play_episodes(self.pool, play, numbers()):
            assert episode.features is not None
            episodes.append(LabelledEpisode(episode.features, episode.group))
            played += len(episode.features)
        return episodes

    def get_spaces(self) -> dict[str, tuple[gym.Space[Any], gym.Space[Any]]]:
        spaces = Spaces.from_state(self.config.spaces)
        observations = gym.spaces.Box(-np.inf, np.inf, (network_sizes(self.experiment, spaces).observation,))
        codec = spaces.actions
        if isinstance(codec, DiscreteActions):
            actions: gym.Space[Any] = gym.spaces.Discrete(codec.size)
        else:
            actions = gym.spaces.Box(codec.low, codec.high, dtype=codec.low.dtype.type)
        return dict.fromkeys((INPUT_ENV_SPACES, DEFAULT_MODULE_ID), (observations, actions))

    def get_state(self, *_: Any, **__: Any) -> dict[str, Any]:
        return {}

    def set_state(self, state: Any) -> None:
        """Weights and the step count come with each request."""

    def assert_healthy(self) -> None:
        assert self.config.spaces is not None

    def drop_episodes(self) -> None:
        if self.collector is not None:
            self.collector.envs.close()
        self.collector = None

    def stop(self) -> None:
        self.drop_episodes()
        if "pool" in vars(self):
            self.pool.close()
