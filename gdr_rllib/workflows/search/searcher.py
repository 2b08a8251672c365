"""Proposes trials to Tune: every seed of a point, then the next point."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import optuna
from ray.tune.search import Searcher

from gdr_rllib.workflows.search.plan import Point, SearchRecord

_RANDOM_START_POINTS = 5


def _distribution(values: list[Any]) -> optuna.distributions.BaseDistribution:
    """Numbers give a range, in logarithms if it spans a factor of 10; anything else gives choices, by index."""
    if len(values) == 1 or not all(type(value) in (int, float) for value in values):
        return optuna.distributions.CategoricalDistribution(range(len(values)))
    low, high = min(values), max(values)
    wide = low > 0 and high >= 10 * low
    if all(isinstance(value, int) for value in values):
        return optuna.distributions.IntDistribution(low, high, log=wide)
    return optuna.distributions.FloatDistribution(low, high, log=wide)


class PointSearcher(Searcher):
    """Skips the trials that the record shows as ended, so that a search resumes by being run again."""

    def __init__(self, record: SearchRecord, on_trial: Callable[[str], None]) -> None:
        super().__init__(metric="score", mode="max")
        self._record, self._on_trial = record, on_trial
        self._grid = record.plan.grid() if record.plan.optuna is None else None
        self._slots = [(index, seed) for index in range(record.plan.point_count) for seed in record.plan.seeds][::-1]
        self._running: dict[str, str] = {}

    def suggest(self, trial_id: str) -> Any:
        record = self._record
        while self._slots:
            index, seed = self._slots[-1]
            if index == len(record.points):
                if not self._grid and self._needs_results():
                    return None  # Tune asks again
                record.points.append(self._grid[index] if self._grid else self._ask_optuna())
                record.save()
            self._slots.pop()
            name = record.trial_name(index, seed)
            if record.outcomes.get(name, {"status": "failed"})["status"] == "failed":
                self._running[trial_id] = name
                return {"name": name, "point": record.points[index] | {"seed": seed}}
        return Searcher.FINISHED

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        name = self._running.pop(trial_id)
        if error or not result or result.get("error"):
            outcome = {"status": "failed", "score": None, "error": (result or {}).get("error", "its worker kept dying")}
        else:
            outcome = {"status": "finished" if result["finished"] else "stopped early", "score": result["score"]}
        self._record.outcomes[name] = outcome
        self._record.save()
        detail = outcome["error"] if outcome["score"] is None else f"score {outcome['score']:.4g}"
        self._on_trial(f"{name}: {outcome['status']}, {detail}")

    def _needs_results(self) -> bool:
        """However large the cluster, Optuna chooses a quarter of its points at a time, or its random first ones."""
        record = self._record
        ended = sum(any(record.point_outcomes(index)) for index in range(len(record.points)))
        at_once = max(_RANDOM_START_POINTS, record.plan.point_count // 4)
        if ended < _RANDOM_START_POINTS:
            return len(record.points) >= at_once
        return len(record.points) - ended >= at_once

    def _ask_optuna(self) -> Point:
        """The study is rebuilt from the record each time, so that it needs no storage of its own."""
        record, space = self._record, self._record.plan.space
        distributions = {key: _distribution(values) for key, values in space.items()}
        by_index = {
            key
            for key, found in distributions.items()
            if isinstance(found, optuna.distributions.CategoricalDistribution)
        }
        sampler = optuna.samplers.TPESampler(
            seed=record.plan.seeds[0] + len(record.points), n_startup_trials=_RANDOM_START_POINTS, constant_liar=True
        )
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        for index, point in enumerate(record.points):
            outcomes = [outcome for outcome in record.point_outcomes(index) if outcome]
            scores = [outcome["score"] for outcome in outcomes if outcome["score"] is not None]
            params = {key: space[key].index(value) if key in by_index else value for key, value in point.items()}
            trial = partial(optuna.trial.create_trial, params=params, distributions=distributions)
            if scores:
                study.add_trial(trial(value=float(np.mean(scores))))
            elif not outcomes:  # so that points chosen together keep apart
                study.add_trial(trial(state=optuna.trial.TrialState.RUNNING))
        return {
            key: space[key][value] if key in by_index else value
            for key, value in study.ask(distributions).params.items()
        }

    def __getstate__(self) -> dict[str, Any]:
        # Tune pickles its searcher, and the caller's function may not allow that.
        return vars(self) | {"_on_trial": None}
