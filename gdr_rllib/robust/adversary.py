"""Section 6's inner minimisation: the lowest value inside an ambiguity set."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from gdr_rllib.errors import InputError
from gdr_rllib.robust.ambiguity import SETTLED_SHARE, AmbiguitySet, MaxNormBall, TotalVariationBall

Gradient = Callable[[slice], Tensor]
# A probe gives the values of a batch of inputs, and on demand their gradient in some columns.
Probe = Callable[[Tensor], tuple[Tensor, Gradient]]


# The second probe goes inside the set only if that promises this share of the drop found so far.
_WORTHWHILE_GAIN = 0.3


class Attack(NamedTuple):
    inputs: Tensor  # [batch, features], with the attacked columns at their worst
    value: Tensor  # [batch], never above `nominal_value`
    nominal_value: Tensor  # [batch]

    @property
    def value_drop(self) -> Tensor:
        """The paper's R_drop."""
        return self.nominal_value - self.value


@dataclass
class Adversary:
    """Moves `columns` of a network's input within `budget`, to lower its value."""

    columns: slice
    budget: float
    moves: Literal["belief", "state"] = "belief"
    search: Literal["frank-wolfe", "sign"] = "frank-wolfe"
    steps: int = 2
    step_size: float = 0.02  # sign search only
    generator: torch.Generator | None = None

    def attack(self, probe: Probe, inputs: Tensor) -> Attack:
        nominal, gradient = probe(inputs)
        if self.budget == 0:
            return Attack(inputs, nominal, nominal)
        if self.search == "sign":
            point, value = self._sign_search(probe, inputs, nominal, gradient)
        elif self.moves == "belief" and inputs[:, self.columns].shape[1] == 2:
            point, value = self._line_search(probe, inputs, nominal)
        else:
            point, value = self._frank_wolfe(probe, inputs, nominal, gradient)
        return Attack(self._placed(inputs, point), value, nominal)

    def _frank_wolfe(self, probe: Probe, inputs: Tensor, nominal: Tensor, gradient: Gradient) -> tuple[Tensor, Tensor]:
        """Each step goes toward the corner that a gradient favours, stopping short if the curvature met says so."""
        center = inputs[:, self.columns]
        allowed, slope = self._set_around(center), gradient(self.columns)
        point, value, trial = center, nominal, allowed.lowest_corner(slope, must_move=True)
        for step in range(self.steps):
            trial_value, trial_gradient = probe(self._placed(inputs, trial))
            move, improved = trial - point, (trial_value < value)[:, None]
            curvature = 2 * (trial_value - value - (slope * move).sum(1)) / move.square().sum(1).clamp(min=1e-12)
            point, value = _lower_of(point, value, trial, trial_value)
            if step == self.steps - 1:
                break
            trial_slope = trial_gradient(self.columns)
            local, across = torch.where(improved, trial_slope, slope), (slope + trial_slope) / 2
            direction = allowed.lowest_corner(local) - point
            descent = -(local * direction).sum(1)
            length = descent / (curvature * direction.square().sum(1)).clamp(min=1e-12)
            if step == 0:
                descend = (length < 1) & (descent * length / 2 > _WORTHWHILE_GAIN * (nominal - value))
            else:
                descend = descent > 1e-7 * (nominal - value)
            # Elsewhere, try another corner. A network's gradient is rough, and the mean of both
            # ends' ranks the corners better than either does.
            other_corner = allowed.lowest_corner(across, must_move=True, besides=trial)
            slope, trial = (
                local,
                torch.where(descend[:, None], point + length[:, None].clamp(0, 1) * direction, other_corner),
            )
        return point, value

    def _line_search(self, probe: Probe, inputs: Tensor, nominal: Tensor) -> tuple[Tensor, Tensor]:
        """With two groups the set is a segment, so Frank-Wolfe is one line search, of `steps` + 1 probes.

        It tries both ends, since a trained network's gradient often points to the wrong one.
        """
        center = inputs[:, self.columns]
        direction = 1 - 2 * torch.arange(2, dtype=center.dtype, device=center.device)

        def value_at(shift: Tensor) -> Tensor:
            return probe(self._placed(inputs, torch.addcmul(center, shift, direction)))[0][:, None]

        left, right = -center[:, :1].clamp(max=self.budget), center[:, 1:].clamp(max=self.budget)
        # A belief that is all but certain is as good as one end, whose probe is better spent halfway.
        near = torch.where(-left < right, left, right)
        far = torch.where(-left < right, right, left)
        settled = near.abs() < SETTLED_SHARE * self.budget
        planned = [far, torch.where(settled, far / 2, near)]
        if self.steps > 2:
            planned.append(torch.where(settled, near, far / 2))
        shifts = torch.cat([torch.zeros_like(far), *planned], 1)
        values = torch.cat([nominal[:, None], *map(value_at, planned)], 1)
        for _ in range(self.steps + 1 - len(planned)):
            # Halve the gap where a dip is likeliest: one whose ends are low, and far apart.
            shifts, order = shifts.sort(1)
            values = values.gather(1, order)
            widths, rises = shifts.diff(dim=1), values.diff(dim=1).abs()
            depth = rises.sum(1, keepdim=True) / widths.sum(1, keepdim=True).clamp(min=1e-12)
            gap = (values[:, 1:] + values[:, :-1] - 2 * depth * widths).argmin(1, keepdim=True)
            trial = shifts.gather(1, gap) + widths.gather(1, gap) / 2
            shifts, values = torch.cat([shifts, trial], 1), torch.cat([values, value_at(trial)], 1)
        value, lowest = values.min(1, keepdim=True)
        return torch.addcmul(center, shifts.gather(1, lowest), direction), value[:, 0]

    def _sign_search(self, probe: Probe, inputs: Tensor, value: Tensor, gradient: Gradient) -> tuple[Tensor, Tensor]:
        point = trial = inputs[:, self.columns]
        allowed = self._set_around(point)
        for _ in range(self.steps):
            trial = allowed.sign_step(trial, gradient(self.columns), self.step_size, self.generator)
            trial_value, gradient = probe(self._placed(inputs, trial))
            point, value = _lower_of(point, value, trial, trial_value)
        return point, value

    def _set_around(self, center: Tensor) -> AmbiguitySet:
        return (TotalVariationBall if self.moves == "belief" else MaxNormBall)(center, self.budget)

    def _placed(self, inputs: Tensor, point: Tensor) -> Tensor:
        placed = inputs.clone()
        placed[:, self.columns] = point
        return placed


def _lower_of(point: Tensor, value: Tensor, other: Tensor, other_value: Tensor) -> tuple[Tensor, Tensor]:
    lower = other_value < value
    return torch.where(lower[:, None], other, point), torch.where(lower, other_value, value)


def autograd_probe(value: Callable[[Tensor], Tensor]) -> Probe:
    """A probe for any differentiable function."""

    def probe(inputs: Tensor) -> tuple[Tensor, Gradient]:
        with torch.inference_mode(False), torch.enable_grad():
            leaf = inputs.detach().clone().requires_grad_()
            values = value(leaf)
            if values.shape != (len(inputs),):
                raise InputError(f"value must return shape [{len(inputs)}], one per row, not {list(values.shape)}")
            total = values.sum()
        if not total.requires_grad:
            raise InputError("value must be differentiable in the belief: call it outside torch.no_grad()")
        return values.detach(), lambda columns: torch.autograd.grad(total, leaf, materialize_grads=True)[0][:, columns]

    return probe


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
    if xi == 0 or len(belief) == 0:
        return belief.clone()
    adversary = Adversary(slice(None), xi, search=search, steps=steps, step_size=step_size, generator=generator)
    return adversary.attack(autograd_probe(value), belief).inputs
