"""How this processor computes."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from gdr_rllib.config.training import Precision


def hidden_dtype(precision: Precision, device: torch.device) -> torch.dtype:
    """`auto` is bfloat16 on CPUs that have instructions for it, and float32 elsewhere."""
    if precision == "auto":
        native = device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
        return torch.bfloat16 if native else torch.float32
    return {"float32": torch.float32, "bfloat16": torch.bfloat16}[precision]


@contextmanager
def without_denormals() -> Iterator[None]:
    """The moments of dead units decay into denormal numbers, on which CPUs are very slow."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


@contextmanager
def one_thread() -> Iterator[None]:
    """Products as small as those of acting only lose by threads."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
