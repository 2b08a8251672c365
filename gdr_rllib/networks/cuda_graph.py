"""Replays a gradient step as one CUDA graph, since its kernels are shorter than their launches."""

from collections.abc import Callable

import torch
from torch import Tensor

_WARM_UP_CALLS = 3


class CapturedStep:
    """Wraps a function of fixed-shape tensors that draws no random numbers. Every call is one real step."""

    def __init__(self, step: Callable[..., Tensor]) -> None:
        self._step = step
        self._calls = 0

    def __call__(self, *tensors: Tensor) -> Tensor:
        self._calls += 1
        if self._calls <= _WARM_UP_CALLS:  # cuBLAS allocates on first use, which a capture forbids
            return self._step(*tensors)
        if self._calls == _WARM_UP_CALLS + 1:
            self._inputs = [tensor.clone() for tensor in tensors]
            self._graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self._graph):
                self._output = self._step(*self._inputs)
        for captured, tensor in zip(self._inputs, tensors, strict=True):
            captured.copy_(tensor)
        self._graph.replay()
        return self._output
