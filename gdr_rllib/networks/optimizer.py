"""Adam on flat tensors, as one fused call. `torch.optim` spends longer in Python than in the step."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from gdr_rllib.networks.network import to_numpy


class Adam:
    def __init__(
        self, weights: Sequence[Tensor], gradients: Sequence[Tensor], *, max_norm: float | None = None
    ) -> None:
        self.weights = [weight.data for weight in weights]
        self.gradients = list(gradients)
        self.max_norm = max_norm
        self.first_moments = [torch.zeros_like(weight) for weight in self.weights]
        self.second_moments = [torch.zeros_like(weight) for weight in self.weights]
        # Tensors, so that a captured CUDA graph sees them change.
        self.step_count = torch.zeros((), device=self.weights[0].device)
        self.rate = torch.zeros((), device=self.weights[0].device)

    def step(self) -> None:
        if self.max_norm is not None:
            norm = torch.stack([gradient.dot(gradient) for gradient in self.gradients]).sum().sqrt_()
            shrink = (self.max_norm / norm).clamp_(max=1)
            for gradient in self.gradients:
                gradient.mul_(shrink)
        self.step_count += 1
        torch._fused_adam_(
            self.weights,
            self.gradients,
            self.first_moments,
            self.second_moments,
            [],
            [self.step_count] * len(self.weights),
            lr=self.rate,
            beta1=0.9,
            beta2=0.999,
            weight_decay=0.0,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )

    def forget_tiny_moments(self) -> None:
        """The moments of dead units decay into denormal numbers, on which CPUs are very slow."""
        for moment in self.first_moments:
            torch.hardshrink(moment, 1e-20, out=moment)

    def state(self) -> dict[str, Any]:
        return {"tensors": [to_numpy(tensor) for tensor in self._stored()]}

    def load(self, state: dict[str, Any]) -> None:
        for tensor, stored in zip(self._stored(), state["tensors"], strict=True):
            tensor.copy_(torch.tensor(stored))

    def _stored(self) -> list[Tensor]:
        return [self.step_count, *self.first_moments, *self.second_moments]
