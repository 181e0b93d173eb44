"""The repairs, in the order in which they are applied."""

from __future__ import annotations

from collections.abc import Mapping

from pytest_convert.backends.paddle.repairs import (
    constants,
    convolutions,
    depth_to_space,
    functions,
    header,
    names,
    onnx_api,
    ops,
    optimizer,
    pooling,
    recurrent,
    shapes,
    softmax,
    wiring,
)
from pytest_convert.backends.repair import Repair

REPAIRS: Mapping[str, Repair] = {
    repair.name: repair
    for repair in (
        onnx_api.ONNX_API,
        header.OPSET_IMPORT,
        header.BARE_OUTPUTS,
        functions.FUNCTION_BODIES,
        constants.FOLD_CONSTANTS,
        constants.SHARED_WEIGHTS,
        convolutions.CONVOLUTIONS,
        depth_to_space.DEPTH_TO_SPACE,
        pooling.POOLING,
        softmax.SOFTMAX,
        wiring.SPLIT_OUTPUTS,
        names.SAFE_NAMES,
        recurrent.GRU,
        recurrent.RNN,
        recurrent.LSTM_LENGTHS,
        shapes.DYNAMIC_SHAPES,
        ops.ARITHMETIC,
        ops.REDUCTIONS,
        ops.INDEXING,
        ops.SCATTER_ELEMENTS,
        ops.PAD,
        ops.RESIZE,
        ops.MISSING_OPS,
        optimizer.NO_MATMUL_FUSION,
        optimizer.NO_RESHAPE_FUSION,
        optimizer.NO_ONEDNN,
    )
}
