"""The keys of an experiment that name the user's own code."""

from collections.abc import Callable
from typing import Annotated, Any

from pydantic import PlainValidator

REFERENCE_KEYS = ("env", "likelihood", "training.encoder", "attack.ambiguity_set")


def _read_reference(value: Any) -> Any:
    if not (callable(value) or (isinstance(value, str) and value.strip())):
        raise ValueError(f"must be a name such as package.module:function, not {value!r}")
    return value


Reference = Annotated[str | Callable[..., Any], PlainValidator(_read_reference)]


def references_in(document: dict[str, Any]) -> dict[str, Any]:
    """Those that are set, by dotted key."""
    found = {}
    for key in REFERENCE_KEYS:
        section, _, name = key.rpartition(".")
        holder = document.get(section) if section else document
        if isinstance(holder, dict) and holder.get(name) is not None:
            found[key] = holder[name]
    return found


def with_references(document: dict[str, Any], convert: Callable[[Any], Any]) -> dict[str, Any]:
    """A copy in which each reference has been converted."""
    for key, reference in references_in(document).items():
        section, _, name = key.rpartition(".")
        converted = {name: convert(reference)}
        document = document | ({section: document[section] | converted} if section else converted)
    return document
