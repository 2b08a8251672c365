"""The sets inside which an adversary may move a point. Each holds one set per row of `center`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor

SETTLED_SHARE = 0.02  # a belief this share of the radius from certainty counts as certain


@dataclass(frozen=True)
class AmbiguitySet(ABC):
    """A convex set around each row of `center` [batch, entries], whose size is `radius`."""

    center: Tensor
    radius: float

    @abstractmethod
    def lowest_corner(self, gradient: Tensor) -> Tensor:
        """The point of each set at which `gradient . point` is least."""

    def promising_corner(self, gradient: Tensor, *, besides: Tensor | None = None) -> Tensor:
        """A corner worth a probe: if the set can tell, one that is neither the center nor `besides`."""
        return self.lowest_corner(gradient)

    def pulled_inside(self, point: Tensor) -> Tensor:
        """A point of the set near `point`. Only the sign search needs it."""
        raise NotImplementedError


class TotalVariationBall(AmbiguitySet):
    """Definition 4: the beliefs within `radius` of `center`, by half the L1 distance."""

    def lowest_corner(self, gradient: Tensor) -> Tensor:
        """Drains the groups of largest gradient into the one of smallest."""
        return self._drained(gradient.argsort(dim=1, descending=True))

    def promising_corner(self, gradient: Tensor, *, besides: Tensor | None = None) -> Tensor:
        holds_everything = self.center > 1 - SETTLED_SHARE * self.radius
        order = gradient.masked_fill(holds_everything, torch.inf).argsort(dim=1, descending=True)
        corner = self._drained(order)
        if besides is None:
            return corner
        runner_up = self._drained(torch.cat([order[:, :-2], order[:, -2:].flip(1)], 1))
        return torch.where((corner - besides).abs().sum(1, keepdim=True) < 0.01 * self.radius, runner_up, corner)

    def pulled_inside(self, point: Tensor) -> Tensor:
        offset = point - self.center
        distance = offset.abs().sum(1, keepdim=True) / 2
        return self.center + offset * (self.radius / distance.clamp(min=1e-12)).clamp(max=1)

    def _drained(self, order: Tensor) -> Tensor:
        """Takes mass from the groups in `order`, and gives it to the last."""
        mass = self.center.gather(1, order)
        drained = mass.cumsum(1).clamp_(max=self.radius)
        taken = torch.minimum(drained.diff(dim=1, prepend=torch.zeros_like(drained[:, :1])), mass)
        kept = mass - taken
        kept[:, -1] += taken.sum(1)
        return torch.empty_like(kept).scatter_(1, order, kept)


class MaxNormBall(AmbiguitySet):
    """State-R's set: every entry within `radius` of `center`."""

    def lowest_corner(self, gradient: Tensor) -> Tensor:
        return self.center - self.radius * gradient.sign()

    def pulled_inside(self, point: Tensor) -> Tensor:
        return point.clamp(self.center - self.radius, self.center + self.radius)
