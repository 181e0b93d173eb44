"""Whether a file fails because it holds other weights than its reference module.

The claim needs a witness: with the module's weights put in, the file passes the input that it
failed. A file's tensors are paired with the module's by name first. But an exporter renames,
transposes, joins and folds weights, so next the module is exported too, and the two graphs' tensors
are paired by how they are used. Weights that the file has in the wrong place or the wrong order
are a fault of the export, so only a tensor whose values the file lacks is reported.
"""

from __future__ import annotations

import collections
import contextlib
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir
import torch

from pytest_convert.core.arrays import Array
from pytest_convert.core.errors import SetupError, StageError
from pytest_convert.engine.diagnose import sources
from pytest_convert.engine.diagnose.inquiry import Inquiry
from pytest_convert.export import Exporter
from pytest_convert.graph import Graph
from pytest_convert.reference.module import ModuleReference

_MOST_NAMED = 3
_ROUNDINGS = 8
"""How far two foldings of the same weights may be apart, in roundings of the largest value."""
_NORM_TENSORS = {1: ("weight", "running_var"), 2: ("bias", "running_mean")}
"""What of a batch norm is folded into a layer's weight, its input 1, and into its bias."""

Use = tuple[str, int, tuple[Any, ...], int]
"""An op, the index of its input, the weight's shape, and how many such uses came before."""


@dataclass(frozen=True)
class _Weight:
    name: str
    array: Array
    node: ir.Node
    index: int


def other_weights(inquiry: Inquiry) -> tuple[str, ...]:
    """The first few of the module's tensors that the file lacks, if that is why it fails."""
    reference = inquiry.subject.oracle.reference
    if inquiry.subject.exporter is not None or not isinstance(reference, ModuleReference):
        return ()
    state = {
        name: tensor.detach().cpu().numpy()
        for name, tensor in reference.model.state_dict().items()
        if torch.is_tensor(tensor) and tensor.dtype in (torch.half, torch.float, torch.double)
    }
    if not state:
        return ()
    theirs = _weights(inquiry.graph.model)
    for ours in _pairings(inquiry, reference, state, theirs):
        changed = {use: w for use, w in ours.items() if not _close(theirs[use].array, w.array)}
        lacking = (weight for weight in changed.values() if not _is_among(weight.array, theirs))
        names = (_name(inquiry, reference.model, state, theirs, weight) for weight in lacking)
        first = tuple(dict.fromkeys(itertools.islice(filter(None, names), _MOST_NAMED)))
        if first and _passes_with(inquiry, changed):
            return first
    return ()


def _weights(model: ir.Model) -> dict[Use, _Weight]:
    """Each use of a float weight. An exporter stores equal weights once, behind an Identity."""
    found: dict[Use, _Weight] = {}
    counts: collections.Counter[object] = collections.Counter()
    for node in model.graph:
        for index, used in enumerate(node.inputs if node.op_type != "Identity" else ()):
            value = used
            while value and (producer := value.producer()) and producer.op_type == "Identity":
                value = producer.inputs[0]
            if used and value and value.const_value and value.const_value.dtype.is_floating_point():
                array = value.const_value.numpy()
                kind = node.op_type, index, array.shape
                found[(*kind, counts[kind])] = _Weight(used.name or "", array, node, index)
                counts[kind] += 1
    return found


def _pairings(
    inquiry: Inquiry,
    reference: ModuleReference,
    state: Mapping[str, Array],
    theirs: Mapping[Use, _Weight],
) -> Iterator[dict[Use, _Weight]]:
    """Ways to find the module's value for each of the file's weights, the cheapest first."""
    by_name = {}
    for use, weight in theirs.items():
        # The file may have been exported from a wrapper around the module.
        names = [name for name in state if f".{weight.name}".endswith(f".{name}")]
        if names and state[name := max(names, key=len)].ndim == weight.array.ndim:
            by_name[use] = _Weight(name, state[name], weight.node, weight.index)
    # A weight with a batch norm folded in may keep its name, and is then not what the name says.
    if not any(name.endswith("running_var") for name in state):
        yield by_name

    graph, signature = inquiry.graph, inquiry.subject.call
    dynamo = any("pkg.torch" in key for node in graph.model.graph for key in node.metadata_props)
    kind, folding = ("dynamo", "optimize") if dynamo else ("legacy", "do_constant_folding")
    for fold in (True, False):
        exporter = Exporter(
            reference, signature.space, graph.opset or 0, kind, options={folding: fold}
        )
        ours = {}
        with contextlib.suppress(StageError, SetupError):
            twin, _ = exporter(signature.arrays(signature.example), inquiry.job.scratch())
            ours = {use: w for use, w in _weights(twin.model).items() if use in theirs}
        yield by_name | ours


