"""Sends MuJoCo's warnings to `logging`. Left alone, it appends them to a file in the working directory."""

import logging
import sys
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any


def route_mujoco_warnings() -> None:
    """Now if MuJoCo is imported, and otherwise when it is, which may be in the middle of a user's factory."""
    if sys.modules.get("mujoco") is not None:
        _route(sys.modules["mujoco"])
    elif _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)


def _route(mujoco: Any) -> None:
    if mujoco.get_mju_user_warning() is None:
        mujoco.set_mju_user_warning(_report)


def _report(message: str) -> None:
    if "deprecated" not in message:  # about Gymnasium's own model files
        logging.getLogger("mujoco").warning(message)


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _route(module)


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == "mujoco" else None
        if spec is None or not isinstance(spec.loader, SourceFileLoader):
            return None
        spec.loader = _Loader(name, spec.loader.path)
        return spec


_FINDER = _Finder()
