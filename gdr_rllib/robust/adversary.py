"""Section 6's inner minimisation: the lowest value inside an ambiguity set."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from gdr_rllib.errors import InputError
from gdr_rllib.robust.ambiguity import AmbiguitySet, TotalVariationBall
from gdr_rllib.robust.searches import Attack, Probe, corner_search, segment_search, sign_search


@dataclass
class Adversary:
    """Moves a belief, or with State-R a state, within `budget` to lower its value."""

    budget: float
    ambiguity_set: Callable[[Tensor, float], AmbiguitySet] = TotalVariationBall
    moves: Literal["belief", "state"] = "belief"
    search: Literal["frank-wolfe", "sign"] = "frank-wolfe"
    steps: int = 2
    step_size: float = 0.02  # sign search only
    generator: torch.Generator | None = None

    def attack(self, probe: Probe, center: Tensor) -> Attack:
        on_simplex, entries = self.moves == "belief", center.shape[1]
        if self.budget == 0 or (on_simplex and entries == 1):
            nominal = probe.value(center)
            return Attack(center, nominal, nominal)
        allowed = self.ambiguity_set(center, self.budget)
        if self.search == "sign":
            return sign_search(
                probe, allowed, steps=self.steps, size=self.step_size, on_simplex=on_simplex, generator=self.generator
            )
        search = segment_search if on_simplex and entries == 2 else corner_search
        return search(probe, allowed, steps=self.steps)


def autograd_probe(value: Callable[[Tensor], Tensor]) -> Probe:
    """A probe for any differentiable function."""

    def checked(point: Tensor) -> Tensor:
        values = value(point)
        if values.shape != (len(point),):
            raise InputError(f"value must return shape [{len(point)}], one per row, not {list(values.shape)}")
        return values

    def value_and_slope(point: Tensor) -> tuple[Tensor, Tensor]:
        with torch.inference_mode(False), torch.enable_grad():
            leaf = point.detach().clone().requires_grad_()
            values = checked(leaf)
            if not values.requires_grad:
                raise InputError("value must be differentiable in the belief: call it outside torch.no_grad()")
            return values.detach(), torch.autograd.grad(values.sum(), leaf, materialize_grads=True)[0]

    return Probe(torch.no_grad()(checked), value_and_slope)


def worst_case_belief(
    value: Callable[[Tensor], Tensor],
    belief: Tensor,
    xi: float,
    *,
    search: Literal["frank-wolfe", "sign"] = "frank-wolfe",
    steps: int = 10,
    step_size: float = 0.02,
    generator: torch.Generator | None = None,
) -> Tensor:
    """The belief of lowest value within total variation `xi` of each row of `belief` [batch, groups].

    `value` maps [batch, groups] to [batch], row by row. The result is always inside the set, its
    value is never above that of `belief`, and no gradient flows through it.
    """
    belief = torch.as_tensor(belief).detach()
    if not 0 <= xi <= 1:
        raise InputError(f"xi must be between 0 and 1, not {xi}")
    if search not in ("frank-wolfe", "sign") or steps < 1:
        raise InputError(f"search must be 'frank-wolfe' or 'sign' with at least 1 step, not {search!r} with {steps}")
    if belief.ndim != 2 or not belief.is_floating_point():
        raise InputError(f"belief must be floats of shape [batch, groups], not {belief.dtype} {list(belief.shape)}")
    if not ((belief >= 0).all() and ((belief.sum(1) - 1).abs() < 1e-3).all()):
        raise InputError("each row of belief must be probabilities that sum to 1")
    if len(belief) == 0:
        return belief.clone()
    adversary = Adversary(xi, search=search, steps=steps, step_size=step_size, generator=generator)
    return adversary.attack(autograd_probe(value), belief).point.clone()
