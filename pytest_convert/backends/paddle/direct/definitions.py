"""What ONNX says of a node at an opset: its attributes' defaults, and its body if it has one."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import onnx
import onnx_ir as ir

from pytest_convert.backends.paddle.direct import sizes
from pytest_convert.backends.paddle.direct.refusal import Unsupported
from pytest_convert.backends.paddle.direct.sequences import Value
from pytest_convert.backends.paddle.direct.tensors import Tensor

OLDEST_OPSET = 7
"""Older ones broadcast by other rules."""
NEWEST_OPSET = 29
"""The newest whose definitions the functions were written from."""


@functools.cache
def schema(op: str, opset: int) -> Any:
    if opset < OLDEST_OPSET:
        raise Unsupported(f"opset {opset} is older than {OLDEST_OPSET}")
    if opset > onnx.defs.onnx_opset_version():
        raise Unsupported(f"onnx {onnx.__version__} does not know opset {opset}")
    if not onnx.defs.has(op, opset):
        raise Unsupported(f"ONNX has no such op at opset {opset}")
    found = onnx.defs.get_schema(op, opset)
    if found.since_version > NEWEST_OPSET:
        raise Unsupported(f"it changed at opset {found.since_version}, which is not converted yet")
    return found


@functools.cache
def defaults(op: str, opset: int) -> Mapping[str, ir.Attr | None]:
    """Every attribute that the op has, with its default or None."""
    return {
        name: ir.serde.deserialize_attribute(it.default_value) if it.default_value.name else None
        for name, it in schema(op, opset).attributes.items()
    }


def has_body(definition: Any) -> bool:
    return bool(definition.has_function or definition.has_context_dependent_function)


def body(
    node: ir.Node, opset: int, attributes: Mapping[str, ir.Attr], inputs: Sequence[Value]
) -> ir.Function:
    """The simpler ops that ONNX defines this one by."""
    definition = schema(node.op_type, opset)
    if definition.has_function:
        saved = definition.get_function_with_opset_version(max(definition.function_opset_versions))
    else:
        call = onnx.helper.make_node(
            node.op_type,
            ["" if value is None else f"input{index}" for index, value in enumerate(inputs)],
            [value.name or "" for value in node.outputs],
        )
        for name, attribute in attributes.items():
            call.attribute.append(ir.serde.serialize_attribute(attribute))
            call.attribute[-1].name = name
        saved = definition.get_context_dependent_function_with_opset_version(
            max(definition.context_dependent_function_opset_versions),
            call.SerializeToString(),
            [_type_of(value).SerializeToString() for value in inputs],
        )
    if not saved:
        raise Unsupported("ONNX has no definition for it with these attributes")
    proto = onnx.FunctionProto.FromString(saved)
    # It lists every output of the op, and computes only those that the node has.
    named = zip(proto.output, node.outputs, strict=False)
    proto.output[:] = [name if value.name else proto.output[0] for name, value in named]
    function = ir.serde.deserialize_function(proto)
    function.opset_imports.setdefault("", opset)
    return function


def _type_of(value: Value) -> onnx.TypeProto:
    if not isinstance(value, Tensor):
        return onnx.TypeProto()
    shape = [size if sizes.fixed(size) else None for size in value.dims]
    return onnx.helper.make_tensor_type_proto(value.dtype, shape)
