"""Where the ops of a pass on an accelerator ran. Its runtime may leave any of them to the CPU.

The artifact is loaded again under its runtime's watch, so that watching cannot change a verdict.
Its ops are ranked by how much they matter: computing ranks above moving values about, and within
each, large tensors rank above small ones. Some op of the highest rank must have run there.
Shape arithmetic ranks lowest, so it neither earns a pass nor counts as a fallback.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Mapping

from pytest_convert.backends.host import Accelerator
from pytest_convert.backends.op_record import OpRecord
from pytest_convert.backends.session import Session
from pytest_convert.core.arrays import Arrays
from pytest_convert.core.errors import StageError, UsageError
from pytest_convert.core.results import Placement
from pytest_convert.graph import Graph, surgery

_PASS_THROUGH = ("Identity", "Dropout")


def prove(
    passed: Session, wanted: Accelerator, inputs: Iterable[Arrays], graph: Graph | None
) -> Placement | None:
    """None for a runtime that cannot tell. Raises a usage error, which no marker absorbs."""
    title, records = passed.target.title, _watch(passed, wanted, inputs)
    if records is None:
        return None
    on_data = _nodes_on_data(graph) if graph else {}
    working = [record for record in records if record.role != "bookkeeping"]
    sizing = {record for record in working if _is_shape_arithmetic(record, on_data)}
    on_cpu = {record for record in working if not record.on_gpu}
    placement = Placement(
        on_gpu=_types(record for record in working if record.on_gpu and record not in sizing),
        fell_back=_types(on_cpu - sizing),
        shape_arithmetic=_types(on_cpu & sizing),
        accelerator=wanted.title,
        fallback=wanted.fallback,
    )
    if graph is not None and not _has_work(graph):
        return placement
    if not records:
        raise UsageError(f"{title} reported no op, so nothing shows that it used {wanted.title}")

    def rank(record: OpRecord) -> tuple[bool, bool, bool]:
        return record not in sizing, record.role == "compute", not record.small

    highest = max(map(rank, working), default=None)
    main = [record for record in working if rank(record) == highest]
    if main and not any(record.on_gpu for record in main):
        raise UsageError(
            f"{title} did no real work on {wanted.title}: it ran {', '.join(_types(main))} on "
            f"{wanted.fallback}. Its outputs are right, but they say nothing about {wanted.name}. "
            f"{wanted.advice}, or use an opset, dtype or op that it has {wanted.name} kernels for"
        )
    return placement


def _watch(passed: Session, wanted: Accelerator, inputs: Iterable[Arrays]) -> list[OpRecord] | None:
    target, records = passed.target, []
    launcher = target.launcher(passed.device, target.watching)
    with contextlib.closing(
        Session(target, passed.artifact, passed.device, passed.settings, launcher)
    ) as session:
        for arrays in inputs:
            try:
                told = session.watch(arrays)
            except StageError as error:
                raise UsageError(
                    f"{target.title} cannot show that it used {wanted.title}: {error.cause}. "
                    f"{wanted.advice}"
                ) from None
            if told is None:
                return None
            records += told
    return records


def _nodes_on_data(graph: Graph) -> dict[str, bool]:
    """For each named node, whether it depends on the inputs' values and not just their shapes."""
    data = surgery.varying(graph.model, through_shapes=False)
    return {
        node.name: any(value.name in data for value in node.outputs)
        for node in graph.model.graph
        if node.name
    }


def _has_work(graph: Graph) -> bool:
    """A graph that hands back its inputs, constants or sizes has nothing to do on any device."""
    data = surgery.varying(graph.model, through_shapes=False)
    needed = surgery.ancestors(graph.model.graph.outputs)
    return any(
        node.op_type not in _PASS_THROUGH and any(value.name in data for value in node.outputs)
        for node in needed
    )


def _is_shape_arithmetic(record: OpRecord, on_data: Mapping[str, bool]) -> bool:
    if record.node is not None and record.node in on_data:
        return record.small is not False and not on_data[record.node]
    return record.on_sizes


def _types(records: Iterable[OpRecord]) -> tuple[str, ...]:
    return tuple(sorted({record.op for record in records}))
