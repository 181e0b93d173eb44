"""X2Paddle wants constants to be initializers, and each weight to have one reader."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING

from pytest_convert.backends.paddle.repairs.base import nodes
from pytest_convert.backends.repair import Repair

if TYPE_CHECKING:
    import onnx_ir as ir

_LARGEST_FOLDED = 1024
"""In elements. Anything larger is a weight, and stays as it is."""
_WEIGHTS_APART_FROM_INPUTS = 4
"""The first version of the format in which a weight need not be among the graph's inputs."""


def _foldable(node: ir.Node) -> bool:
    import onnx_ir as ir

    if node.domain or node.op_type.startswith(("Random", "Bernoulli", "Multinomial", "Sequence")):
        return False
    if any(attribute.type is ir.AttributeType.GRAPH for attribute in node.attributes.values()):
        return False
    given = [value.const_value for value in node.inputs if value is not None]
    return all(tensor is not None and tensor.size <= _LARGEST_FOLDED for tensor in given)


def _fold_applies(model: ir.Model) -> bool:
    return any(node.op_type == "Identity" or _foldable(node) for node in model.graph)


def _fold(model: ir.Model) -> None:
    from onnx_ir.passes import common

    model.ir_version = max(model.ir_version, _WEIGHTS_APART_FROM_INPUTS)
    common.RemoveInitializersFromInputsPass()(model)
    common.IdentityEliminationPass()(model)
    common.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    for node in model.graph:
        if not _foldable(node) or any(value.is_graph_output() for value in node.outputs):
            continue
        results = _evaluated(model, node)
        if results is not None:
            for old, result in zip(node.outputs, results, strict=True):
                old.replace_all_uses_with(_weight(model, f"{old.name}_folded", result))
            model.graph.remove(node, safe=True)
    common.RemoveUnusedNodesPass()(model)


def _evaluated(model: ir.Model, node: ir.Node) -> list[ir.TensorProtocol] | None:
    """The results of a node that reads only constants. None if one is too large to fold."""
    import numpy as np
    import onnx_ir as ir
    from onnx.reference import ReferenceEvaluator

    feeds = {v.name or "": v.const_value.numpy() for v in node.inputs if v and v.const_value}
    with contextlib.suppress(Exception):  # What ONNX cannot evaluate is left to Paddle.
        evaluator = ReferenceEvaluator(ir.serde.serialize_node(node), dict(model.opset_imports))
        arrays = [np.asarray(array) for array in evaluator.run(None, feeds)]
        if all(array.size <= _LARGEST_FOLDED for array in arrays):
            return [ir.tensor(array) for array in arrays]
    return None


def _weight(model: ir.Model, name: str, tensor: ir.TensorProtocol | None) -> ir.Value:
    import onnx_ir as ir

    assert tensor is not None
    value = ir.val(name, tensor.dtype, tensor.shape.numpy(), const_value=ir.tensor(tensor.numpy()))
    model.graph.register_initializer(value)
    if model.ir_version < _WEIGHTS_APART_FROM_INPUTS:
        model.graph.inputs.append(value)
    return value


def _shared(model: ir.Model) -> list[tuple[ir.Node, int, ir.Value]]:
    return [
        (node, index, value)
        for node in nodes(model, "ConvTranspose", "PRelu", "LSTM", "BatchNormalization")
        for index, value in enumerate(node.inputs)
        if value is not None and value.is_initializer() and len(value.uses()) > 1
    ]


def _unshare(model: ir.Model) -> None:
    for number, (node, index, value) in enumerate(_shared(model)):
        if len(value.uses()) > 1:
            node.replace_input_with(
                index, _weight(model, f"{value.name}_use{number}", value.const_value)
            )


FOLD_CONSTANTS = Repair(
    "fold-constants",
    "X2Paddle does not see a weight behind an Identity, or a constant behind a computation.",
    applies=_fold_applies,
    rewrite=_fold,
)
SHARED_WEIGHTS = Repair(
    "shared-weights",
    "X2Paddle takes some weights out of its table on first use, so a second use runs with zeros.",
    applies=lambda model: bool(_shared(model)),
    rewrite=_unshare,
    cost="Each use gets a copy of the weight, which training would then update separately.",
)
