"""Replays a row more often the further the critic is off on it, as in LAP (Fujimoto et al., 2020)."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

_CANDIDATES = 8  # for each row that is wanted
_NEW_ERROR = 10.0  # in scaled units: what a row counts as until it has been drawn


class Priorities:
    """A row's priority is max(error, 1) ** exponent, with its error in units of the root mean square reward."""

    def __init__(self, capacity: int, exponent: float, device: torch.device) -> None:
        self._exponent, self._errors = exponent, torch.empty(capacity, device=device)

    def add(self, slots: Tensor) -> None:
        self._errors.index_fill_(0, slots, _NEW_ERROR)

    def draw(self, count: int, rows: int, generator: torch.Generator) -> Tensor:
        """Slots below `rows`. Choosing among uniform candidates needs no tree, and no time that grows with replay."""
        device = self._errors.device
        candidates = torch.randint(rows, (_CANDIDATES * count,), generator=generator, device=device)
        priorities = self._errors[candidates].clamp(min=1) ** self._exponent
        return candidates[torch.multinomial(priorities, count, replacement=True, generator=generator)]

    def update(self, slots: Tensor, errors: Tensor) -> None:
        """A row that was drawn twice keeps its larger error, since the order of writes is not fixed."""
        self._errors.scatter_reduce_(0, slots, errors, "amax", include_self=False)

    def state(self, rows: int) -> dict[str, Any]:
        return {"errors": self._errors[:rows].cpu().numpy()}

    def load(self, state: dict[str, Any] | None) -> None:
        """A run that had no priorities starts with equal ones."""
        errors = torch.tensor(state["errors"] if state else np.zeros(0))
        self._errors.fill_(_NEW_ERROR)
        self._errors[: len(errors)] = errors
