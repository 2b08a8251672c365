"""Titles and labels, made of whatever tells one study or condition from the others."""

from typing import Any

from gdr_rllib.robust.methods import METHODS

_MOST_DIFFERENCES = 4


def study_titles(studies: list[dict[str, Any]]) -> list[str]:
    """From each study's environment keys. Several are numbered, as their files are."""
    titles = []
    for number, own in enumerate(studies, 1):
        ours, others = _leaves(own), [_leaves(other) for other in studies if other["env"] == own["env"]]
        differences = [
            f"{key}={value}" for key, value in ours.items() if any(other.get(key) != value for other in others)
        ]
        if len(differences) > _MOST_DIFFERENCES:
            differences[_MOST_DIFFERENCES:] = ["..."]
        details = ", ".join([f"{len(own['groups'])} groups", f"{len(own['tasks'])} tasks", *differences])
        titles.append(f"{f'{number}. ' if len(studies) > 1 else ''}{own['env']} ({details})")
    return titles


def _leaves(section: dict[Any, Any]) -> dict[str, Any]:
    """The values that are set, by dotted key."""
    found: dict[str, Any] = {}
    for key, value in section.items():
        if isinstance(value, dict):
            found |= {f"{key}.{name}": leaf for name, leaf in _leaves(value).items()}
        elif value is not None:
            found[str(key)] = value
    return found


def condition_label(own: dict[str, Any], everyone: list[dict[str, Any]]) -> str:
    """The method, and the settings in which conditions differ. An algorithm's name stands for its `training` keys."""
    peers = [other for other in everyone if other["algorithm"] == own["algorithm"]]

    def stands_out(key: str) -> bool:
        if key == "belief":
            return any(other[key] != own[key] for other in everyone if _beliefs_compare(own, other))
        if any(other[key] != own[key] for other in peers):
            return True
        return (
            not key.startswith("training.") and sum(other[key] == own[key] for other in everyone) <= len(everyone) / 2
        )

    def value(key: str) -> str:
        """A float to four digits, unless another rounds to the same."""
        floats = {other[key] for other in everyone if isinstance(other[key], float)}
        is_short = isinstance(own[key], float) and len({f"{each:.4g}" for each in floats}) == len(floats)
        return f"{own[key]:.4g}" if is_short else str(own[key])

    varied = [key for key in own if key not in ("method", "algorithm") and stands_out(key)]
    details = [f"{key.removeprefix('training.')}={value(key)}" for key in varied]
    return " ".join([own["method"], *([own["algorithm"]] if len(peers) < len(everyone) else []), *details])


def _beliefs_compare(first: dict[str, Any], second: dict[str, Any]) -> bool:
    """G-Exact and No-Belief never train on `belief`, so it can only tell them from their own kind."""
    methods = METHODS[first["method"]], METHODS[second["method"]]
    return first["method"] == second["method"] or not any(
        method.trains_on_exact_belief or method.sees == "zeros" for method in methods
    )
