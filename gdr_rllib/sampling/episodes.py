"""Whole episodes under a fixed policy: for validation, evaluation and the estimator's data."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gdr_rllib.beliefs.estimator import Estimator, transition_features
from gdr_rllib.beliefs.sources import BeliefSource
from gdr_rllib.config.schema import Experiment
from gdr_rllib.envs.pool import TaskPool
from gdr_rllib.networks.policy import Policy
from gdr_rllib.sampling.hlmdp import LatentEnvs
from gdr_rllib.seeding import Stream, random_stream


@dataclass(frozen=True)
class Play:
    """Episode number n is in group n mod Z, and has the same task and start under every policy and belief."""

    policy: Policy
    estimator: Estimator | None
    source: BeliefSource
    seed: int
    purpose: Stream
    key: tuple[int, ...] = ()
    epsilon: float | None = None  # None plays deterministic actions
    switch_at: int | None = None  # the step at which the group changes
    keep_features: bool = False
    side_by_side: int = 32


class PlayedEpisode(NamedTuple):
    number: int
    group: int  # the one it began in
    score: float
    beliefs: np.ndarray  # [steps, groups], as each action saw it
    true_groups: np.ndarray  # [steps]
    features: np.ndarray | None  # the estimator's, [steps, features]


def play_episodes(pool: TaskPool, play: Play, numbers: Iterable[int]) -> Iterator[PlayedEpisode]:
    """Yields episodes as they end. `numbers` is read only when a sub-environment is free."""
    envs = LatentEnvs(pool, play.source, size=play.side_by_side, estimator=play.estimator)
    exploration = random_stream(play.seed, play.purpose, *play.key, 0, 0)
    waiting = iter(numbers)
    running: dict[int, int] = {}
    history: list[list[np.ndarray]] = []

    def begin(row: int) -> None:
        number = next(waiting, None)
        if number is not None:
            running[row] = number
            rng = random_stream(play.seed, play.purpose, *play.key, 1, number)
            envs.begin(row, rng, group=number % envs.model.group_count)

    try:
        for row in range(envs.size):
            begin(row)
        rows = np.array(sorted(running))
        while running:
            if play.switch_at is not None:
                for row in (row for row in running if envs.lengths[row] == play.switch_at):
                    envs.switch_group(row)
            inputs = envs.observations()
            explores = play.epsilon is not None
            actions = (
                play.policy.explore(inputs, exploration, play.epsilon or 0.0)[0]
                if explores
                else play.policy.act(inputs)
            )
            history.append([envs.beliefs.values.copy(), envs.groups.copy()])
            step = envs.step(actions, rows)
            if play.keep_features:
                history[-1].append(transition_features(*step.observed[:4]))
            ended = np.flatnonzero(step.terminated | step.truncated).tolist()
            for row in ended:
                own_steps = zip(*history[-envs.lengths[row] :], strict=True)
                beliefs, groups, *features = (np.array([values[row] for values in column]) for column in own_steps)
                number = running.pop(row)
                yield PlayedEpisode(
                    number, int(groups[0]), envs.score(row), beliefs, groups, next(iter(features), None)
                )
                begin(row)
            if ended and running:
                rows = np.array(sorted(running))
                del history[: len(history) - max(envs.lengths[row] for row in running)]
    finally:
        envs.close()


def side_by_side(experiment: Experiment, episodes: int) -> int:
    """How many to play at once. A simulator that needs special nodes is too large and slow to gain from many."""
    return min(episodes, 8 if experiment.resources.per_runner else 50)