def _passes_with(inquiry: Inquiry, weights: Mapping[Use, _Weight]) -> bool:
    model = inquiry.graph.editable()
    for number, (use, old) in enumerate(_weights(model).items()):
        if use in weights:
            tensor = ir.tensor(weights[use].array.astype(old.array.dtype))
            value = ir.val(f"from_the_module_{number}", const_value=tensor)
            model.graph.register_initializer(value)
            old.node.replace_input_with(old.index, value)
    for node in model.graph:  # A layer may have another width now.
        for output in node.outputs:
            output.shape = None
    return inquiry.judge(inquiry.job.plain.session(Graph.save(model, inquiry.job.scratch()))).ok


def _close(first: Array, second: Array) -> bool:
    if first.shape != second.shape:
        return False
    rounding = max(np.finfo(first.dtype).eps, np.finfo(second.dtype).eps)
    limit = _ROUNDINGS * float(rounding) * float(np.abs(second).max(initial=0))
    return bool(np.allclose(first, second, rtol=0, atol=limit, equal_nan=True))


def _is_among(array: Array, weights: Mapping[Use, _Weight]) -> bool:
    """Whether one of the weights has the same values, in any order."""
    alike = (w.array for w in weights.values() if w.array.size == array.size)
    likely = (other for other in alike if not array.size or _close(other.max(), array.max()))
    return any(_close(np.sort(other, None), np.sort(array, None)) for other in likely)


def _name(
    inquiry: Inquiry,
    model: torch.nn.Module,
    state: Mapping[str, Array],
    theirs: Mapping[Use, _Weight],
    weight: _Weight,
) -> str | None:
    """What the module calls a weight of its own export. None if it is no part of a checkpoint."""
    if weight.name in state and _close(state[weight.name], weight.array):
        return weight.name
    # It may be transposed, or joined with others as an RNN's weights are.
    parts = (name for name, array in state.items() if _is_part(array, weight.array))
    for name in parts:
        if not any(_is_part(state[name], other.array) for other in theirs.values()):
            return name
    if folded := _folded_norm(model, state, weight):
        return folded
    module = sources.module_of(inquiry, weight.node)
    # Any other tensor is computed, as by a weight norm, from those of the module that uses it.
    own = [name for name in state if _owner(name) == module]
    return f"what the export computes from {', '.join(own[:4])}" if own else None


def _owner(name: str) -> str:
    """The module that a key of the state dict belongs to."""
    module, parametrized, _ = name.partition("parametrizations.")
    return module.rstrip(".") if parametrized else name.rpartition(".")[0]


def _is_part(part: Array, whole: Array) -> bool:
    if part.size < 2 or whole.size % part.size or part.min() == part.max():
        return False
    extremes = (part.min(), part.max())
    return all((whole == x).any() for x in extremes) and bool(np.isin(part, whole).all())


def _folded_norm(model: torch.nn.Module, state: Mapping[str, Array], weight: _Weight) -> str | None:
    """Names the layer and the batch norm whose product is the weight of this weight's node."""
    operand = weight.node.inputs[1] if len(weight.node.inputs) > 1 else None
    if operand is None or operand.const_value is None or weight.index not in _NORM_TENSORS:
        return None
    folded = operand.const_value.numpy()
    layers = [name for name, array in state.items() if array.shape == folded.shape]
    for norm, module in model.named_modules():
        variance = state.get(f"{norm}.running_var")
        if variance is None or variance.shape != folded.shape[:1]:
            continue
        scale = state.get(f"{norm}.weight", 1) / np.sqrt(variance + getattr(module, "eps", 0))
        for layer in layers:
            if _close((state[layer].T * scale).T, folded):
                own = layer if weight.index == 1 else f"the bias beside {layer}"
                first, second = _NORM_TENSORS[weight.index]
                return f"{own} with {norm}.{first} and {norm}.{second} folded in"
    return None
