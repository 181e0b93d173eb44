"""Expands an op that X2Paddle lacks through the function body that ONNX defines it by."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pytest_convert.backends.repair import Repair

if TYPE_CHECKING:
    import onnx_ir as ir

# ONNX has bodies for these too, but one Paddle op does each of them faster.
_MAPPED = {
    *("Softmax", "LogSoftmax", "Relu", "LeakyRelu", "PRelu", "Elu", "Selu", "ThresholdedRelu"),
    *("Clip", "Range", "GreaterOrEqual", "LessOrEqual", "HardSigmoid", "Softplus", "Softsign"),
    *("Shrink", "ReduceL1", "ReduceL2", "ReduceLogSumExp"),
}
_MOST_LEVELS = 4
"""A body may use an op that has a body, so the expansion repeats. This bounds it."""


def _definition(node: ir.Node, opset: int) -> tuple[Any, int] | None:
    """The op's schema, and the newest opset of a body that the graph's opset can run."""
    import onnx

    plain_norm = node.op_type == "LayerNormalization" and len(node.outputs) == 1
    if (
        node.domain
        or node.op_type in _MAPPED
        or plain_norm
        or not onnx.defs.has(node.op_type, opset)
    ):
        return None
    schema: Any = onnx.defs.get_schema(node.op_type, opset)
    bodies = [*schema.function_opset_versions, *schema.context_dependent_function_opset_versions]
    usable = [version for version in bodies if version <= opset]
    return (schema, max(usable)) if usable else None


def _applies(model: ir.Model) -> bool:
    opset = model.opset_imports[""]
    return bool(model.functions) or any(_definition(node, opset) for node in model.graph)


def _body(node: ir.Node, schema: Any, version: int) -> ir.Function | None:
    import onnx
    import onnx_ir as ir

    if version in schema.function_opset_versions:
        saved = schema.get_function_with_opset_version(version)
    else:
        # A body that depends on its context asks for the element types of the inputs.
        kinds = [
            value.dtype if value and value.dtype else ir.DataType.FLOAT for value in node.inputs
        ]
        types = [
            onnx.helper.make_tensor_type_proto(kind, None).SerializeToString() for kind in kinds
        ]
        call = ir.serde.serialize_node(node).SerializeToString()
        saved = schema.get_context_dependent_function_with_opset_version(version, call, types)
    body = onnx.FunctionProto.FromString(saved)
    del body.output[len(node.outputs) :]
    return ir.serde.deserialize_function(body) if saved else None


def _rewrite(model: ir.Model) -> None:
    import onnx_ir as ir
    from onnx_ir.passes import common

    opset = model.opset_imports[""]
    for _ in range(_MOST_LEVELS):
        common.InlinePass()(model)
        definitions = {node: _definition(node, opset) for node in model.graph}
        calls = [(node, found) for node, found in definitions.items() if found]
        if not calls:
            break
        common.ShapeInferencePass(check_type=False, strict_mode=False)(model)
        for index, (node, (schema, version)) in enumerate(calls):
            for name, attribute in schema.attributes.items():
                if name not in node.attributes and attribute.default_value.name:
                    node.attributes[name] = ir.serde.deserialize_attribute(attribute.default_value)
            if function := _body(node, schema, version):
                function.domain = node.domain = "bodies"
                function.name = node.op_type = f"{node.op_type}{index}"
                function.opset_imports[""] = opset
                model.functions[function.identifier()] = function
    common.RemoveUnusedNodesPass()(model)
    common.RemoveUnusedOpsetsPass()(model)


FUNCTION_BODIES = Repair(
    "function-bodies",
    "X2Paddle lacks HardSwish, Gelu, the losses and other ops that ONNX defines by simpler ones.",
    applies=_applies,
    rewrite=_rewrite,
)
