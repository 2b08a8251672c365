"""Rewards in units in which no sum overflows, underflows or is lost beside a common offset."""

import dataclasses
import math

import numpy as np

from gdr_rllib.errors import InputError
from gdr_rllib.solver.model import TabularModel

_LARGEST_EXPONENT = 900  # of 1,024: room above for sums, and the rest below for smaller rewards


class Units:
    """`model` has the optimal policies of `given`. Scaling by a power of two rounds nothing."""

    def __init__(self, given: TabularModel) -> None:
        offset = float(np.clip(0, given.rewards.min(), given.rewards.max()))
        rewards = given.rewards - offset
        self._exponent = math.frexp(np.abs(rewards).max())[1] - _LARGEST_EXPONENT
        self.model = dataclasses.replace(given, rewards=np.ldexp(rewards, -self._exponent))
        discount, horizon = given.discount, given.horizon
        steps = sum(discount**step for step in range(horizon)) if horizon else 1 / (1 - discount)
        self._offset_value = offset * steps

    def difference(self, difference: float) -> float:
        return float(self._restored(np.array(difference), 0))

    def values(self, values: np.ndarray) -> np.ndarray:
        return self._restored(values, self._offset_value)

    def _restored(self, values: np.ndarray, offset: float) -> np.ndarray:
        with np.errstate(over="ignore"):
            restored = np.ldexp(values, self._exponent) + offset
        if not np.isfinite(restored).all():
            raise InputError("rewards: they add up to more than a float can hold (1.8e308); use larger units")
        return restored
