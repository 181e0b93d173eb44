"""The layers of a lossy graph that lose the most, which are the ones to keep in float32.

An error spreads to every later layer, so comparing the two graphs' values would blame them all.
Instead each layer of the lossy graph is fed the float graph's own values, all in one run. What
then differs in its result is that layer's own loss.

The float graph is the one that was rewritten, or else a new export of the module. Their values are
paired by name, which converters keep, or else by being much alike.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import onnx_ir as ir

from pytest_convert.compare.likeness import Likeness, Rows
from pytest_convert.core.arrays import Array, Arrays
from pytest_convert.core.results import Layer
from pytest_convert.engine.diagnose import sources
from pytest_convert.engine.diagnose.inquiry import Inquiry
from pytest_convert.graph import Graph, surgery
from pytest_convert.reference.onnx_graph import GraphReference

_MOST_LAYERS = 3
_NEGLIGIBLE = 100
"""In decibels. A layer with a higher SNR computes in float32."""
_PRODUCTS = {"Conv", "ConvTranspose", "Gemm", "MatMul", "Gather", "LSTM", "GRU", "RNN"}
"""The ops that quantizers replace."""
_LEAST_COSINE = 0.5
"""Values that are less alike are not taken for each other."""
_DIGITS = 6
"""Cosines that agree to this many digits are equal."""


def worst(inquiry: Inquiry) -> tuple[Layer, ...]:
    inquiry = inquiry.one_call or inquiry
    if (twin := _float_graph(inquiry)) is None:
        return ()
    plain, arrays = inquiry.job.plain, inquiry.expected.arrays
    if inquiry.job.arguments.compare is None:  # Every input fails then, and the smallest is odd.
        arrays = inquiry.subject.example
    exact, lossy = (_computed(g, plain.all_values(g, arrays)) for g in (twin, inquiry.graph))
    pairs = _pairs(twin, exact, lossy)
    if not pairs:
        return ()
    cut, feeds = _cut(
        inquiry, {name: exact[pairs[name]].astype(lossy[name].dtype) for name in pairs}
    )
    with plain.session(cut) as session:
        results = dict(zip(pairs, session.run({**arrays, **feeds}), strict=True))

    values, paired = ir.convenience.create_value_mapping(twin.model.graph), set(pairs.values())
    losses: dict[ir.Node, float] = {}
    for name, ours in pairs.items():
        node, snr = _layer(values[ours], paired), _likeness(exact[ours], results[name]).worst.snr
        losses[node] = min(snr, losses.get(node, snr))
    nodes = sorted((node for node in losses if losses[node] < _NEGLIGIBLE), key=losses.__getitem__)
    return tuple(Layer(sources.named(inquiry, node), losses[node]) for node in nodes[:_MOST_LAYERS])


def _float_graph(inquiry: Inquiry) -> Graph | None:
    subject, reference = inquiry.subject, inquiry.subject.oracle.reference
    if subject.rewrites:
        return subject.rewrites[-1].before
    if isinstance(reference, GraphReference):
        return None
    from pytest_convert.export import Exporter
    from pytest_convert.reference.module import ModuleReference

    assert isinstance(reference, ModuleReference)
    exporter = Exporter(reference, subject.call.space, inquiry.graph.opset or 0)
    return exporter(subject.example, inquiry.job.scratch())[0]


def _computed(graph: Graph, values: Arrays) -> Arrays:
    """The floats that nodes compute from the inputs' values."""
    data = surgery.varying(graph.model, through_shapes=False).difference(graph.input_names)
    return {n: v for n, v in values.items() if n in data and v.dtype.kind == "f" and v.size}


def _pairs(twin: Graph, exact: Arrays, lossy: Arrays) -> dict[str, str]:
    """For values of the lossy graph, the float graph's value that each stands for."""
    nodes = (node for node in twin.model.graph if node.op_type in _PRODUCTS)
    products = [name for node in nodes if (name := node.outputs[0].name or "") in exact]
    same = {
        name: name for name in lossy if name in exact and exact[name].shape == lossy[name].shape
    }
    if same.keys() - set(twin.output_names):
        return same
    pairs: dict[str, str] = {}
    for ours in products:
        shaped = [n for n in lossy if n not in pairs and lossy[n].shape == exact[ours].shape]
        cosines = {name: _likeness(exact[ours], lossy[name]).worst.cosine for name in shaped}
        alike = [name for name in shaped if cosines[name] >= _LEAST_COSINE]
        if alike:  # A product's integers come before their scale, and point the same way.
            pairs[max(reversed(alike), key=lambda name: round(cosines[name], _DIGITS))] = ours
    return pairs


def _likeness(want: Array, got: Array) -> Likeness:
    """What is infinite in the lossy graph alone counts as lost."""
    return Likeness.of(want, np.where(np.isfinite(got) | ~np.isfinite(want), got, 0), Rows(None))


def _cut(inquiry: Inquiry, fed: Mapping[str, Array]) -> tuple[Graph, Arrays]:
    """The lossy graph, with each of these values an output, and an input in its place."""
    model, feeds = inquiry.graph.editable(), {}
    values = ir.convenience.create_value_mapping(model.graph)
    model.graph.outputs.clear()
    for name, array in fed.items():
        value, dtype = values[name], ir.DataType.from_numpy(array.dtype)
        stand_in = ir.val(f"{name} in float32", dtype, ir.Shape(array.shape))
        for user, index in list(value.uses()):
            user.replace_input_with(index, stand_in)
        model.graph.inputs.append(stand_in)
        model.graph.outputs.append(value)
        feeds[stand_in.name or ""] = array
    return Graph.save(model, inquiry.job.scratch()), feeds


def _layer(value: ir.Value, paired: set[str]) -> ir.Node:
    """The node that a loss in this value belongs to. A quantizer fuses a product with its ReLU."""
    last = value.producer()
    assert last is not None
    between = surgery.ancestors([value], paired - {value.name or ""})
    assert last.graph is not None
    products = [node for node in last.graph if node in between and node.op_type in _PRODUCTS]
    return products[-1] if products else last
