"""Whole episodes under a fixed policy: for validation, evaluation and the estimator's data."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from gdr_rllib.beliefs.alarm import Alarm
from gdr_rllib.beliefs.estimator import Estimator, encoded_states
from gdr_rllib.beliefs.hints import Observed
from gdr_rllib.beliefs.kinds import NEEDS_ESTIMATOR, BeliefSource
from gdr_rllib.beliefs.quality import BeliefQuality, episode_weights
from gdr_rllib.beliefs.sources import transitions_in
from gdr_rllib.config.schema import Experiment
from gdr_rllib.envs.pool import TaskPool
from gdr_rllib.networks.policy import Policy
from gdr_rllib.robust.practice import lowest
from gdr_rllib.sampling.hlmdp import LatentEnvs, Watcher
from gdr_rllib.seeding import Stream, random_stream

_LEAST_EPISODES_PER_GROUP = 2  # under `total_steps`: one to fit the estimator on, and one to hold out
_LEAST_EPISODE_STEPS = 50


@dataclass(frozen=True)
class Play:
    """Episode number n is in group n mod Z, and has the same task and start under every policy and belief."""

    source: BeliefSource
    seed: int
    purpose: Stream
    key: tuple[int, ...] = ()
    epsilon: float | None = None  # None plays deterministic actions
    at_random: bool = False  # the policy is not asked
    switch_at: int | None = None  # the step at which the group changes
    misled: bool = False  # all evidence points to another group, each in turn
    at_corners: bool = False  # of each task's ranges, each in turn
    keep_features: bool = False
    total_steps: int | None = None  # about where play stops, with episodes cut short to fit
    longest: int | None = None  # under `total_steps`: where episodes are cut at the latest
    watched: bool = False  # by the user's callbacks
    side_by_side: int = 32


class PlayedEpisode(NamedTuple):
    number: int
    group: int  # the one it began in
    score: float
    beliefs: np.ndarray  # [steps, groups], as each action saw it
    true_groups: np.ndarray  # [steps]
    features: np.ndarray | None = None  # the estimator's, [steps, features]
    unfamiliarity: np.ndarray | None = None  # [steps], after each step; the alarm is on above 1
    departures: np.ndarray | None = None  # [steps, charts]: the alarm's scores, before its limits


def play_episodes(
    pool: TaskPool,
    policy: Policy,
    estimator: Estimator | None,
    play: Play,
    numbers: Iterable[int] | None,
    watcher: Watcher | None = None,
    *,
    alarm: Alarm | None = None,
    view: np.ndarray | None = None,
) -> Iterator[PlayedEpisode]:
    """Yields episodes as they end. With no `numbers`, it counts from 0 until `play.total_steps` are taken."""
    envs = LatentEnvs(
        pool,
        play.source,
        size=play.side_by_side,
        estimator=estimator,
        watcher=watcher,
        history=policy.history,
        view=view,
    )
    exploration = random_stream(play.seed, play.purpose, *play.key, 0, 0)
    # Features are for a new estimator, unless the one given is in use.
    in_use = estimator if alarm or play.source.kind in NEEDS_ESTIMATOR else None
    encoded = in_use.encoded if in_use else encoded_states(policy) if play.keep_features else None
    memory = np.zeros((envs.size, alarm.memory_size if alarm else 0), np.float32)
    least, total_steps, taken = _LEAST_EPISODES_PER_GROUP * envs.model.group_count, play.total_steps or np.inf, 0
    longest = max(_LEAST_EPISODE_STEPS, total_steps / max(least, envs.size))
    longest = min(longest, play.longest or np.inf)
    waiting = iter(itertools.count() if numbers is None else numbers)
    running: dict[int, int] = {}
    history: list[dict[str, np.ndarray]] = []

    def begin(row: int) -> None:
        number = next(waiting, None)
        if number is not None and (number < least or taken < total_steps):
            running[row] = number
            rng = random_stream(play.seed, play.purpose, *play.key, 1, number)
            groups = envs.model.group_count
            turn, group = divmod(number, groups)
            believed = (group + 1 + turn % max(1, groups - 1)) % groups if play.misled else group
            envs.begin(row, rng, group=group, believed=believed, corner=turn if play.at_corners else None)
            memory[row] = 0

    def is_cut(row: int) -> bool:
        return envs.lengths[row] >= longest or (taken >= total_steps and running[row] >= least)

    def ended_episode(row: int) -> PlayedEpisode:
        steps = history[-envs.lengths[row] :]
        columns = {name: np.array([step[name][row] for step in steps]) for name in steps[0]}
        if alarm is not None:
            memories = torch.from_numpy(columns.pop("memory"))
            columns["departures"] = alarm.departures(memories).numpy()
            columns["unfamiliarity"] = alarm.unfamiliarity(memories).numpy()
        score = np.nan if play.total_steps else envs.score(row)
        return PlayedEpisode(running.pop(row), int(columns["true_groups"][0]), score, **columns)

    @torch.inference_mode()
    def examined(observed: Observed) -> dict[str, np.ndarray]:
        transitions = transitions_in(observed, encoded)
        columns = {"features": transitions.numpy()} if play.keep_features else {}
        if alarm is not None:
            columns["memory"] = alarm.remember(memory, alarm.symptoms(transitions).numpy())
            memory[:] = columns["memory"]
        return columns

    try:
        for row in range(envs.size):
            begin(row)
        rows = np.array(sorted(running))
        while running:
            if play.switch_at is not None:
                for row in (row for row in running if envs.lengths[row] == play.switch_at):
                    envs.switch_group(row)
            actions = _actions(policy, envs, play, exploration)
            history.append({"beliefs": envs.beliefs.values.copy(), "true_groups": envs.groups.copy()})
            step, taken = envs.step(actions, rows), taken + len(rows)
            if play.keep_features or alarm:
                history[-1] |= examined(step.observed)
            ended = np.flatnonzero(step.terminated | step.truncated).tolist()
            if play.total_steps:
                ended = sorted({*ended, *filter(is_cut, running)})
            for row in ended:
                yield ended_episode(row)
                begin(row)
            if ended and running:
                rows = np.array(sorted(running))
                del history[: len(history) - max(envs.lengths[row] for row in running)]
    finally:
        envs.close()


def _actions(policy: Policy, envs: LatentEnvs, play: Play, rng: np.random.Generator) -> np.ndarray:
    inputs, spaces = envs.observations(), envs.pool.spaces
    if play.at_random:
        draws = rng.uniform(-1, 1, (envs.size, spaces.actions.size)).astype(np.float32)
        return policy.masked(*map(torch.from_numpy, (draws, inputs))).numpy().argmax(1) if spaces.discrete else draws
    return policy.act(inputs) if play.epsilon is None else policy.explore(inputs, rng, play.epsilon)[0]


def side_by_side(experiment: Experiment, episodes: int) -> int:
    """How many to play at once. A simulator that needs special nodes is too large and slow to gain from many."""
    return min(episodes, 8 if experiment.resources.per_runner else 50)


def whole_rounds(episodes: int, experiment: Experiment) -> int:
    """Rounded up, so that every group gets equally many."""
    return math.ceil(episodes / len(experiment.groups)) * len(experiment.groups)


class Outcome(NamedTuple):
    """Of some played episodes, with the groups weighted by w(z)."""

    mean: float
    by_group: dict[str, float]
    quality: BeliefQuality
    episodes: int
    steps: int
    hardest_mean: float  # of the episodes that scored lowest
    worst: float

    @classmethod
    def of(cls, played: Sequence[PlayedEpisode], experiment: Experiment) -> Outcome:
        model = experiment.task_model()
        groups, scores = [episode.group for episode in played], np.array([episode.score for episode in played])
        beliefs, truths = [episode.beliefs for episode in played], [episode.true_groups for episode in played]
        return cls(
            float(episode_weights(groups, model.group_weights) @ scores),
            {model.group_names[group]: float(scores[np.equal(groups, group)].mean()) for group in sorted(set(groups))},
            BeliefQuality.of(beliefs, truths, model.group_weights),
            len(played),
            sum(map(len, truths)),
            float(scores[lowest(scores.tolist())].mean()),
            float(scores.min()),
        )


def with_practice(objective: float, experiment: Experiment, drawn: Outcome, corners: Callable[[], Outcome]) -> float:
    """A validation's score, of which the hardest episodes make up the share that training gives them."""
    if not experiment.practice:
        return objective
    # A corner is played about once, so a mean over corners would hide one that always fails.
    hardest = min(drawn.hardest_mean, corners().worst) if experiment.has_intervals else drawn.hardest_mean
    return (1 - experiment.practice) * objective + experiment.practice * hardest
