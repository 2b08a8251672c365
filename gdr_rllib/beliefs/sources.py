"""Where a policy's belief comes from. Only the exact and simulated beliefs, and the simulated hint, know the group."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from gdr_rllib.beliefs.estimator import Estimator
from gdr_rllib.beliefs.filter import BeliefTracker, checked_log_likelihood, log_normalize, soft_indicator
from gdr_rllib.config.schema import Experiment
from gdr_rllib.errors import InputError
from gdr_rllib.user_code import find_function

# hinted: the learned belief, with the simulated likelihood as an outside hint.
BeliefKind = Literal["exact", "simulated", "learned", "custom", "fused", "hinted"]
NoiseKind = Literal["flicker", "stuck", "wrong"]
NEEDS_ESTIMATOR = ("learned", "fused", "hinted")
TAKES_NOISE = ("simulated", "hinted")
_STEPS_DRAWN_AT_ONCE = 256


@dataclass(frozen=True)
class BeliefSource:
    """`level` is the chance that the simulated likelihood is built on a random group instead of the true one.

    That is drawn per step for `flicker` and per episode for `stuck`. `wrong` is `stuck` without the true group.
    """

    kind: BeliefKind
    noise: NoiseKind = "flicker"
    level: float = 0.0


class Observed(NamedTuple):
    """One step of all sub-environments, as an agent outside the simulator would have seen it."""

    states: np.ndarray
    action_features: np.ndarray
    next_states: np.ndarray
    rewards: np.ndarray
    raw: dict[int, tuple[Any, Any, float, Any]]  # the bare environments' own values, by sub-environment


class SimulatedReports:
    """Appendix D's noisy index j, for each sub-environment from its own episode's stream."""

    def __init__(self, source: BeliefSource, *, size: int, groups: int, reliability: float) -> None:
        self._source, self._groups, self._reliability = source, groups, reliability
        self._reports = np.zeros((size, _STEPS_DRAWN_AT_ONCE), np.int64)
        self._used = np.zeros(size, np.int64)
        self._episodes: dict[int, tuple[np.random.Generator, int]] = {}

    def begin(self, row: int, group: int, rng: np.random.Generator) -> None:
        noise = self._source.noise
        corrupted, anyone, offset = (
            rng.random() < self._source.level,
            rng.integers(self._groups),
            rng.integers(1, self._groups),
        )
        if corrupted and noise != "flicker":
            group = int(anyone if noise == "stuck" else (group + offset) % self._groups)
        self._episodes[row] = rng, group
        self._draw(row)

    def next(self, rows: np.ndarray) -> np.ndarray:
        """The next report of each of `rows`."""
        used = self._used[rows]
        reports = self._reports[rows, used]
        self._used[rows] = used + 1
        for row in rows[used == _STEPS_DRAWN_AT_ONCE - 1].tolist():
            self._draw(row)
        return reports

    def _draw(self, row: int) -> None:
        rng, group = self._episodes[row]
        # A uniform draw in either layer gives a uniform report, so the two chances multiply.
        faithful = self._reliability * (1 - self._source.level if self._source.noise == "flicker" else 1)
        is_faithful = rng.random(_STEPS_DRAWN_AT_ONCE) < faithful
        self._reports[row] = np.where(is_faithful, group, rng.integers(self._groups, size=_STEPS_DRAWN_AT_ONCE))
        self._used[row] = 0


class Beliefs:
    """One belief per sub-environment: `values` is [size, groups]."""

    def __init__(self, experiment: Experiment, source: BeliefSource, *, size: int, estimator: Estimator | None) -> None:
        self.kind, self.estimator = source.kind, estimator
        self._groups = groups = len(experiment.groups)
        self.values = np.full((size, groups), 1 / groups, np.float32)
        self.exact = np.zeros(size, bool)
        self._log_beliefs = np.zeros((size, groups))
        self._tracker = BeliefTracker(batch=size, groups=groups, floor=experiment.estimator.floor)
        self._indicator = soft_indicator(groups, experiment.simulated_belief.peak)
        self._reports = SimulatedReports(
            source, size=size, groups=groups, reliability=experiment.simulated_belief.reliability
        )
        self._likelihood: Callable[..., Any] | None = None
        if self.kind in ("custom", "fused"):
            if experiment.likelihood is None:
                raise InputError(f"the {self.kind} belief needs the experiment to name a likelihood")
            self._likelihood = find_function(experiment.likelihood, "likelihood")

    def begin(self, row: int, group: int, rng: np.random.Generator, *, exact: bool) -> None:
        self.exact[row] = exact or self.kind == "exact"
        self.values[row], self._log_beliefs[row] = 1 / self._groups, 0
        self._tracker.reset(row)
        self.follow_group(row, group, rng)

    def follow_group(self, row: int, group: int, rng: np.random.Generator) -> None:
        if self.exact[row]:
            self.values[row] = np.arange(self._groups) == group
        if self.kind in TAKES_NOISE:
            self._reports.begin(row, group, rng)

    def update(self, rows: np.ndarray, observed: Observed) -> None:
        """Equation 1 for `rows`. The other rows' beliefs mean nothing until they begin an episode."""
        if self.kind == "exact":
            return
        hint = self._hint(rows, observed)
        if self.kind == "simulated" and hint is not None:
            self._log_beliefs = log_normalize(self._log_beliefs + hint)
            # The floor, far below what a network resolves, keeps slow denormal numbers out of it.
            inferred = np.exp(np.maximum(self._log_beliefs, -30))
        else:
            learned = np.zeros_like(self._log_beliefs)
            if self.estimator is not None and self.kind != "custom":
                learned += self.estimator.log_likelihood(*observed[:4])
            self._tracker.update(learned, hint)
            inferred = self._tracker.belief(hint_alone=self.kind == "custom")
        np.copyto(self.values, inferred, where=~self.exact[:, None])

    def _hint(self, rows: np.ndarray, observed: Observed) -> np.ndarray | None:
        if self.kind == "learned":
            return None
        hint = np.zeros(self.values.shape)
        if self._likelihood is None:
            hint[rows] = self._indicator[self._reports.next(rows)]
        else:
            for row, step in observed.raw.items():
                hint[row] = checked_log_likelihood(self._likelihood(*step), self._groups)
        return hint

    def state(self) -> dict[str, np.ndarray]:
        return {name: array.copy() for name, array in self._stored().items()}

    def load(self, state: dict[str, np.ndarray], rows: np.ndarray) -> None:
        for name, array in self._stored().items():
            array[rows] = state[name][rows]

    def _stored(self) -> dict[str, np.ndarray]:
        return {"values": self.values, "log_beliefs": self._log_beliefs, "tracker": self._tracker.state}
