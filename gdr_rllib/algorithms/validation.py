"""Scores policies on episodes that training never plays, and keeps the best (Section 8.2)."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np

from gdr_rllib.algorithms.progress import Best, Progress
from gdr_rllib.beliefs.kinds import NEEDS_ESTIMATOR, BeliefSource
from gdr_rllib.config.schema import Experiment
from gdr_rllib.robust.live import worst_deception
from gdr_rllib.sampling.env_runner import Snapshot
from gdr_rllib.sampling.episodes import Outcome, Play, side_by_side, whole_rounds, with_practice
from gdr_rllib.sampling.runners import Runners
from gdr_rllib.seeding import Stream

# With no `validation.count`, there are up to this many, as long as they take at most this share of the work.
_MOST_VALIDATIONS, _SHARE_OF_WORK = 20, 0.15
_STEPS_PER_UPDATE = 10  # about what an update costs, counted in steps, since a clock would make runs differ


class Validator:
    def __init__(
        self, experiment: Experiment, progress: Progress, runners: Runners, *, xi: Callable[[], float]
    ) -> None:
        self._experiment, self._progress, self._runners, self._xi = experiment, progress, runners, xi
        self._episodes = whole_rounds(experiment.validation.episodes, experiment)

    @property
    def last_validated(self) -> int:
        return int(self._progress.validations[-1]["env_steps"]) if self._progress.validations else 0

    def is_due(self) -> bool:
        progress, count, end = self._progress, self._experiment.validation.count, self._experiment.steps
        if not progress.has_passed_a_mark(self.last_validated, start=0, end=end, marks=count or _MOST_VALIDATIONS):
            return False
        work = progress.env_steps + _STEPS_PER_UPDATE * progress.updates
        return count is not None or progress.env_steps >= end or progress.validation_steps <= _SHARE_OF_WORK * work

    def validate(self, snapshot: Snapshot) -> float:
        progress, source = self._progress, self.training_belief(snapshot)
        outcome = self._counted_outcome(snapshot, source)
        corners = partial(self._counted_outcome, snapshot, source, at_corners=True)
        score = with_practice(self._objective(snapshot, source, outcome), self._experiment, outcome, corners)
        progress.validations.append(
            {"env_steps": progress.env_steps, "score": score, "train_seconds": progress.train_seconds}
        )
        # A policy from pretraining has never met an inferred belief, so any later one replaces it.
        best = progress.best
        if best is None or best.env_steps <= self._experiment.pretraining or score >= best.score:
            estimator = _with_quality(snapshot, outcome) if source.kind in NEEDS_ESTIMATOR else None
            progress.best = Best(
                snapshot.policy, estimator, score, progress.env_steps, outcome.steps / outcome.episodes
            )
        return score

    def _objective(self, snapshot: Snapshot, source: BeliefSource, outcome: Outcome) -> float:
        """With `gdr-live`, Equation 3's. The plain mean would prefer a policy that gambles on its belief."""
        experiment, xi = self._experiment, self._xi()
        if not experiment.method_spec.deceives or xi == 0 or len(experiment.groups) == 1:
            return outcome.mean
        misled = self._counted_outcome(snapshot, source, misled=True)
        told_right, told_wrong = (list(own.by_group.values()) for own in (outcome, misled))
        values = np.where(np.eye(len(told_right), dtype=bool), told_right, told_wrong)
        weights = experiment.task_model().group_weights
        return worst_deception(values, weights, xi).mean(values, weights)

    def measured_estimator(self, snapshot: Snapshot) -> dict[str, Any]:
        """The snapshot's estimator, with the quality that its policy will see when deployed."""
        return _with_quality(snapshot, self._counted_outcome(snapshot, BeliefSource("learned")))

    def best_or(self, current: Snapshot) -> Snapshot:
        best = self._progress.best
        return current if best is None else Snapshot(best.policy, best.estimator)

    def training_belief(self, snapshot: Snapshot) -> BeliefSource:
        kind = self._experiment.training_belief
        return BeliefSource("exact" if kind in NEEDS_ESTIMATOR and snapshot.estimator is None else kind)

    def outcome(
        self,
        snapshot: Snapshot,
        source: BeliefSource,
        *,
        episodes: int | None = None,
        seed: int | None = None,
        purpose: Stream = Stream.VALIDATION_EPISODES,
        watched: bool = False,
        misled: bool = False,
        at_corners: bool = False,
    ) -> Outcome:
        experiment, episodes = self._experiment, episodes or self._episodes
        seed, width = experiment.seed if seed is None else seed, side_by_side(experiment, episodes)
        play = Play(source, seed, purpose, misled=misled, at_corners=at_corners, watched=watched, side_by_side=width)
        return Outcome.of(self._runners.play(snapshot, play, episodes), experiment)

    def _counted_outcome(self, snapshot: Snapshot, source: BeliefSource, **how: Any) -> Outcome:
        outcome = self.outcome(snapshot, source, **how)
        self._progress.validation_steps += outcome.steps
        return outcome


def _with_quality(snapshot: Snapshot, outcome: Outcome) -> dict[str, Any]:
    assert snapshot.estimator is not None
    return snapshot.estimator | {"held_out": asdict(outcome.quality)}
