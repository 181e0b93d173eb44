"""One node of a graph as a model of its own."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from pytest_convert.graph.surgery import WEIGHTS_APART_FROM_INPUTS


def model_of(
    node: onnx.NodeProto,
    feeds: Mapping[str, Any],
    ir_version: int,
    opsets: Mapping[str, int],
    functions: Iterable[onnx.FunctionProto] = (),
) -> onnx.ModelProto:
    """A model of `node` alone, which takes inputs of the types of `feeds` in any shape."""
    inputs = [_declared(name, value) for name, value in feeds.items()]
    outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
    return onnx.helper.make_model(
        onnx.helper.make_graph([node], "node", inputs, outputs),
        ir_version=max(ir_version, WEIGHTS_APART_FROM_INPUTS),  # For the weights of subgraphs.
        opset_imports=[onnx.helper.make_opsetid(*opset) for opset in opsets.items()],
        functions=functions,
    )


def _declared(name: str, value: Any) -> onnx.ValueInfoProto:
    if isinstance(value, list):
        dtype = value[0].dtype if value else np.dtype(np.float32)
        kind = onnx.helper.np_dtype_to_tensor_dtype(dtype)
        return onnx.helper.make_tensor_sequence_value_info(name, kind, None)
    return onnx.helper.make_tensor_value_info(name, ir.DataType.from_numpy(value.dtype), None)
