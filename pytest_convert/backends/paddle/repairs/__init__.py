"""The repairs, in the order in which they are applied."""

from __future__ import annotations

from collections.abc import Iterable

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
from pytest_convert.core.errors import require_known

REPAIRS = {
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
DEFAULT = (onnx_api.ONNX_API.name,)
"""On unless `repairs="none"`, because they change no graph."""


def select(asked: str | Iterable[str] | None) -> tuple[str, ...]:
    """The repairs that a `repairs` argument allows."""
    wanted = [name.strip() for name in asked.split(",")] if isinstance(asked, str) else asked or []
    wanted = list(wanted)
    if wanted == ["none"]:
        return ()
    if wanted == ["auto"]:
        return tuple(REPAIRS)
    require_known("repair", wanted, [*REPAIRS, *(["auto", "none"] if len(wanted) == 1 else [])])
    return tuple(name for name in REPAIRS if name in wanted or name in DEFAULT)
