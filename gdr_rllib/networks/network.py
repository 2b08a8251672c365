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

from gdr_rllib.networks.frozen_network import NORM_EPSILON, FrozenMlp, MlpShape
from gdr_rllib.networks.products import product, transposed_product

_relu_backward = torch.ops.aten.threshold_backward.grad_input
_tanh_backward = torch.ops.aten.tanh_backward.grad_input
_norm_backward = torch.ops.aten.native_layer_norm_backward.default


class _Record(NamedTuple):
    """What the backward pass needs from one hidden layer."""

    inputs: Tensor
    outputs: Tensor
    norm: tuple[Tensor, ...] | None


Tape = list[_Record]


class Mlp(nn.Module):
    """Hidden layers may compute in bfloat16. Weights and the output layer stay float32: near 200, its step is 1."""

    def __init__(self, shape: MlpShape, generator: torch.Generator, *, output_gain: float = 1.0) -> None:
        super().__init__()
        self.shape = shape
        self._dtype = torch.float32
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

    def compute_in(self, dtype: torch.dtype) -> None:
        self._dtype = dtype
        self._bind()

    def _bind(self) -> None:
        self.gradient = torch.zeros_like(self.flat)
        # Working copies for the products. In float32 they are the originals, and copying is free.
        self._operands, self._gradient = self.flat.data.to(self._dtype), self.gradient.to(self._dtype)
        *self._hidden, (self.output_weight, self.output_bias) = self.shape.split(self.flat.data)
        *self._hidden_operands, (self._output_operand, _) = self.shape.split(self._operands)
        *self._hidden_gradients, self._output_gradients = self.shape.split(self._gradient)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> "Mlp":
        super()._apply(fn, recurse)
        self._bind()
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._bind()

    def forward(self, inputs: Tensor) -> Tensor:
        return self.record(inputs)[0]

    def record(self, inputs: Tensor) -> tuple[Tensor, Tape]:
        """The outputs [batch, outputs], and the tape that a backward pass needs."""
        self._operands.copy_(self.flat)
        tape: Tape = []
        is_relu = self.shape.activation == "relu"
        for (weight, bias, *_), (_, _, *affine) in zip(self._hidden_operands, self._hidden, strict=True):
            inputs, norm = inputs.to(self._dtype), None
            outputs = product(inputs, weight, bias, relu=is_relu and not affine)
            if affine:
                raw = outputs.float()
                outputs, *moments = torch.native_layer_norm(raw, bias.shape, affine[0], affine[1], NORM_EPSILON)
                outputs, norm = outputs.relu_() if is_relu else outputs, (raw, *moments)
            if not is_relu:
                outputs = outputs.float().mul_(2).sigmoid_().mul_(2).sub_(1)  # tanh; torch's is five times slower
            tape.append(_Record(inputs, outputs, norm))
            inputs = outputs
        return torch.addmm(self.output_bias[:, None], self.output_weight, inputs.float().T).T, tape

    def backward(self, tape: Tape, output_gradient: Tensor) -> None:
        """Set `self.gradient` to the gradient of the weights."""
        gradient, (weight_gradient, bias_gradient) = output_gradient.to(self._dtype), self._output_gradients
        torch.mm(gradient.T, tape[-1].outputs.to(self._dtype), out=weight_gradient)
        torch.sum(gradient, 0, out=bias_gradient)
        self._propagate(tape, gradient, self._hidden_gradients)
        self.gradient.copy_(self._gradient)

    def input_gradient(self, tape: Tape, output_gradient: Tensor, columns: slice) -> Tensor:
        """The gradient in some columns of the input, [batch, columns]. Leaves `self.gradient` alone."""
        gradient = self._propagate(tape, output_gradient.to(self._dtype), None)
        return product(gradient, self._hidden_operands[0][0][columns].T).float()

    def _propagate(self, tape: Tape, gradient: Tensor, into: Sequence[list[Tensor]] | None) -> Tensor:
        """Back to the first layer's product, writing each hidden layer's gradients `into` its parts."""
        gradient = torch.mm(gradient, self._output_operand)
        for depth in reversed(range(len(tape))):
            inputs, outputs, norm = tape[depth]
            gradient = gradient.to(outputs.dtype)
            if self.shape.activation == "tanh":
                _tanh_backward(gradient, outputs, grad_input=gradient)
            elif gradient.dtype is torch.bfloat16:
                bits = gradient.view(torch.int16)  # signs and zeros are the same, and a CPU need not convert
                _relu_backward(bits, outputs.view(torch.int16), 0, grad_input=bits)
            else:
                _relu_backward(gradient, outputs, 0, grad_input=gradient)
            if norm is not None:
                wanted = (True, into is not None, into is not None)
                affine = self._hidden[depth][2:]
                gradient, gain, shift = _norm_backward(gradient, norm[0], affine[0].shape, *norm[1:], *affine, wanted)
                if into is not None:
                    into[depth][2].copy_(gain)
                    into[depth][3].copy_(shift)
            gradient = gradient.to(self._dtype)
            if into is not None:
                transposed_product(inputs, gradient, out=into[depth][0])
                torch.sum(gradient, 0, out=into[depth][1])
            if depth > 0:
                gradient = product(gradient, self._hidden_operands[depth][0].T)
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
