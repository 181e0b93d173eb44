"""The faults that are planted in a graph, one function for each kind.

Each function changes `site.graph` in place and says what it did, or returns `None` if the graph has
no place for that kind. Many changes break the graph or change nothing: screening drops those.
"""

from __future__ import annotations

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from benchmarks.verdicts.domain import Array
from benchmarks.verdicts.screening import largest_along

SLIGHT = {"float32": 0.01, "float16": 0.1}
"""The share by which a slight fault changes a value: twice what counts as visible."""
_END = np.iinfo(np.int64).max
_FLOATS = (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16)


@dataclass(frozen=True)
class Site:
    graph: onnx.GraphProto
    rng: random.Random
    slight: float
    magnitudes: Sequence[Array]
    """How large each element of each output gets, on small ordinary inputs."""

    def pick(self, choices: Sequence[Any]) -> Any:
        return self.rng.choice(choices) if choices else None

    def float_outputs(self, least_rank: int) -> list[int]:
        return [
            index
            for index, value in enumerate(self.graph.output)
            if value.type.tensor_type.elem_type in _FLOATS
            and self.magnitudes[index].ndim >= least_rank
        ]


def _weights(site: Site, least_rank: int = 0) -> list[onnx.TensorProto]:
    tensors = site.graph.initializer
    return [t for t in tensors if t.data_type in _FLOATS and len(t.dims) >= least_rank]


def _values(tensor: onnx.TensorProto) -> Array:
    return numpy_helper.to_array(tensor).copy()


def _store(tensor: onnx.TensorProto, values: Array) -> None:
    dtype = helper.tensor_dtype_to_np_dtype(tensor.data_type)
    tensor.CopyFrom(numpy_helper.from_array(np.asarray(values, dtype), tensor.name))


def whole_weight(site: Site) -> str | None:
    if (weight := site.pick(_weights(site))) is None:
        return None
    _store(weight, _values(weight) * (1 + site.slight))
    return f"{weight.name} times {1 + site.slight}"


def weight_row(site: Site) -> str | None:
    if (weight := site.pick(_weights(site, least_rank=2))) is None:
        return None
    values, factor = _values(weight), site.pick([0, 1 + 3 * site.slight])
    row = site.rng.randrange(len(values))
    values[row] *= factor
    _store(weight, values)
    return f"row {row} of {weight.name} times {factor}"


def weight_element(site: Site) -> str | None:
    if (weight := site.pick(_weights(site))) is None:
        return None
    values, factor = _values(weight), site.pick([0, -1])
    index = site.rng.randrange(values.size)
    values.flat[index] *= factor
    _store(weight, values)
    return f"element {index} of {weight.name} times {factor}"


_FLAGS = (
    "align_corners",
    "count_include_pad",
    "largest",
    "linear_before_reset",
    "storage_order",
    "transB",
    "upper",
)
_WORDS = {
    "mode": (b"constant", b"edge", b"reflect", b"nearest", b"linear", b"cubic", b"DCR", b"CRD"),
    "coordinate_transformation_mode": (b"half_pixel", b"align_corners", b"asymmetric"),
    "padding_mode": (b"zeros", b"border", b"reflection"),
    "reduction": (b"mean", b"sum"),
}


