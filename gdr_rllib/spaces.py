"""Between an environment's observations and actions and the networks' flat vectors.

Both codecs are plain data, so an exported agent needs no environment to use them.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gdr_rllib.errors import InputError


class ObservationCodec:
    """Flattens observations. `layout` is a tree of:

    {"kind": "array", "shape": [...]}, {"kind": "choices", "shape": [...], "counts": [...], "starts": [...]},
    {"kind": "dict", "keys": [...], "parts": [...]} and {"kind": "tuple", "parts": [...]}.
    Each choice becomes a one-hot vector.
    """

    def __init__(self, layout: dict[str, Any]) -> None:
        self.layout = layout
        self.size = _flat_size(layout)
        self._array_shape = tuple(layout["shape"]) if layout["kind"] == "array" else None

    def flatten(self, observation: Any) -> np.ndarray:
        if type(observation) is np.ndarray and observation.shape == self._array_shape:
            return observation.astype(np.float32).ravel()
        return _flatten(self.layout, observation, "observation")


def _flat_size(layout: dict[str, Any]) -> int:
    if "parts" in layout:
        return sum(map(_flat_size, layout["parts"]))
    return int(sum(layout["counts"]) if layout["kind"] == "choices" else math.prod(layout["shape"]))


def _flatten(layout: dict[str, Any], value: Any, name: str) -> np.ndarray:
    if "parts" in layout:
        keys = layout.get("keys", range(len(layout["parts"])))
        if layout["kind"] == "dict" and not (isinstance(value, Mapping) and set(value) == set(keys)):
            raise InputError(f"{name} must be a dict with the keys {keys}; got {value!r:.200}")
        if layout["kind"] == "tuple" and not (isinstance(value, Sequence | np.ndarray) and len(value) == len(keys)):
            raise InputError(f"{name} must be a tuple of {len(keys)} parts; got {value!r:.200}")
        parts = zip(keys, layout["parts"], strict=True)
        return np.concatenate([_flatten(part, value[key], f"{name}[{key!r}]") for key, part in parts])
    try:
        array = np.array(value, dtype=np.float32)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be numbers; got {value!r:.200}") from None
    if list(array.shape) != layout["shape"]:
        raise InputError(f"{name} must have shape {tuple(layout['shape'])}, not {array.shape}")
    if layout["kind"] == "array":
        return array.ravel()
    one_hot = np.zeros(sum(layout["counts"]), np.float32)
    offset = 0
    for choice, start, count in zip(array.ravel().tolist(), layout["starts"], layout["counts"], strict=True):
        if not (start <= choice < start + count and choice.is_integer()):
            raise InputError(f"{name} must be a whole number from {start} to {start + count - 1}, not {choice}")
        one_hot[offset + int(choice) - start] = 1
        offset += count
    return one_hot


class DiscreteActions:
    """Action index `i` means `table[i]`."""

    def __init__(self, table: np.ndarray) -> None:
        self.table = table
        self.size = len(table)
        self._one_hot = np.eye(self.size, dtype=np.float32)

    def decode(self, actions: np.ndarray) -> Sequence[Any]:
        decoded = self.table[actions]
        return decoded.tolist() if decoded.ndim == 1 else list(decoded)

    def features(self, actions: np.ndarray) -> np.ndarray:
        return self._one_hot[actions]

    def state(self) -> dict[str, Any]:
        return {"table": self.table}


class ContinuousActions:
    """-1 and 1 mean the bounds. An entry that lacks a bound is not scaled, only clipped."""

    def __init__(self, low: np.ndarray, high: np.ndarray) -> None:
        self.low, self.high = low, high
        self.size = low.size
        bounded = (np.isfinite(low) & np.isfinite(high)).ravel()
        self.bounded = bool(bounded.all())
        lowest, highest = np.where(bounded, low.ravel(), -1), np.where(bounded, high.ravel(), 1)
        self.center, self.half_range = highest / 2 + lowest / 2, highest / 2 - lowest / 2
        self.scaled_low = np.where(bounded, -1, low.ravel()).astype(np.float32)
        self.scaled_high = np.where(bounded, 1, high.ravel()).astype(np.float32)

    def decode(self, actions: np.ndarray) -> Sequence[Any]:
        decoded = (self.center + self.half_range * actions).reshape(-1, *self.low.shape)
        return list(np.minimum(np.maximum(decoded, self.low), self.high).astype(self.low.dtype, copy=False))

    def features(self, actions: np.ndarray) -> np.ndarray:
        return np.minimum(np.maximum(actions, self.scaled_low), self.scaled_high)

    def state(self) -> dict[str, Any]:
        return {"low": self.low, "high": self.high}


class Spaces:
    def __init__(self, observations: ObservationCodec, actions: DiscreteActions | ContinuousActions) -> None:
        self.observations, self.actions = observations, actions
        self.discrete = isinstance(actions, DiscreteActions)

    def state(self) -> dict[str, Any]:
        return {"observations": self.observations.layout, "actions": self.actions.state()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Spaces":
        codec = DiscreteActions if "table" in state["actions"] else ContinuousActions
        return cls(ObservationCodec(state["observations"]), codec(**state["actions"]))
