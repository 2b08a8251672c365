"""Encoders of the state: the user's own, or the built-in one for images."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor, nn

from gdr_rllib.errors import InputError
from gdr_rllib.spaces import ObservationCodec, part_at
from gdr_rllib.user_code import find_function

_CHANNELS, _LAST_SIDE, _IMAGE_FEATURES = (16, 32, 32, 64, 64, 64, 64, 64), 6, 64


class StateEncoder(nn.Module):
    """Runs an encoder on the state's columns, in the observation's own shape. The other columns join after it."""

    def __init__(self, encoder: nn.Module, observations: ObservationCodec) -> None:
        super().__init__()
        self.encoder, self._observations = encoder, observations

    def forward(self, inputs: Tensor) -> Tensor:
        codec = self._observations
        arrays = (inputs[:, leaf.columns].reshape(-1, *leaf.shape) for leaf in codec.leaves)
        features = self.encoder(_nested(codec.layout, arrays, dict, tuple))
        return torch.cat([features.float(), inputs[:, codec.size :]], 1)


def encoded_space(observations: ObservationCodec) -> gym.Space[Any]:
    """What an encoder is given: the observation's structure, with each array standardised and each choice one-hot."""
    boxes = (gym.spaces.Box(-np.inf, np.inf, leaf.shape) for leaf in observations.leaves)
    space: gym.Space[Any] = _nested(observations.layout, boxes, gym.spaces.Dict, gym.spaces.Tuple)
    return space


def _nested(
    layout: dict[str, Any], leaves: Iterator[Any], as_dict: Callable[..., Any], as_tuple: Callable[..., Any]
) -> Any:
    if "parts" not in layout:
        return next(leaves)
    parts = [_nested(part, leaves, as_dict, as_tuple) for part in layout["parts"]]
    return as_dict(list(zip(layout["keys"], parts, strict=True))) if layout["kind"] == "dict" else as_tuple(parts)


def named_encoder(reference: Any, observations: ObservationCodec) -> nn.Module | None:
    """What `training.encoder` names."""
    if reference is None:
        return None
    if reference == "cnn":
        return Cnn(observations)
    build = find_function(reference, "training.encoder")
    try:
        encoder: nn.Module = build(encoded_space(observations))
    except Exception as error:
        raise InputError(f"training.encoder: building it raised {type(error).__name__}: {error}") from error
    return encoder


class Cnn(nn.Module):
    """Convolutions on each image, whichever side its channels are on. Other parts of the observation pass through."""

    def __init__(self, observations: ObservationCodec) -> None:
        super().__init__()
        if not observations.images:
            raise InputError("training.encoder: cnn needs an image: a Box of 3 dimensions, or of 2 if it holds bytes")
        self._paths = [leaf.path for leaf in observations.leaves]
        self.parts = nn.ModuleList(
            _ImageFeatures(leaf.shape) if leaf in observations.images else nn.Identity() for leaf in observations.leaves
        )

    def forward(self, observation: Any) -> Tensor:
        arrays = (part_at(observation, path) for path in self._paths)
        features = [part(array).float() for part, array in zip(self.parts, arrays, strict=True)]
        return torch.cat([part.reshape(part.shape[0], -1) for part in features], 1)


class _ImageFeatures(nn.Module):
    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self._channels_last = len(shape) > 2 and shape[-1] < min(shape[-3:-1])
        self._sides = shape[-3:-1] if self._channels_last else shape[-2:]
        self._channels = channels = math.prod(shape) // math.prod(self._sides)  # stacked frames count as channels
        self.layers, (height, width) = nn.Sequential(), self._sides
        for wider in _CHANNELS:
            self.layers.extend([nn.Conv2d(channels, wider, 3, stride=2, padding=1), nn.ReLU()])
            channels, height, width = wider, math.ceil(height / 2), math.ceil(width / 2)
            if max(height, width) <= _LAST_SIDE:
                break
        flat = channels * height * width
        self.layers.extend([nn.Flatten(), nn.Linear(flat, _IMAGE_FEATURES), nn.LayerNorm(_IMAGE_FEATURES)])

    def forward(self, images: Tensor) -> Tensor:
        images = images.movedim(images.ndim - 1, 1) if self._channels_last else images
        features: Tensor = self.layers(images.reshape(-1, self._channels, *self._sides))
        return features
