"""What another process needs before it can build the user's environment."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cloudpickle
import gymnasium as gym

from gdr_rllib.envs.user_code import pack_modules, reference_name, search_folder, unpack_modules


def by_name_if_importable(reference: Any) -> Any:
    """A function travels by name where it has one, since its module may arrive later than it does."""
    module, name = getattr(reference, "__module__", "__main__"), getattr(reference, "__qualname__", "<")
    return reference_name(reference) if callable(reference) and module != "__main__" and "<" not in name else reference


class Shipment:
    """The user's uninstalled modules, and a Gymnasium registration made in this process only."""

    def __init__(self, env: str | Callable[..., Any] | None, likelihood: Any, folder: Path) -> None:
        self._folder = folder
        search_folder(folder)
        references = [env, likelihood]
        spec = gym.registry.get(env) if isinstance(env, str) else None
        self._spec = None
        if spec is not None and not str(spec.entry_point).startswith("gymnasium."):
            self._spec = cloudpickle.dumps(spec)
            references.append(by_name_if_importable(spec.entry_point))
        names = [name.partition(":")[0] for name in references if isinstance(name, str) and ":" in name]
        self._files = pack_modules([name for name in names if not name.startswith("gdr_rllib.")], folder)

    def install(self) -> None:
        # The real folder comes first where it is visible, since it also holds any data files.
        search_folder(self._folder)
        if not all(any(Path(place, name).exists() for place in sys.path) for name in self._files):
            unpack_modules(self._files)
        if self._spec is not None:
            spec = cloudpickle.loads(self._spec)
            gym.registry.setdefault(spec.id, spec)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Shipment":
        return self  # RLlib copies its config for every result

    def __repr__(self) -> str:
        return f"Shipment({len(self._files)} files)"
