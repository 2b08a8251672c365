"""Describes Gymnasium's spaces as the plain codecs of `gdr_rllib.spaces`."""

import itertools
import math
from typing import Any

import numpy as np
from gymnasium import spaces

from gdr_rllib.errors import InputError
from gdr_rllib.spaces import MASK_KEY, ContinuousActions, DiscreteActions, ObservationCodec, Spaces, part_at

MOST_OBSERVATION_VALUES, MOST_IMAGE_VALUES, MOST_ACTIONS = 20_000, 200_000, 4096


def describe_spaces(observation_space: spaces.Space[Any], action_space: spaces.Space[Any]) -> Spaces:
    layout = _layout(observation_space)
    parts = [part_at(observation_space, leaf.path) for leaf in ObservationCodec(layout).leaves]
    holds_bytes = [index for index, part in enumerate(parts) if isinstance(part, spaces.Box) and part.dtype == np.uint8]
    observations = ObservationCodec(layout, holds_bytes)
    in_images = sum(math.prod(image.shape) for image in observations.images)
    if in_images > MOST_IMAGE_VALUES or observations.size - in_images > MOST_OBSERVATION_VALUES:
        raise InputError(
            f"env: observations hold {observations.size:,} values; the limit is {MOST_OBSERVATION_VALUES:,}, "
            f"and {MOST_IMAGE_VALUES:,} more in images"
        )
    described = Spaces(observations, _actions(action_space))
    mask = described.mask_columns
    if mask is not None and not (described.discrete and mask.stop - mask.start == described.actions.size):
        raise InputError(f"env: {MASK_KEY} needs discrete actions, and one entry for each of {action_space}")
    return described


def _layout(space: spaces.Space[Any]) -> dict[str, Any]:
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        return {"kind": "array", "shape": [int(length) for length in space.shape]}
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        starts, counts = _choices(space)
        return {"kind": "choices", "shape": list(space.shape or ()), "counts": counts, "starts": starts}
    if isinstance(space, spaces.Dict):
        return {"kind": "dict", "keys": list(space.spaces), "parts": [_layout(part) for part in space.spaces.values()]}
    if isinstance(space, spaces.Tuple):
        return {"kind": "tuple", "parts": [_layout(part) for part in space.spaces]}
    raise InputError(
        f"env: observations of {type(space).__name__} have no fixed size; use Box, Discrete, Dict or Tuple"
    )


def _choices(space: spaces.Space[Any]) -> tuple[list[int], list[int]]:
    if isinstance(space, spaces.MultiBinary):
        return [0] * math.prod(space.shape), [2] * math.prod(space.shape)
    assert isinstance(space, spaces.Discrete | spaces.MultiDiscrete)
    return np.ravel(space.start).tolist(), np.ravel(
        space.n if isinstance(space, spaces.Discrete) else space.nvec
    ).tolist()


def _actions(space: spaces.Space[Any]) -> DiscreteActions | ContinuousActions:
    continuous = isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating)
    if not (continuous or isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary)):
        raise InputError(f"env: actions must be Discrete, MultiDiscrete, MultiBinary or a Box of floats, not {space}")
    count = math.prod(space.shape or ()) if continuous else math.prod(_choices(space)[1])
    if count > MOST_ACTIONS:
        raise InputError(f"env: {count:,} actions; the limit is {MOST_ACTIONS:,}")
    if isinstance(space, spaces.Box):
        return ContinuousActions(space.low, space.high)
    ranges = [range(start, start + length) for start, length in zip(*_choices(space), strict=True)]
    return DiscreteActions(np.array(list(itertools.product(*ranges)), space.dtype).reshape(-1, *space.shape or ()))
