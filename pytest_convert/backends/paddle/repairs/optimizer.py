"""Faults of Paddle's optimizer, avoided by a setting. They are tried narrowest first."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from pytest_convert.backends.repair import Repair

if TYPE_CHECKING:
    import onnx_ir as ir


def _has(*ops: str) -> Callable[[ir.Model], bool]:
    return lambda model: any(node.op_type in ops for node in model.graph.all_nodes())


NO_MATMUL_FUSION = Repair(
    "no-matmul-fusion",
    "oneDNN fuses an addition into the matmul before it, and loses its broadcast.",
    applies=_has("MatMul", "Gemm"),
    settings={"disabled_passes": ["matmul_elementwise_add_fuse_pass"]},
)
NO_RESHAPE_FUSION = Repair(
    "no-reshape-fusion",
    "oneDNN fuses a reshape or unsqueeze into the op before it, and gets that op's rank wrong.",
    applies=_has("Reshape", "Unsqueeze"),
    settings={
        "disabled_passes": [
            "operator_reshape_onednn_fuse_pass",
            "operator_unsqueeze_onednn_fuse_pass",
        ]
    },
)
NO_ONEDNN = Repair(
    "no-onednn",
    "Some oneDNN kernels throw on empty tensors, give wrong edges, or corrupt the heap.",
    applies=lambda model: True,
    settings={"onednn": False},
    cost="Convolutions and matrix products can be several times slower.",
)
SETTINGS = (NO_MATMUL_FUSION, NO_RESHAPE_FUSION, NO_ONEDNN)
