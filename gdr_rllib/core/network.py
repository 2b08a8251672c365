"""A multilayer perceptron with a hand-written backward pass.

At these sizes autograd's bookkeeping costs about as much as the arithmetic. All weights lie in one
flat tensor, so that an optimiser step, a target copy or an all-reduce is a single call.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from gdr_rllib.core.frozen_network import NORM_EPSILON, FrozenMlp, MlpShape
from gdr_rllib.core.products import product, transposed_product

_relu_backward = torch.ops.aten.threshold_backward.grad_input
_tanh_backward = torch.ops.aten.tanh_backward.grad_input
_norm_backward = torch.ops.aten.native_layer_norm_backward.default


class _Record(NamedTuple):
    """What the backward pass needs from one hidden layer."""

    inputs: Tensor
    weight: Tensor
    outputs: Tensor
    norm: tuple[Tensor, Tensor, Tensor] | None


Tape = list[_Record]


class Mlp(nn.Module):
    """Only products between hidden layers use `product_dtype`; inputs, outputs and weights are float32."""

    def __init__(self, shape: MlpShape, generator: torch.Generator, *, output_gain: float = 1.0) -> None:
        super().__init__()
        self.shape = shape
        self.product_dtype = torch.float32
        self.flat = nn.Parameter(torch.zeros(shape.parameter_count), requires_grad=False)
        self._bind()
        # Keeps tanh layers out of their linear range; ReLU layers start as torch.nn.Linear does.
        hidden_gain = 2.0 if shape.activation == "tanh" else 1.0
        for weight, bias, *norm in self._hidden:
            bound = 1 / math.sqrt(len(weight))
            weight.uniform_(-bound * hidden_gain, bound * hidden_gain, generator=generator)
            bias.uniform_(-bound, bound, generator=generator)
            if norm:
                norm[0].fill_(1.0)
        bound = output_gain / math.sqrt(shape.hidden[-1])
        self.output_weight.uniform_(-bound, bound, generator=generator)

    def _bind(self) -> None:
        self.gradient = torch.zeros_like(self.flat)
        *self._hidden, (self.output_weight, self.output_bias) = self.shape.split(self.flat.data)
        *self._hidden_gradients, self._output_gradients = self.shape.split(self.gradient)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> "Mlp":
        super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        self._bind()
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        self._bind()

    def forward(self, inputs: Tensor) -> Tensor:
        return self.record(inputs)[0]

    def record(self, inputs: Tensor) -> tuple[Tensor, Tape]:
        """The outputs [batch, outputs], and the tape that a backward pass needs."""
        tape: Tape = []
        is_relu = self.shape.activation == "relu"
        for weight, bias, *affine in self._hidden:
            if tape:
                inputs, weight = inputs.to(self.product_dtype), weight.to(self.product_dtype)
            outputs = product(inputs, weight, bias, relu=is_relu and not affine)
            norm = None
            if affine:
                raw = outputs
                outputs, mean, inverse_std = torch.native_layer_norm(
                    raw, bias.shape, affine[0], affine[1], NORM_EPSILON
                )
                norm = raw, mean, inverse_std
                if is_relu:
                    outputs.relu_()
            if not is_relu:
                outputs.mul_(2).sigmoid_().mul_(2).sub_(1)  # tanh; torch's own is five times slower on a CPU
            tape.append(_Record(inputs, weight, outputs, norm))
            inputs = outputs
        return torch.addmm(self.output_bias, inputs, self.output_weight.T), tape

    def backward(self, tape: Tape, output_gradient: Tensor) -> None:
        """Set `self.gradient` to the gradient of the weights."""
        weight_gradient, bias_gradient = self._output_gradients
        torch.mm(output_gradient.T, tape[-1].outputs, out=weight_gradient)
        torch.sum(output_gradient, 0, out=bias_gradient)
        self._propagate(tape, output_gradient, self._hidden_gradients)

    def input_gradient(self, tape: Tape, output_gradient: Tensor, columns: slice) -> Tensor:
        """The gradient in some columns of the input, [batch, columns]. Leaves `self.gradient` alone."""
        return product(self._propagate(tape, output_gradient, None), tape[0].weight[columns].T)

    def _propagate(self, tape: Tape, output_gradient: Tensor, into: Sequence[list[Tensor]] | None) -> Tensor:
        gradient = torch.mm(output_gradient, self.output_weight)
        for depth in reversed(range(len(tape))):
            inputs, weight, outputs, norm = tape[depth]
            if self.shape.activation == "relu":
                _relu_backward(gradient, outputs, 0, grad_input=gradient)
            else:
                _tanh_backward(gradient, outputs, grad_input=gradient)
            if norm is not None:
                wanted = (True, into is not None, into is not None)
                affine = self._hidden[depth][2:]
                gradient, gain, shift = _norm_backward(gradient, norm[0], affine[0].shape, *norm[1:], *affine, wanted)
                if into is not None:
                    into[depth][2].copy_(gain)
                    into[depth][3].copy_(shift)
            operand = gradient.to(weight.dtype)
            if into is not None:
                into[depth][0].copy_(transposed_product(inputs, operand))
                torch.sum(gradient, 0, out=into[depth][1])
            if depth > 0:
                gradient = product(operand, weight.T)
        return gradient

    def frozen(self, input_mean: Tensor, input_scale: Tensor) -> FrozenMlp:
        """A NumPy copy that standardises its own inputs."""
        return FrozenMlp(self.shape, *(to_numpy(part) for part in (self.flat, input_mean, input_scale)))


def to_numpy(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().numpy().copy()


def standardization(samples: Tensor) -> tuple[Tensor, Tensor]:
    """Mean and scale per column of [rows, features]. Rare spikes stay within 5 scales; constants are only centred."""
    mean = samples.mean(0)
    deviation = samples - mean
    scale = torch.maximum(deviation.square().mean(0).sqrt(), deviation.abs().amax(0) / 5)
    return mean, torch.where(scale > 1e-6 * (1 + mean.abs()), scale, 1.0)
