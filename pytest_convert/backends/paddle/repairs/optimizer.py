"""Faults of Paddle's optimizer, avoided by a setting. They are tried narrowest first."""

from __future__ import annotations

from pytest_convert.backends.paddle.repairs.base import has
from pytest_convert.backends.repair import Repair

NO_MATMUL_FUSION = Repair(
    "no-matmul-fusion",
    "oneDNN fuses an addition into the matmul before it, and loses its broadcast.",
    applies=has("MatMul", "Gemm"),
    settings={"disabled_passes": ["matmul_elementwise_add_fuse_pass"]},
)
NO_RESHAPE_FUSION = Repair(
    "no-reshape-fusion",
    "oneDNN fuses a reshape or unsqueeze into the op before it, and gets that op's rank wrong.",
    applies=has("Reshape", "Unsqueeze"),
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
