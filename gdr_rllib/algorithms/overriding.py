"""Finds what a user's subclass has replaced, so that each replacement is honoured or refused."""

from collections.abc import Iterable

from gdr_rllib.errors import InputError


def is_overridden(subject: object, method: str) -> bool:
    """Whether the class or instance gets `method` from outside this package and Ray."""
    lineage = (subject if isinstance(subject, type) else type(subject)).__mro__
    owners = [ancestor for ancestor in lineage if method in vars(ancestor)]
    return bool(owners) and owners[0].__module__.partition(".")[0] not in ("gdr_rllib", "ray")


def check_subclass(
    setting: str, given: type, base: type, *, never_called: Iterable[str] = (), instead: str = ""
) -> None:
    if not (isinstance(given, type) and issubclass(given, base)):
        raise InputError(f"{setting} must be a subclass of gdr_rllib.{base.__name__}, not {given!r}")
    for method in never_called:
        if is_overridden(given, method):
            raise InputError(f"{setting}: {given.__name__}.{method} would never be called; {instead}")
