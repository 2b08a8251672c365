"""Adam with all its state in tensors, so that a whole update can be traced. `torch.optim` keeps some in Python."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

_FIRST_DECAY, _SECOND_DECAY, _EPSILON = 0.9, 0.999, 1e-8


def _bias_correction(step: Tensor) -> Tensor:
    return (1 - _SECOND_DECAY**step).sqrt() / (1 - _FIRST_DECAY**step)


class Adam:
    def __init__(self, weights: Mapping[str, nn.Parameter], *, max_norm: float | None = None) -> None:
        self.names, self.max_norm = list(weights), max_norm
        self.weights: list[Tensor] = list(weights.values())
        self.first_moments = [torch.zeros_like(weight) for weight in self.weights]
        self.second_moments = [torch.zeros_like(weight) for weight in self.weights]
        self.steps, self.rate = self.weights[0].new_zeros(()), self.weights[0].new_zeros(())
        # Kept from the step before, since compiled code would otherwise work it out anew for every weight.
        self.correction = _bias_correction(self.steps + 1)

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor]) -> None:
        gradients = list(gradients)
        if self.max_norm is not None:
            norm = torch.stack([gradient.square().sum() for gradient in gradients]).sum().sqrt()
            gradients = list(torch._foreach_mul(gradients, (self.max_norm / norm).clamp(max=1)))
        self.steps += 1
        torch._foreach_lerp_(self.first_moments, gradients, 1 - _FIRST_DECAY)
        torch._foreach_lerp_(self.second_moments, torch._foreach_mul(gradients, gradients), 1 - _SECOND_DECAY)
        spreads = torch._foreach_sqrt(self.second_moments)
        torch._foreach_add_(spreads, _EPSILON)
        torch._foreach_addcdiv_(
            self.weights, torch._foreach_mul(self.first_moments, -self.rate * self.correction), spreads
        )
        self.correction.copy_(_bias_correction(self.steps + 1))

    def tensors(self) -> dict[str, Tensor]:
        """Its state, by name."""
        first = {f"first.{name}": moment for name, moment in zip(self.names, self.first_moments, strict=True)}
        second = {f"second.{name}": moment for name, moment in zip(self.names, self.second_moments, strict=True)}
        return {"steps": self.steps, "correction": self.correction} | first | second

    def state(self) -> dict[str, Any]:
        return {name: tensor.cpu().numpy().copy() for name, tensor in self.tensors().items()}

    def load(self, state: dict[str, Any]) -> None:
        for name, tensor in self.tensors().items():
            tensor.copy_(torch.tensor(state[name]))
