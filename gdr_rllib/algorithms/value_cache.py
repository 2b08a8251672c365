"""Keeps each replayed row's worst next value for as long as the target network stands still."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

# oneDNN compiles a kernel per shape, so the missing rows are padded to a multiple of this.
_ROW_MULTIPLE = 128


class ValueCache:
    """Changes no target, only how often one is computed. On a GPU it would force a wait, and is not used."""

    def __init__(self) -> None:
        self._values = torch.empty(0)  # by replay slot; NaN is unknown
        self._budget = 0.0

    def clear(self) -> None:
        self._values.fill_(torch.nan)

    def forget(self, slots: Tensor, *, replay_size: int) -> None:
        if replay_size > len(self._values):
            self._values = torch.cat([self._values, torch.full((replay_size + 65_536 - len(self._values),), torch.nan)])
        self._values[slots] = torch.nan

    def lookup(self, slots: Tensor, compute: Callable[[Tensor], Tensor], *, budget: float) -> Tensor:
        """`compute` gives the values of some slots under the adversary's `budget`."""
        if budget != self._budget:
            self._budget = budget
            self.clear()
        missing = slots[self._values[slots].isnan()]
        if len(missing):
            padded = torch.cat([missing, missing[:1].expand(-len(missing) % _ROW_MULTIPLE)])
            self._values[missing] = compute(padded)[: len(missing)]
        return self._values[slots]

    def state(self) -> dict[str, Any]:
        return {"values": self._values.numpy(), "budget": self._budget}

    def load(self, state: dict[str, Any]) -> None:
        self._values, self._budget = torch.tensor(state["values"]), state["budget"]
