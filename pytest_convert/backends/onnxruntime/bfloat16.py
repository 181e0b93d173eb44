"""Running ONNX Runtime on bfloat16 values, for which its Python API has no arrays.

They go in and out through its own Cast, which every supported version has.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import onnxruntime as ort

from pytest_convert.core.arrays import Array, Arrays

_TYPE = "tensor(bfloat16)"


def run(session: Any, feeds: Arrays) -> list[Array]:
    """A bfloat16 input may be fed as float32. A bfloat16 output has the dtype of ml_dtypes."""
    narrow = {value.name for value in session.get_inputs() if value.type == _TYPE}
    fed = {name: _to_ort(array) if name in narrow else array for name, array in feeds.items()}
    if all(value.type != _TYPE for value in session.get_outputs()):
        return list(session.run(None, fed))
    values = {name: value if name in narrow else _wrapped(value) for name, value in fed.items()}
    return [_from_ort(value) for value in session.run_with_ort_values(None, values)]


def widened(value: Any) -> Any:
    """As float32, which holds every bfloat16 exactly, and which numpy and the wire know."""
    is_narrow = isinstance(value, np.ndarray) and value.dtype.name == "bfloat16"
    return value.astype(np.float32) if is_narrow else value


def _wrapped(array: Any) -> Any:
    return ort.OrtValue.ortvalue_from_numpy(np.asarray(array, order="C"))


def _to_ort(array: Any) -> Any:
    feeds = {"x": _wrapped(np.asarray(array, np.float32))}
    return _cast("FLOAT", "BFLOAT16").run_with_ort_values(None, feeds)[0]


def _from_ort(value: Any) -> Any:
    if value.data_type() != _TYPE:
        return np.array(value.numpy())  # A copy, since the memory is the value's.
    import onnx_ir as ir

    (wide,) = _cast("BFLOAT16", "FLOAT").run(None, {"x": value})
    return wide.astype(ir.DataType.BFLOAT16.numpy())


@functools.cache
def _cast(source: str, result: str) -> Any:
    from onnx import TensorProto, helper

    kinds = getattr(TensorProto, source), getattr(TensorProto, result)
    x, y = (helper.make_tensor_value_info(n, k, None) for n, k in zip("xy", kinds, strict=True))
    graph = helper.make_graph(
        [helper.make_node("Cast", ["x"], ["y"], to=kinds[1])], "cast", [x], [y]
    )
    model = helper.make_model(graph, ir_version=7, opset_imports=[helper.make_opsetid("", 13)])
    return ort.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
