"""A trained network in NumPy: what env runners, evaluation and exported agents run."""

import math
from dataclasses import asdict, dataclass
from itertools import pairwise
from typing import Any, Literal

import numpy as np

NORM_EPSILON = 1e-5
Activation = Literal["relu", "tanh"]


@dataclass(frozen=True)
class MlpShape:
    inputs: int
    hidden: tuple[int, ...]
    outputs: int
    activation: Activation = "relu"
    layer_norm: bool = False

    def layers(self) -> list[list[tuple[int, ...]]]:
        """The parts of each layer, in stored order: weight, bias, and any norm's gain and shift.

        Hidden weights are [in, out] and the output's is [out, in], since thin products are
        several times faster with the long side last.
        """
        vectors = 3 if self.layer_norm else 1
        hidden = [[(before, width), *[(width,)] * vectors] for before, width in pairwise((self.inputs, *self.hidden))]
        return [*hidden, [(self.outputs, self.hidden[-1]), (self.outputs,)]]

    @property
    def parameter_count(self) -> int:
        return sum(math.prod(part) for layer in self.layers() for part in layer)

    def split(self, flat: Any) -> list[list[Any]]:
        """Views of a flat array or tensor, one per part."""
        layers, end = [], 0
        for layer in self.layers():
            views = []
            for part in layer:
                start, end = end, end + math.prod(part)
                views.append(flat[start:end].reshape(part))
            layers.append(views)
        return layers


class FrozenMlp:
    def __init__(self, shape: MlpShape, flat: np.ndarray, input_mean: np.ndarray, input_scale: np.ndarray) -> None:
        self.shape, self.flat, self.input_mean, self.input_scale = shape, flat, input_mean, input_scale
        *self.hidden, (self.output_weight, self.output_bias) = shape.split(flat)

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """[batch, inputs] to [batch, outputs], in float32."""
        values = (inputs - self.input_mean) / self.input_scale
        for weight, bias, *affine in self.hidden:
            values = values @ weight
            values += bias
            if affine:
                values -= values.sum(1, keepdims=True) / len(bias)
                values /= np.sqrt(np.vecdot(values, values)[:, None] / len(bias) + NORM_EPSILON)
                values *= affine[0]
                values += affine[1]
            if self.shape.activation == "relu":
                np.maximum(values, 0, out=values)
            else:
                np.tanh(values, out=values)
        return values @ self.output_weight.T + self.output_bias

    def state(self) -> dict[str, Any]:
        arrays = {"flat": self.flat, "input_mean": self.input_mean, "input_scale": self.input_scale}
        return {"shape": asdict(self.shape), **arrays}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "FrozenMlp":
        shape = MlpShape(**{**state["shape"], "hidden": tuple(state["shape"]["hidden"])})
        return cls(shape, state["flat"], state["input_mean"], state["input_scale"])

    def __reduce__(self) -> tuple[Any, ...]:
        # The views would otherwise travel to each env runner as second copies.
        return FrozenMlp, (self.shape, self.flat, self.input_mean, self.input_scale)
