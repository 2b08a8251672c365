"""Finds the functions that an experiment names, and carries the user's own modules to other machines."""

import atexit
import importlib
import modulefinder
import shutil
import sys
import tempfile
from collections.abc import Callable, Collection
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from gdr_rllib.errors import InputError

MOST_SHIPPED_BYTES = 50_000_000


def search_folder(folder: Path) -> None:
    """Make the modules in `folder`, and in the working directory, importable. Installed ones come first."""
    for place in (folder, Path.cwd()):
        if str(place) not in sys.path:
            sys.path.append(str(place))
    importlib.invalidate_caches()


def import_user_module(name: str, key: str) -> ModuleType:
    if name.partition(".")[0] in sys.stdlib_module_names:
        raise InputError(f"{key}: {name} is part of Python itself; give your module another name")
    try:
        return importlib.import_module(name)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{key}: cannot import {name}: {type(error).__name__}: {error}") from error


def find_function(reference: str | Callable[..., Any], key: str) -> Callable[..., Any]:
    if callable(reference):
        return reference
    module_name, _, name = reference.partition(":")
    found: Any = import_user_module(module_name, key)
    for part in name.split("."):
        found = getattr(found, part, None)
    if not callable(found):
        raise InputError(f"{key}: {reference} is not a function; write package.module:function")
    return found


def reference_name(reference: str | Callable[..., Any]) -> str:
    """How a run folder names a function, so that another process can find it."""
    if isinstance(reference, str):
        return reference
    module = getattr(reference, "__module__", None) or "?"
    if module == "__main__":
        module = Path(getattr(sys.modules[module], "__file__", "__main__")).stem
    return f"{module}:{getattr(reference, '__qualname__', '?')}"


def pack_modules(names: Collection[str], folder: Path) -> dict[str, bytes]:
    """The files of those modules that are not installed, with the uninstalled ones they import. Runs none of them."""
    installed = (sys.prefix, sys.base_prefix)
    places = [str(folder), *(place or "." for place in sys.path)]
    places = [place for place in places if "-packages" not in place and not place.startswith(installed)]
    finder = modulefinder.ModuleFinder(places, excludes=["gdr_rllib", "__main__"])
    for name in names:
        try:
            finder.import_hook(name)
        except (ImportError, SyntaxError, AttributeError):
            continue  # installed, or broken in a way that importing it will report
    files = {}
    for top in {name.partition(".")[0] for name in (*names, *finder.modules)}:
        spec = PathFinder.find_spec(top, places)
        for root in map(Path, (spec.submodule_search_locations or [str(spec.origin)]) if spec else []):
            for path in root.rglob("*") if root.is_dir() else [root]:
                relative = path.relative_to(root.parent)
                if path.is_file() and not any(part.startswith((".", "__pycache__")) for part in relative.parts):
                    files[relative.as_posix()] = path
    with_data = sum(path.stat().st_size for path in files.values()) <= MOST_SHIPPED_BYTES
    return {name: path.read_bytes() for name, path in files.items() if with_data or path.suffix == ".py"}


def unpack_modules(files: dict[str, bytes]) -> None:
    if not files:
        return
    folder = Path(tempfile.mkdtemp(prefix="gdr-code-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    search_folder(folder)
