"""One conversion, as a worker is asked for it."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx_ir as ir
import paddle

from pytest_convert.backends.paddle.direct import dtypes, program, recording, sizes, walk
from pytest_convert.backends.paddle.direct import tensors as t
from pytest_convert.backends.paddle.direct.refusal import Invalid, RanksDiffer, Refused, Unsupported
from pytest_convert.backends.paddle.direct.sequences import Value
from pytest_convert.backends.paddle.direct.tensors import Tensor
from pytest_convert.backends.paddle.errors import explain
from pytest_convert.core.arrays import Array
from pytest_convert.graph import Graph
from pytest_convert.workers.calls import Reply


def convert(
    _: list[Array],
    path: str,
    folder: str,
    names: list[str],
    may_be_empty: dict[str, list[int]],
    to_train: bool = False,
) -> Reply:
    """Write the model with these names for its inputs, or answer with what is refused.

    `may_be_empty` has the axes of each input whose size can be 0.
    """
    graph = Graph(Path(path))
    try:
        with program.building(to_train) as built:
            arguments = [_argument(value, may_be_empty) for value in graph.inputs]
            outputs = _outputs(graph, [_carried(x) for x in arguments])
            built.block.results = [_passed_out(y) for y in outputs]
        types = [dtypes.stored(x.dtype) for x in arguments]
        recording.save(built.block, list(zip(names, types, strict=True)), Path(folder), to_train)
    except Refused as error:
        return _refusal(*error.reasons.items() or [(None, "the graph does not define an output")])
    except Invalid as error:
        return _refusal((error.node, str(error)))
    except Unsupported as error:
        return _refusal((None, str(error)))
    except recording.CallFailed as error:
        cause = explain(type(error.__cause__).__name__, str(error.__cause__))
        return _refusal((error.node, f"Paddle raised {cause}"))
    return {
        "refused": [],
        "inputs": [_types(x) for x in arguments],
        "outputs": [_types(y) for y in outputs],
    }, []


def _refusal(*reasons: tuple[ir.Node | None, str]) -> Reply:
    refused = [
        {
            "op": node and node.op_type,
            "name": node and node.name,
            "output": node and node.outputs[0].name,
            "reason": reason,
        }
        for node, reason in reasons
    ]
    return {"refused": refused}, []


def _types(x: Tensor) -> tuple[str, str]:
    """The type in the graph, and in Paddle's model."""
    return x.dtype.numpy().name, dtypes.stored(x.dtype)


def _argument(value: ir.Value, may_be_empty: dict[str, list[int]]) -> Tensor:
    """Each dynamic axis gets a symbol of its own, since no runtime enforces that names match."""
    if not isinstance(value.type, ir.TensorType) or value.shape is None:
        raise Unsupported(f"the input {value.name!r} is not a tensor of known rank")
    dims: list[Any] = []
    for axis, size in enumerate(value.shape):
        if isinstance(size, int) and size >= 0:
            dims.append(size)
        elif axis in may_be_empty.get(value.name or "", ()):
            dims.append(sizes.COUNT)
        else:
            dims.append(sizes.SOME)
    arguments = program.current().block.arguments
    arguments.append(program.result(None, dims))
    return Tensor(value.type.dtype, arguments[-1])


def _carried(x: Tensor) -> Tensor:
    carrier = dtypes.carrier(x.dtype)
    if carrier == dtypes.stored(x.dtype):
        return x
    # Its sizes are read from the cast, since Paddle 2 cannot read a narrow tensor's.
    dims = [size if sizes.fixed(size) else sizes.sign_of(size) for size in x.dims]
    return t.emit(x.dtype, dims, paddle.cast, x, carrier)


def _passed_out(y: Tensor) -> program.Operand:
    stored = dtypes.stored(y.dtype)
    if stored == dtypes.carrier(y.dtype):
        return y.operand()
    return program.call([y.dims], paddle.cast, y.operand(), stored)[0]


def _outputs(graph: Graph, inputs: Sequence[Tensor]) -> list[Tensor]:
    def run(finish: Any) -> list[Tensor]:
        scope = walk.Scope(walk.Model(graph.model.functions), graph.opset or 0)
        return _tensors(scope.run(graph.model.graph, inputs, finish))

    try:
        return run(list)
    except RanksDiffer:
        return run(_as_vectors)


def _tensors(values: Sequence[Value]) -> list[Tensor]:
    tensors = [value for value in values if isinstance(value, Tensor)]
    if len(tensors) < len(values):
        raise Unsupported("an output is not a tensor, and Paddle Inference gives only those")
    return tensors


def _as_vectors(values: list[Value]) -> list[Value]:
    """Paddle wants its branches to declare one rank. What they give at the end may have any."""
    return [t.emit(y.dtype, [sizes.SOME], paddle.assign, y) for y in _tensors(values)]