def _other_values(attribute: onnx.AttributeProto, slight: float) -> list[Any]:
    name, value = attribute.name, helper.get_attribute_value(attribute)
    if name == "epsilon":
        return [1e-3, 1e-2, 0.1]
    if isinstance(value, float):
        return [value * (1 + 2 * slight), value / 2]
    if name in _FLAGS:
        return [1 - value]
    if name in _WORDS:
        return [word for word in _WORDS[name] if word != value]
    if name == "axis":
        return [value - 1, value + 1]
    if name == "axes":
        return [[*value[:-1], value[-1] - 1]]
    if name == "perm":
        return [[*value[:-2], value[-1], value[-2]]]
    if name == "pads" and value[0]:
        # The window moves by one, and the output keeps its size.
        shifted = [value[0] - 1, *value[1:]]
        shifted[len(value) // 2] += 1
        return [shifted]
    return []


def attribute(site: Site) -> str | None:
    choices = [
        (node, old, value)
        for node in site.graph.node
        if not node.op_type.startswith("Constant")
        for old in node.attribute
        for value in _other_values(old, site.slight)
    ]
    if not choices:
        return None
    node, old, value = site.pick(choices)
    before = helper.get_attribute_value(old)
    old.CopyFrom(helper.make_attribute(old.name, value))
    return f"{old.name} of {node.name} is {value}, not {before}"


def constant(site: Site) -> str | None:
    """Floats come first where there are any: most integers are sizes, and break the graph."""
    nodes = [node for node in site.graph.node if node.op_type == "Constant"]
    nodes = [node for node in nodes if _values(node.attribute[0].t).size]
    floats = [node for node in nodes if node.attribute[0].t.data_type in _FLOATS]
    if (node := site.pick(site.pick([floats, floats, nodes]) or nodes)) is None:
        return None
    tensor = node.attribute[0].t
    values = _values(tensor)
    index = site.rng.randrange(values.size)
    before = values.flat[index].item()
    if tensor.data_type in _FLOATS:
        after = before * (1 + 2 * site.slight) if before else 4 * site.slight
    else:
        after = before - 1 if before > 0 else before + 1
    with np.errstate(over="ignore"):
        values.flat[index] = after
    _store(tensor, values)
    return f"element {index} of {node.name} is {after:.6g}, not {before:.6g}"


_ORDERED_OPERANDS = {
    **dict.fromkeys(("Sub", "Div", "Pow", "MatMul", "Concat", "Less", "Greater"), (0, 1)),
    **dict.fromkeys(("Where", "Clip", "InstanceNormalization", "LayerNormalization"), (1, 2)),
    "BatchNormalization": (1, 2),
}


def swapped_operands(site: Site) -> str | None:
    nodes = [node for node in site.graph.node if node.op_type in _ORDERED_OPERANDS]
    nodes = [node for node in nodes if len(node.input) > _ORDERED_OPERANDS[node.op_type][1]]
    if (node := site.pick(nodes)) is None:
        return None
    first, second = _ORDERED_OPERANDS[node.op_type]
    node.input[first], node.input[second] = node.input[second], node.input[first]
    return f"operands {first} and {second} of {node.name} swapped"


_NEVER_DROPPED = ("Constant", "Shape", "Gather", "Unsqueeze", "Reshape", "Concat", "Identity")
"""Without one of these, a graph seldom runs."""


def dropped_node(site: Site) -> str | None:
    nodes = [node for node in site.graph.node if node.op_type not in _NEVER_DROPPED]
    if (node := site.pick([node for node in nodes if len(node.output) == 1])) is None:
        return None
    kept = site.rng.randrange(2) if node.op_type in ("Add", "Mul") else 0
    name = node.name
    node.CopyFrom(helper.make_node("Identity", [node.input[kept]], list(node.output), name))
    return f"{name} passes its operand {kept} on"


class _Splice:
    """Puts new nodes between a value's producer and all that reads it."""

    def __init__(self, graph: onnx.GraphProto, name: str) -> None:
        self._graph, self._name = graph, name
        self._place, producer = next((i, n) for i, n in enumerate(graph.node) if name in n.output)
        self.sound = f"sound_{name}"
        producer.output[list(producer.output).index(name)] = self.sound

    def node(self, op: str, *operands: str | Array, **attributes: Any) -> str:
        names = [
            x if isinstance(x, str) else self.node("Constant", value=numpy_helper.from_array(x))
            for x in operands
        ]
        self._place += 1
        output = f"planted_{self._place}"
        self._graph.node.insert(self._place, helper.make_node(op, names, [output], **attributes))
        return output

    def slice(self, axis: int, start: int, end: int, step: int = 1) -> str:
        return self.node("Slice", self.sound, *(np.array([n]) for n in (start, end, axis, step)))

    def with_slice(self, axis: int, index: int, change: Callable[[str], str]) -> str:
        """The value with `change` applied at one index of one axis. -1 is the last index."""
        following = _END if index == -1 else index + 1
        parts = [
            self.slice(axis, 0, index),
            change(self.slice(axis, index, following)),
            self.slice(axis, following, _END),
        ]
        return self.node("Concat", *parts, axis=axis)

    def finish(self, faulty: str) -> None:
        self._graph.node.insert(
            self._place + 1, helper.make_node("Identity", [faulty], [self._name])
        )


def _dtype(value: onnx.ValueInfoProto) -> np.dtype[Any]:
    return helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)


