"""Compiles a traced graph to machine code with torch's AOTInductor, and keeps the result for later runs."""

import hashlib
import os
import shutil
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, fx

from gdr_rllib.compiling.products import prefers_onednn, rewrite_products

_OPTIONS = {"cpp.use_decompose_tanh": True, "pattern_matcher": False, "compile_threads": 1}


def has_compiler() -> bool:
    return shutil.which(_compiler()) is not None


def _compiler() -> str:
    return os.environ.get("CXX", "g++")


def compiled_for_cpu(graph: fx.GraphModule, inputs: list[Tensor]) -> Callable[[list[Tensor]], list[Tensor]]:
    rewrite_products(graph, onednn=prefers_onednn())
    machine = torch.__version__, dict(torch.cpu.get_capabilities()), torch.get_num_threads(), _OPTIONS
    layouts = [(tensor.shape, tensor.stride(), tensor.dtype) for tensor in inputs]
    package = _cache_folder() / f"{hashlib.sha256(repr((graph.code, layouts, machine)).encode()).hexdigest()}.pt2"
    if not package.exists():
        for node in graph.graph.nodes:
            node.meta = {}
        with tempfile.TemporaryDirectory(dir=package.parent) as scratch, warnings.catch_warnings(action="ignore"):
            program = torch.export.export(graph, tuple(tensor.clone() for tensor in inputs))
            built = torch._inductor.aoti_compile_and_package(
                program, package_path=f"{scratch}/graph.pt2", inductor_configs=_OPTIONS | {"cpp.cxx": (_compiler(),)}
            )
            os.replace(built, package)
    # `aoti_load_package` is this loader, behind a second of imports and some Python at each call.
    return torch._C._aoti.AOTIModelPackageLoader(str(package), "model", True, 1, -1).run


def _cache_folder() -> Path:
    folder = Path(tempfile.gettempdir(), f"gdr-compiled-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.lstat().st_uid != os.getuid():  # what lies in it gets executed
        raise PermissionError(f"{folder} belongs to another user")
    return folder
