"""Which provider ran each node, read from ONNX Runtime's profile.

Unlike its record of how the graph was assigned, the profile is in every supported version, holds
each tensor's size, and leaves out the branches that did not run.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from pytest_convert.backends.op_record import OpRecord, Role, is_small

_SUFFIX = "_kernel_time"
_BOOKKEEPING = {
    *("MemcpyFromHost", "MemcpyToHost", "Shape", "Size", "Constant", "ConstantOfShape"),
    *("Identity", "Dropout", "If", "Loop", "Scan"),
}
_MOVES = {
    *("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand", "Tile", "Cast"),
    *("Concat", "Split", "Slice"),
}


def records(profile: Path) -> list[OpRecord]:
    events = json.loads(profile.read_bytes())
    return [_record(e) for e in events if e["cat"] == "Node" and e["name"].endswith(_SUFFIX)]


def _record(event: Any) -> OpRecord:
    told = event["args"]
    tensors = [*told["input_type_shape"], *told["output_type_shape"]]
    typed = [(dtype, shape) for tensor in tensors for dtype, shape in tensor.items()]
    small = all(is_small(shape) for _, shape in typed)
    return OpRecord(
        told["op_name"],
        on_gpu=told["provider"] == "CUDAExecutionProvider",
        role=_role(told["op_name"]),
        small=small,
        on_sizes=small and all(dtype in ("int32", "int64", "bool") for dtype, _ in typed),
        node=event["name"].removesuffix(_SUFFIX),
    )


def _role(op: str) -> Role:
    if op in _BOOKKEEPING:
        return "bookkeeping"
    return "move" if op in _MOVES else "compute"
