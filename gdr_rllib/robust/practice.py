"""Finds the tasks and drawn values that the policy does worst in, so that training can practise them.

It is a search by evolution: the lowest returns breed, and their offspring are played and ranked in turn.
"""

import math
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

_REMEMBERED = 48  # few, since an older policy's return says little about this one's
_HARDEST_SHARE = 0.25
_NUDGE = 0.15  # a standard deviation, as a share of the interval
_COUNTED_VALUES = 3  # more would have more corners than a validation has episodes in a group


class Case(NamedTuple):
    """All that an episode drew from the experiment, but not its start or its noise."""

    group: int
    task: int
    seed: int  # decides each `choice`
    shares: dict[str, float]  # how far along its interval each value lies

    def nudged(self, rng: np.random.Generator) -> Case:
        """Clipping puts weight on the ends, where the worst case tends to lie and a plain draw never falls."""
        shares = {name: share + _NUDGE * rng.standard_normal() for name, share in sorted(self.shares.items())}
        return self._replace(shares={name: min(max(share, 0.0), 1.0) for name, share in shares.items()})

    def at_nearest_corner(self) -> Case:
        return self._replace(shares={name: float(share > 0.5) for name, share in self.shares.items()})

    def at_corner(self, number: int) -> Case:
        """The first few values count through their ends, so that no corner is missed. Others take the nearest."""
        counted = {name: float(number >> place & 1) for place, name in enumerate(sorted(self.shares)[:_COUNTED_VALUES])}
        return self._replace(shares=self.at_nearest_corner().shares | counted)


def lowest(scores: Sequence[float]) -> list[int]:
    """The places of the hardest share of `scores`."""
    return np.argsort(scores, kind="stable")[: math.ceil(_HARDEST_SHARE * len(scores))].tolist()


class RecentCases:
    def __init__(self) -> None:
        self._played: deque[tuple[Case, float]] = deque(maxlen=_REMEMBERED)

    def add(self, played: Sequence[tuple[Case, float]]) -> None:
        self._played.extend(played)

    def hardest(self) -> tuple[Case, ...]:
        """With the corners nearest to them. Where all score the same there is no slope to follow, so any will do."""
        cases, scores = [case for case, _ in self._played], [score for _, score in self._played]
        hard = [cases[place] for place in lowest(scores) if scores[place] < max(scores)]
        return *hard, *(case.at_nearest_corner() for case in hard or cases)

    def state(self) -> list[Any]:
        return [[list(case), score] for case, score in self._played]

    def load(self, state: list[Any]) -> None:
        self._played = deque(((Case(*case), score) for case, score in state), _REMEMBERED)
