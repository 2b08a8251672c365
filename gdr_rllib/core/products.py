"""Matrix products between hidden layers, where nearly all of an update's arithmetic is."""

import torch
from torch import Tensor

from gdr_rllib.core.settings import Precision

# Below this many multiply-adds, oneDNN's call overhead outweighs its faster kernels.
_LARGE_PRODUCT = 1_500_000
_HAS_ONEDNN = torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call]


def product_dtype(precision: Precision, device: torch.device) -> torch.dtype:
    """`auto` is bfloat16 on CPUs that have instructions for it, and float32 elsewhere."""
    if precision == "auto":
        native = device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
        return torch.bfloat16 if native else torch.float32
    return {"float32": torch.float32, "bfloat16": torch.bfloat16}[precision]


def product(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    """`left @ right + bias` in float32, multiplied in the operands' own type."""
    if left.dtype is not torch.float32:
        result = torch.mm(left, right).float()
        return result if bias is None else result.add_(bias)
    if _HAS_ONEDNN and left.is_cpu and left.numel() * right.shape[1] > _LARGE_PRODUCT:
        # torch sends float32 to MKL, which is half as fast as oneDNN on AMD processors.
        return torch.ops.mkldnn._linear_pointwise(left, right.T, bias, "none", [], "")
    return torch.mm(left, right) if bias is None else torch.addmm(bias, left, right)
