"""Values that are drawn anew for each episode: `{uniform: [a, b]}`, `{log_uniform: [a, b]}` and `{choice: [...]}`."""

import math
import sys
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from gdr_rllib.seeding import Stream, random_stream

INTERVALS = ("uniform", "log_uniform")
MOST_OPTIONS = 1000
type KeyPath = tuple[Any, ...]


def kind_of(value: Any) -> str | None:
    """The name of the range or sweep that `value` is, if it is one."""
    key = next(iter(value)) if isinstance(value, dict) and len(value) == 1 else None
    return key if key in (*INTERVALS, "choice", "sweep") else None


def _is_literal(value: Any) -> bool:
    """`{literal: x}` reaches the environment as x, even if x looks like a range."""
    return isinstance(value, dict) and value.keys() == {"literal"}


def without_literal_marks(value: Any) -> Any:
    if _is_literal(value):
        return value["literal"]
    parts = parts_of(value)
    return _rebuilt(value, [without_literal_marks(item) for _, item in parts]) if parts else value


def is_section(value: Any) -> bool:
    return isinstance(value, dict) and kind_of(value) is None and not _is_literal(value)


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) <= sys.float_info.max


def dotted(path: KeyPath) -> str:
    return ".".join(map(str, path))


def parts_of(value: Any) -> list[tuple[Any, Any]]:
    """The keys and items of a dict, list or tuple. Anything else has none."""
    if type(value) is dict and not _is_literal(value):
        return list(value.items())
    return list(enumerate(value)) if type(value) in (list, tuple) else []


def _rebuilt(value: Any, items: list[Any]) -> Any:
    return dict(zip(value, items, strict=True)) if type(value) is dict else type(value)(items)


def ranges_in(value: Any, path: KeyPath = (), *, nested: bool = True) -> Iterator[tuple[KeyPath, str, Any]]:
    """The path, kind and list of each range or sweep, and with `nested` of those among their options."""
    kind = kind_of(value)
    if kind is None:
        for key, item in parts_of(value):
            yield from ranges_in(item, (*path, key), nested=nested)
        return
    yield path, kind, value[kind]
    for _, option in parts_of(value[kind]) if nested else ():
        yield from ranges_in(option, path)


def check_ranges(value: Any, path: KeyPath) -> None:
    for place, kind, listed in ranges_in(value, path):
        if problem := _problem(kind, listed):
            raise ValueError(f"{dotted(place)}: {problem}")


def _problem(kind: str, listed: Any) -> str | None:
    is_list = isinstance(listed, list | tuple)
    if kind == "sweep":
        return "a sweep belongs in a test, outside any choice or other sweep; to draw from a list, use choice"
    if kind == "choice":
        fits = is_list and 1 <= len(listed) <= MOST_OPTIONS
        return None if fits else f"choice needs a list of 1 to {MOST_OPTIONS:,} values, not {listed!r:.80}"
    if not (is_list and len(listed) == 2 and all(map(is_number, listed))):
        return f"{kind} needs two finite numbers, [low, high], not {listed!r:.80}"
    if listed[0] > listed[1]:
        return f"the range {list(listed)} is reversed; write [{listed[1]}, {listed[0]}]"
    return f"log_uniform needs positive numbers, not {list(listed)}" if kind != "uniform" and listed[0] <= 0 else None


def point_between(kind: str, low: float, high: float, share: float) -> float:
    """The value that `share` of an interval's draws lie below."""
    if kind == "uniform":
        point = (1 - share) * low + share * high
    else:
        point = math.exp((1 - share) * math.log(low) + share * math.log(high))
    return float(min(max(point, low), high))


def drawn(
    value: Any, path: KeyPath, seed: int, shares: dict[str, float], rng: np.random.Generator | None = None
) -> Any:
    """`value` in the episode of `seed`. Each path has its own stream, so changing one value moves no other.

    An interval whose path is in `shares` takes that point. The others add theirs.
    """
    kind = kind_of(value)
    if kind is None:
        parts = parts_of(value)
        return _rebuilt(value, [drawn(item, (*path, key), seed, shares) for key, item in parts]) if parts else value
    rng = rng or random_stream(seed, Stream.RANGES, zlib.crc32(dotted(path).encode()))
    listed = value[kind]
    if kind == "choice":
        return drawn(listed[rng.integers(len(listed))], path, seed, shares, rng)
    return point_between(kind, listed[0], listed[1], shares.setdefault(dotted(path), rng.random()))


def extremes(value: Any) -> list[Any]:
    """A few values without ranges, among which every option and both ends of every interval appear."""
    kind = kind_of(value)
    if kind in INTERVALS:
        return [float(end) for end in value[kind]]
    if kind is not None:
        return [version for option in value[kind] for version in extremes(option)]
    by_part = [extremes(item) for _, item in parts_of(value)]
    if not by_part:
        return [value]
    count = max(map(len, by_part))
    return [_rebuilt(value, [versions[index % len(versions)] for versions in by_part]) for index in range(count)]


def replaced(value: Any, path: KeyPath, new: Any) -> Any:
    if not path:
        return new
    return _rebuilt(value, [replaced(item, path[1:], new) if key == path[0] else item for key, item in parts_of(value)])


def laid_over(below: Any, above: Any) -> Any:
    """Sections merge key by key, also with each option of a choice. Anything else, a list too, replaces."""
    if is_section(above) and kind_of(below) == "choice":
        return {"choice": [laid_over(option, above) for option in below["choice"]]}
    if is_section(below) and kind_of(above) == "choice":
        return {"choice": [laid_over(below, option) for option in above["choice"]]}
    return merged(below, above) if is_section(below) and is_section(above) else above


def merged(below: dict[Any, Any], above: dict[Any, Any]) -> dict[Any, Any]:
    return below | {key: laid_over(below.get(key), item) for key, item in above.items()}
