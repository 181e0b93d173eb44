"""X2Paddle's known faults, each with a precondition: the nodes or the graphs where it can show.

They share one cure. Where the precondition of a repair that is asked for holds, the graph goes
through the direct converter. A failure is put down to the first one that fits its node.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from pytest_convert.backends.paddle import names
from pytest_convert.backends.repair import Repair

if TYPE_CHECKING:
    import onnx_ir as ir

DIRECT = "direct"
LARGEST_PROTOBUF = 1 << 31
_ONE_SOFTMAX_AXIS_SINCE = 13
_MAPPED = frozenset(
    """Abs Add And ArgMax AveragePool BatchNormalization Cast Ceil Clip Concat Constant
    ConstantOfShape Conv ConvTranspose Cos CumSum DepthToSpace Div Elu Equal Erf Exp Expand Flatten
    Floor Gather GatherElements GatherND Gemm GlobalAveragePool GlobalMaxPool Greater GreaterOrEqual
    HardSigmoid Identity InstanceNormalization IsInf IsNaN LRN LSTM LeakyRelu Less LessOrEqual Log
    LogSoftmax MatMul Max MaxPool MaxRoiPool Min Mod Mul Neg NonMaxSuppression NonZero Not OneHot Or
    PRelu Pad Pow Range Reciprocal ReduceL1 ReduceL2 ReduceMax ReduceMean ReduceMin ReduceProd
    ReduceSum Relu Reshape Resize RoiAlign ScatterND Shape Shrink Sigmoid Sign Sin Size Slice
    Softmax Softplus Softsign SpaceToDepth Split Sqrt Squeeze Sub Sum Tanh ThresholdedRelu Tile TopK
    Transpose Unsqueeze Upsample Where Xor""".split()  # noqa: SIM905
)
"""The ops that X2Paddle 1.6 has a mapping for."""
_NAMED_APART = ("GRU", "RNN", "ScatterElements", "Scatter", "Dropout")
"""Those that it lacks under another repair's name, and one that it takes out of the graph."""
Precondition = Callable[["ir.Node"], bool]


def _at_nodes(name: str, fault: str, shows_at: Precondition, certain: bool = False) -> Repair:
    def applies(model: ir.Model) -> bool:
        return any(map(shows_at, model.graph))

    return Repair(name, fault, applies, certain=certain, converter=DIRECT, shows_at=shows_at)


def _of(*ops: str) -> Precondition:
    return lambda node: node.op_type in ops


def _is_unmapped(node: ir.Node) -> bool:
    return node.op_type not in _MAPPED and node.op_type not in _NAMED_APART


def _has_body(node: ir.Node) -> bool:
    import onnx

    if not _is_unmapped(node):
        return False
    if not onnx.defs.has(node.op_type, node.domain):
        return True  # A function of the model's own.
    schema = onnx.defs.get_schema(node.op_type, node.domain)
    return bool(schema.has_function or schema.has_context_dependent_function)  # type: ignore[attr-defined]


def _is_opset_misread(model: ir.Model) -> bool:
    is_spelled = bool(model.meta.get("spells_default_domain"))
    return is_spelled or next(iter(model.opset_imports), "") != ""


def _is_large(model: ir.Model) -> bool:
    weights = (value.const_value for value in model.graph.initializers.values())
    return sum(tensor.nbytes for tensor in weights if tensor is not None) >= LARGEST_PROTOBUF


def _is_constant(node: ir.Node) -> bool:
    return all(value.is_initializer() for value in node.inputs if value is not None)


def _reads_hidden_constant(node: ir.Node) -> bool:
    sources = [value.producer() for value in node.inputs if value is not None]
    return any(source and source.inputs and _is_constant(source) for source in sources)


def _shares_a_weight(node: ir.Node) -> bool:
    if node.op_type not in ("ConvTranspose", "PRelu", "LSTM", "BatchNormalization"):
        return False
    weights = [value for value in node.inputs if value is not None and value.is_initializer()]
    return any(len(weight.uses()) > 1 for weight in weights)


def _is_unusual_convolution(node: ir.Node) -> bool:
    if node.op_type == "Conv":
        return node.attributes.get_string("auto_pad", "").startswith("SAME")
    return (
        node.op_type == "ConvTranspose" and len(node.attributes.get_ints("kernel_shape", [])) == 1
    )


def _is_dynamic_shuffle(node: ir.Node) -> bool:
    if node.op_type != "DepthToSpace":
        return False
    image = node.inputs[0]
    return not (image and image.shape and image.shape.is_static())


