"""ONNX's element types, and the five that carry them in Paddle.

Paddle's CPU kernels take few narrow types. So a 16-bit float is computed in float32, and a narrow
or unsigned integer in a signed one that holds all its values. A uint64 is carried as its bits.
"""

from __future__ import annotations

import onnx_ir as ir

from pytest_convert.backends.paddle.direct.refusal import Unsupported
from pytest_convert.backends.paddle.direct.releases import IS_PADDLE_2

DType = ir.DataType
BOOL, INT32, INT64, UINT64 = DType.BOOL, DType.INT32, DType.INT64, DType.UINT64
FLOAT, DOUBLE = DType.FLOAT, DType.DOUBLE

HALVES = (DType.FLOAT16, DType.BFLOAT16)
FLOATS = (*HALVES, FLOAT, DOUBLE)
_CARRIERS = {
    BOOL: "bool",
    DOUBLE: "float64",
    **dict.fromkeys([*HALVES, FLOAT], "float32"),
    **dict.fromkeys([DType.INT4, DType.INT8, DType.INT16, INT32], "int32"),
    **dict.fromkeys([DType.UINT4, DType.UINT8, DType.UINT16], "int32"),
    **dict.fromkeys([DType.UINT32, INT64, UINT64], "int64"),
}
_STORED = {DType.FLOAT16: "float16", DType.UINT8: "uint8"}
if not IS_PADDLE_2:  # Its API cannot cast an int8.
    _STORED[DType.INT8] = "int8"


def carrier(dtype: DType) -> str:
    """The type that Paddle computes it in."""
    if dtype not in _CARRIERS:
        raise Unsupported(f"Paddle has no {dtype.name.lower()} tensors")
    return _CARRIERS[dtype]


def stored(dtype: DType) -> str:
    """The type of a weight, an input or an output. Paddle Inference can pass only these."""
    return _STORED.get(dtype) or carrier(dtype)


def bounds(dtype: DType) -> tuple[int, int]:
    """The least and the greatest value of an integer type."""
    count = 1 << dtype.bitwidth
    if dtype.name.startswith("U"):
        return 0, count - 1
    return -count // 2, count // 2 - 1
