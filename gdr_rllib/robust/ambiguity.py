"""The sets inside which an adversary may move a point. Each holds one set per row of `center`."""

from dataclasses import dataclass

import torch
from torch import Tensor

SETTLED_SHARE = 0.02  # a belief this share of the radius from certainty counts as certain


@dataclass(frozen=True)
class TotalVariationBall:
    """Definition 4: the beliefs within `radius` of `center` [batch, groups], by half the L1 distance."""

    center: Tensor
    radius: float

    def lowest_corner(self, gradient: Tensor, *, must_move: bool = False, besides: Tensor | None = None) -> Tensor:
        """Minimise a linear function: drain the groups of largest gradient into the one of smallest.

        `must_move` passes over a group that already holds everything. `besides` is a corner to avoid.
        """
        if must_move:
            gradient = gradient.masked_fill(self.center > 1 - SETTLED_SHARE * self.radius, torch.inf)
        order = gradient.argsort(dim=1, descending=True)
        corner = self._drained(order)
        if besides is None:
            return corner
        runner_up = self._drained(torch.cat([order[:, :-2], order[:, -2:].flip(1)], 1))
        return torch.where((corner - besides).abs().sum(1, keepdim=True) < 0.01 * self.radius, runner_up, corner)

    def _drained(self, order: Tensor) -> Tensor:
        """Takes mass from the groups in `order`, and gives it to the last."""
        mass = self.center.gather(1, order)
        drained = mass.cumsum(1).clamp_(max=self.radius)
        taken = torch.minimum(drained.diff(dim=1, prepend=torch.zeros_like(drained[:, :1])), mass)
        kept = mass - taken
        kept[:, -1] += taken.sum(1)
        return torch.empty_like(kept).scatter_(1, order, kept)

    def sign_step(self, point: Tensor, gradient: Tensor, size: float, generator: torch.Generator | None) -> Tensor:
        """Section 6's step, downhill: one random entry absorbs the change of the others."""
        batch, groups = point.shape
        absorber = torch.randint(groups, (batch, 1), generator=generator, device=point.device)
        change = (-size * gradient.sign()).scatter_(1, absorber, 0.0)
        change.scatter_(1, absorber, -change.sum(1, keepdim=True))
        moved = (point + change).clamp_(min=0)
        offset = moved / moved.sum(1, keepdim=True) - self.center
        distance = offset.abs().sum(1, keepdim=True) / 2
        return self.center + offset * (self.radius / distance.clamp(min=1e-12)).clamp_(max=1)


@dataclass(frozen=True)
class MaxNormBall:
    """State-R's set: every entry within `radius` of `center` [batch, features]."""

    center: Tensor
    radius: float

    def lowest_corner(self, gradient: Tensor, *, must_move: bool = False, besides: Tensor | None = None) -> Tensor:
        return self.center - self.radius * gradient.sign()

    def sign_step(self, point: Tensor, gradient: Tensor, size: float, generator: torch.Generator | None) -> Tensor:
        return torch.clamp(point - size * gradient.sign(), self.center - self.radius, self.center + self.radius)


AmbiguitySet = TotalVariationBall | MaxNormBall
