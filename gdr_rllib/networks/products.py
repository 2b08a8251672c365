"""The matrix products of hidden layers, where nearly all of an update's arithmetic is."""

import torch
from torch import Tensor

from gdr_rllib.config.training import Precision

# Below this many multiply-adds, oneDNN's call overhead outweighs its faster kernels.
_LARGE_PRODUCT = 1_500_000
_ONEDNN_TYPES: tuple[torch.dtype, ...] = ()
if torch.backends.mkldnn.is_available():
    _ONEDNN_TYPES = (torch.float32, torch.bfloat16)[: 1 + torch.ops.mkldnn._is_mkldnn_bf16_supported()]


def product_dtype(precision: Precision, device: torch.device) -> torch.dtype:
    """`auto` is bfloat16 on CPUs that have instructions for it, and float32 elsewhere."""
    if precision == "auto":
        native = device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
        return torch.bfloat16 if native else torch.float32
    return {"float32": torch.float32, "bfloat16": torch.bfloat16}[precision]


def product(left: Tensor, right: Tensor, bias: Tensor | None = None, *, relu: bool = False) -> Tensor:
    """`left @ right + bias`, and then any ReLU."""
    rows, inner = left.shape
    is_large = rows * inner * right.shape[1] > _LARGE_PRODUCT
    if (is_large if left.dtype is torch.float32 else bias is not None) and left.is_cpu and left.dtype in _ONEDNN_TYPES:
        # torch sends float32 to MKL, which is half as fast on AMD processors, and fuses no ReLU.
        return torch.ops.mkldnn._linear_pointwise.default(left, right.T, bias, "relu" if relu else "none", [], "")
    result = torch.mm(left, right) if bias is None else torch.addmm(bias, left, right)
    return result.relu_() if relu else result


def transposed_product(left: Tensor, right: Tensor, *, out: Tensor) -> None:
    """`left.T @ right`. The oneDNN call copies the transpose, which pays only for wide float32 operands."""
    if left.is_cpu and left.dtype is torch.float32 and left.shape[1] >= 64:
        out.copy_(product(left.T, right))
    else:
        torch.mm(left.T, right, out=out)