def _scale_slice(site: Site, output: int, axis: int, index: int) -> str:
    value, factor = site.graph.output[output], site.pick([0, 1 + site.slight, 1 + 3 * site.slight])
    splice, times = _Splice(site.graph, value.name), np.array(factor, _dtype(value))
    splice.finish(splice.with_slice(axis, index, lambda part: splice.node("Mul", part, times)))
    return f"index {index} on axis {axis} of output {output} times {factor}"


def output_slice(site: Site) -> str | None:
    if (output := site.pick(site.float_outputs(least_rank=1))) is None:
        return None
    shape = site.magnitudes[output].shape
    if (axis := site.pick([axis for axis, size in enumerate(shape) if size > 1])) is None:
        return None
    return _scale_slice(site, output, axis, site.pick([0, -1, site.rng.randrange(shape[axis])]))


def small_column(site: Site) -> str | None:
    """Changes the column or channel with the smallest values, if it is well below the largest."""
    choices = []
    for output in site.float_outputs(least_rank=2):
        for axis in sorted({1, site.magnitudes[output].ndim - 1}):
            scales = largest_along(site.magnitudes[output], axis).ravel()
            index = int(np.where(scales > 0, scales, np.inf).argmin())
            if 0 < scales[index] < scales.max() / 4:
                choices.append((output, axis, index))
    return _scale_slice(site, *site.pick(choices)) if choices else None


_GIVES_INDICES = {"ArgMax": 0, "ArgMin": 0, "TopK": 1, "MaxPool": 1}


def wrong_indices(site: Site) -> str | None:
    """Changes indices where they are made, so that what is gathered by them follows."""
    names = [
        name
        for node in site.graph.node
        if node.op_type in _GIVES_INDICES
        for name in node.output[_GIVES_INDICES[node.op_type] :]
    ]
    if (name := site.pick(names)) is None:
        return None
    splice = _Splice(site.graph, name)

    def one_less(part: str) -> str:
        return splice.node("Abs", splice.node("Sub", part, np.array(1)))

    def all_equal(index: int) -> str:
        return splice.node("Add", splice.node("Mul", splice.sound, np.array(0)), np.array(index))

    def last_two_swapped() -> str:
        return splice.node("Concat", splice.slice(-1, 0, -2), splice.slice(-1, -1, -3, -1), axis=-1)

    def first_repeated() -> str:
        return splice.with_slice(-1, -1, lambda _: splice.slice(-1, 0, 1))

    changes = {
        "are all -1": lambda: all_equal(-1),
        "are all 0": lambda: all_equal(0),
        "are off by one": lambda: one_less(splice.sound),
        "are reversed": lambda: splice.slice(-1, -1, -_END, -1),
        "end in one that is off by one": lambda: splice.with_slice(-1, -1, one_less),
        "have their last two swapped": last_two_swapped,
        "end in a copy of the first": first_repeated,
    }
    description = site.pick(list(changes))
    splice.finish(changes[description]())
    return f"the indices {name} {description}"


KINDS: dict[str, Callable[[Site], str | None]] = {
    "whole weight": whole_weight,
    "weight row": weight_row,
    "weight element": weight_element,
    "attribute": attribute,
    "constant": constant,
    "swapped operands": swapped_operands,
    "dropped node": dropped_node,
    "output slice": output_slice,
    "small column": small_column,
    "wrong indices": wrong_indices,
}
