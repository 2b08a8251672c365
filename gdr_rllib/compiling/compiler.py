"""Runs a learner's functions as they are, compiled, or as CUDA graphs."""

import time
import warnings
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from gdr_rllib.compiling.tracing import TensorFunction, Tensors, trace, undone
from gdr_rllib.errors import GdrWarning, TrainingError

_WARM_UP_CALLS = 3  # libraries allocate and tune on first use, which a capture forbids


class Compiler:
    """A function that it runs must always get the same shapes, and do nothing that depends on a tensor's value."""

    def __init__(self, state: Sequence[Tensor], *, compiles: bool, insists: bool, captures: bool) -> None:
        """`state` is what the functions change in place. Unless it `insists`, what fails to compile runs as it is."""
        self.compiles, self._insists, self._captures, self._state = compiles, insists, captures, state
        self.seconds = 0.0  # spent on preparing functions
        self._ready: dict[object, TensorFunction] = {}

    def run(self, name: object, function: TensorFunction, inputs: Tensors) -> Tensors:
        """`function` is read at the first call under its `name`."""
        inputs = {key: tensor.contiguous() for key, tensor in inputs.items()}
        if name not in self._ready:
            started = time.perf_counter()
            with undone(self._state):
                prepared = self._compiled(function, inputs) if self.compiles else function
                self._ready[name] = _captured(prepared, inputs) if self._captures else prepared
            self.seconds += time.perf_counter() - started
        return self._ready[name](inputs)

    def _compiled(self, function: TensorFunction, example: Tensors) -> TensorFunction:
        try:
            graph, captured, outputs = trace(function, example)
            run = _backend(graph, [*captured, *example.values()])
        except Exception as error:
            cause = f"the update cannot be compiled: {type(error).__name__}: {str(error)[:500]}"
            if self._insists:
                raise TrainingError(f"training.compile: {cause}") from error
            warnings.warn(f"{cause}; training goes on uncompiled", GdrWarning, stacklevel=2)
            self.compiles = False
            return function
        return lambda inputs: dict(zip(outputs, run([*captured, *inputs.values()]), strict=True))


def _backend(graph: torch.fx.GraphModule, inputs: list[Tensor]) -> Callable[[list[Tensor]], Sequence[Tensor]]:
    if inputs[0].is_cpu:
        from gdr_rllib.compiling.native import compiled_for_cpu

        return compiled_for_cpu(graph, inputs)
    for node in graph.graph.nodes:
        node.meta = {}
    fused = torch._inductor.compile(graph, [*inputs])
    return lambda tensors: fused(*tensors)


def _captured(function: TensorFunction, example: Tensors) -> TensorFunction:
    """A GPU's kernels are shorter than their launches, and a CUDA graph launches them all at once."""
    fixed_inputs = {name: tensor.clone() for name, tensor in example.items()}
    device = next(iter(example.values())).device
    with torch.cuda.device(device):
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(_WARM_UP_CALLS):
                function(fixed_inputs)
        with torch.cuda.graph(graph, stream=stream):
            fixed_outputs = function(fixed_inputs)

    def replay(inputs: Tensors) -> Tensors:
        torch._foreach_copy_(list(fixed_inputs.values()), list(inputs.values()))
        graph.replay()
        return {name: tensor.clone() for name, tensor in fixed_outputs.items()}

    return replay