def _is_unusual_pool(node: ir.Node) -> bool:
    if node.op_type not in ("MaxPool", "AveragePool"):
        return False
    given = node.attributes
    pads = list(given.get_ints("pads", []))
    is_uneven = pads[: len(pads) // 2] != pads[len(pads) // 2 :]
    is_refused = "dilations" in given or "strides" not in given
    return is_refused or is_uneven or bool(given.get_int("ceil_mode", 0))


def _is_misread_softmax(node: ir.Node) -> bool:
    if node.op_type != "Softmax":
        return node.op_type == "LogSoftmax"
    axis, x = node.attributes.get_int("axis"), node.inputs[0]
    if axis is None:
        return True
    is_last = axis == -1 or (x is not None and x.shape is not None and axis == len(x.shape) - 1)
    assert node.graph is not None
    return not is_last and node.graph.opset_imports[""] < _ONE_SOFTMAX_AXIS_SINCE


def _has_tangled_outputs(node: ir.Node) -> bool:
    if node.op_type not in ("Split", "TopK") or len(node.outputs) == 1:
        return False
    readers = [use.node for value in node.outputs for use in value.uses()]
    return len(set(readers)) < len(readers) or any(v.is_graph_output() for v in node.outputs)


def _is_unusual_arithmetic(node: ir.Node) -> bool:
    if node.op_type == "Gemm":
        return len(node.inputs) < 3 or node.attributes.get_float("alpha", 1) != 1
    return node.op_type in (
        "Div",
        "Pow",
        "Sign",
        "Neg",
        "Clip",
        "Max",
        "Min",
        "Sum",
        "PRelu",
        "NonZero",
    )


def _works_on_shapes(node: ir.Node) -> bool:
    weights = [value.const_value for value in node.inputs if value is not None]
    if any(tensor is not None and not tensor.shape for tensor in weights):
        return True
    return node.op_type in (
        *("Constant", "Shape", "Size", "Reshape", "Flatten", "Unsqueeze", "Squeeze", "Slice"),
        *("Split", "Expand", "Where", "Tile", "ConstantOfShape", "Range", "MatMul", "Gather"),
    )


CATALOGUE = (
    Repair(
        "opset-import",
        "X2Paddle takes the first of `opset_import` for the opset, and refuses nodes of `ai.onnx`.",
        _is_opset_misread,
        converter=DIRECT,
    ),
    Repair(
        "bare-outputs",
        "X2Paddle fails on an output that no node computes, such as an input that is handed back.",
        lambda model: any(value.producer() is None for value in model.graph.outputs),
        converter=DIRECT,
    ),
    Repair(
        "safe-names",
        "X2Paddle turns tensor names into Python variables: `a.b` and `a_b` merge, and a "
        "quote breaks.",
        lambda model: bool(names.unsafe(model)),
        certain=True,
        converter=DIRECT,
    ),
    Repair(
        "large-models",
        "X2Paddle holds a model in one protobuf, which stops at 2 GB.",
        _is_large,
        certain=True,
        converter=DIRECT,
    ),
    _at_nodes("gru", "X2Paddle has no mapping for GRU.", _of("GRU"), certain=True),
    _at_nodes("rnn", "X2Paddle has no mapping for RNN.", _of("RNN"), certain=True),
    _at_nodes(
        "lstm-lengths",
        "X2Paddle's LSTM drops `sequence_lens`, and needs a bias and a state of known shape.",
        _of("LSTM"),
    ),
    _at_nodes(
        "scatter-elements",
        "X2Paddle has no mapping for ScatterElements, which undoes the sort of a packed sequence.",
        _of("ScatterElements", "Scatter"),
        certain=True,
    ),
    _at_nodes(
        "reductions",
        "X2Paddle's reductions ignore some attributes, get defaults wrong, and lack ArgMin.",
        _of(
            *("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd", "ReduceL1"),
            *("ReduceL2", "ReduceLogSumExp", "ArgMax", "ArgMin", "CumSum", "TopK"),
        ),
    ),
    _at_nodes(
        "function-bodies",
        "X2Paddle lacks HardSwish, Gelu, the losses and other ops that ONNX defines by "
        "simpler ones.",
        _has_body,
        certain=True,
    ),
    _at_nodes(
        "missing-ops",
        "X2Paddle lacks If, Loop, LayerNormalization, Trilu, Einsum, Round and many more.",
        _is_unmapped,
        certain=True,
    ),
    _at_nodes(
        "shared-weights",
        "X2Paddle takes some weights out of its table on first use, so a second use runs "
        "with zeros.",
        _shares_a_weight,
    ),
    _at_nodes(
        "convolutions",
        'X2Paddle has no 1-D ConvTranspose, and works out "same" padding from static 2-D sizes.',
        _is_unusual_convolution,
    ),
    _at_nodes(
        "depth-to-space",
        "X2Paddle's DepthToSpace writes -1 for each dynamic size into one reshape.",
        _is_dynamic_shuffle,
        certain=True,
    ),
    _at_nodes(
        "pooling",
        "X2Paddle refuses MaxPool's `dilations` of 1, and Paddle gets `ceil_mode`'s last "
        "window wrong.",
        _is_unusual_pool,
    ),
    _at_nodes(
        "softmax",
        "X2Paddle misreads a softmax's default or flattened axis, and Paddle clips "
        "log_softmax at -64.",
        _is_misread_softmax,
    ),
    _at_nodes(
        "split-outputs",
        "X2Paddle mixes up the outputs of a Split or TopK that one node reads, or that "
        "end the graph.",
        _has_tangled_outputs,
    ),
    _at_nodes(
        "arithmetic",
        "X2Paddle divides integers as floats, and mishandles omitted, extra and mixed operands.",
        _is_unusual_arithmetic,
    ),
    _at_nodes(
        "indexing",
        "X2Paddle's ScatterND and GatherElements need static shapes and positive indices.",
        _of("ScatterND", "GatherElements"),
    ),
    _at_nodes(
        "pad",
        "X2Paddle's Pad ignores its value from opset 11, and takes only some ranks.",
        _of("Pad"),
    ),
    _at_nodes(
        "resize",
        "X2Paddle's Resize ignores the coordinate and rounding modes, and refuses cubic and sizes.",
        _of("Resize", "Upsample"),
    ),
    Repair(
        "fold-constants",
        "X2Paddle does not see a weight behind an Identity, or a constant behind a computation.",
        lambda model: any(node.op_type == "Identity" or _is_constant(node) for node in model.graph),
        converter=DIRECT,
        shows_at=_reads_hidden_constant,
    ),
    _at_nodes(
        "dynamic-shapes",
        "X2Paddle writes sizes from its own shape inference into the code, and gives "
        "scalars an axis.",
        _works_on_shapes,
    ),
)
