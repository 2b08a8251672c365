"""Rewrites a graph's matrix products into the forms that a CPU's libraries do fastest."""

import torch
from torch import Tensor, fx

_THIN = 32
_WIDE_PRODUCT = 1_500_000  # multiply-adds; below it, oneDNN's cost per call outweighs its faster kernels
_aten = torch.ops.aten


@torch.library.custom_op("gdr::onednn_product", mutates_args=())
def onednn_product(left: Tensor, right: Tensor) -> Tensor:
    product: Tensor = torch.ops.mkldnn._linear_pointwise(left, right.T, None, "none", [], "")
    return product


onednn_product.register_fake(lambda left, right: left.new_empty(len(left), right.shape[1]))


def prefers_onednn() -> bool:
    """torch sends float32 to MKL, which uses no AVX-512 on AMD's processors, and is then half as fast."""
    features = torch.cpu.get_capabilities()
    return bool(features.get("avx512_f") and "AMD" in str(features.get("cpu_name")))


def rewrite_products(module: fx.GraphModule, *, onednn: bool) -> None:
    graph = module.graph
    for node in list(graph.nodes):
        if node.target not in (_aten.mm.default, _aten.addmm.default):
            continue
        *bias, left, right = node.args
        (rows, columns), dtype = node.meta["val"].shape, node.meta["val"].dtype
        with graph.inserting_before(node):
            if columns < _THIN <= rows and not bias:  # several times faster with the long side last
                flipped = (graph.call_function(_aten.t.default, (side,)) for side in (right, left))
                product = graph.call_function(_aten.t.default, (graph.call_function(_aten.mm.default, (*flipped,)),))
                product = graph.call_function(
                    _aten.clone.default, (product,), {"memory_format": torch.contiguous_format}
                )
            elif onednn and dtype is torch.float32 and rows * columns * _inner(left, right) > _WIDE_PRODUCT:
                product = graph.call_function(torch.ops.gdr.onednn_product.default, (left, right))
            else:
                product = graph.call_function(_aten.mm.default, (left, right))
            # Apart from its product, a bias fuses with the activation after it.
            result = graph.call_function(_aten.add.Tensor, (product, *bias)) if bias else product
        result.meta = node.meta
        node.replace_all_uses_with(result)
        graph.erase_node(node)
    module.recompile()


def _inner(left: fx.Node, right: fx.Node) -> int:
    return int(left.meta["val"].shape[1] if "val" in left.meta else right.meta["val"].shape[0])
