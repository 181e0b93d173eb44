"""Which provider ran each node, read from ONNX Runtime's profile.

Unlike its record of how the graph was assigned, the profile is in every supported version, holds
each tensor's size, and leaves out the branches that did not run. But a provider that compiles,
as TensorRT does, shows in it as subgraphs with generated names, and only that record has their ops.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pytest_convert.backends.op_record import OpRecord, Role, is_small

_SUFFIX = "_kernel_time"
_BOOKKEEPING = {
    *("MemcpyFromHost", "MemcpyToHost", "Shape", "Size", "Constant", "ConstantOfShape"),
    *("Identity", "Dropout", "If", "Loop", "Scan"),
}
_MOVES = {
    *("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand", "Tile", "Cast"),
    *("Concat", "Split", "Slice"),
}


def request(options: Any, folder: str) -> None:
    """Set a session's options so that `records` can read it."""
    options.enable_profiling = True
    options.profile_file_prefix = str(Path(folder, "profile"))
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")


def records(session: Any, wanted: str) -> list[OpRecord]:
    """The ops that a session has run, and whether the provider `wanted` ran each."""
    events = json.loads(Path(session.end_profiling()).read_bytes())
    kernels = [e for e in events if e["cat"] == "Node" and e["name"].endswith(_SUFFIX)]
    found = [_record(event, wanted) for event in kernels if not _is_compiled(event)]
    seen = {record.node for record in found if record.node}
    compiled = [event for event in kernels if _is_compiled(event)]
    for provider in dict.fromkeys(event["args"]["provider"] for event in compiled):
        subgraphs = [event for event in compiled if event["args"]["provider"] == provider]
        small = all(_is_small(event) for event in subgraphs)
        inside = [
            OpRecord(op, provider == wanted, _role(op), small=small or None, node=node)
            for node, op in _assigned(session, provider)
            if node not in seen
        ]
        found += inside or [_opaque(event, wanted) for event in subgraphs]
    return found


def _is_compiled(event: Any) -> bool:
    """Such a node is named after its provider and its generated op."""
    told = event["args"]
    return bool(event["name"].startswith(f"{told['provider']}_{told['op_name']}_"))


def _assigned(session: Any, provider: str) -> Iterator[tuple[str, str]]:
    """The name and op of each node that a provider took. Versions before 1.24 do not tell."""
    for subgraph in getattr(session, "get_provider_graph_assignment_info", list)():
        if subgraph.ep_name == provider:
            yield from ((node.name, node.op_type) for node in subgraph.get_nodes())


def _record(event: Any, wanted: str) -> OpRecord:
    told = event["args"]
    return OpRecord(
        told["op_name"],
        on_gpu=told["provider"] == wanted,
        role=_role(told["op_name"]),
        small=_is_small(event),
        on_sizes=_could_be_sizes(_tensors(event, "input", "output")),
        node=event["name"].removesuffix(_SUFFIX),
    )


def _opaque(event: Any, wanted: str) -> OpRecord:
    """A subgraph of unknown ops. It may read a large tensor only for its shape."""
    return OpRecord(
        "compiled subgraph",
        on_gpu=event["args"]["provider"] == wanted,
        small=_is_small(event),
        on_sizes=_could_be_sizes(_tensors(event, "output")),
    )


def _tensors(event: Any, *sides: str) -> list[tuple[str, list[int]]]:
    """The dtype and shape of each tensor on those sides of a node."""
    tensors = [tensor for side in sides for tensor in event["args"][f"{side}_type_shape"]]
    return [typed for tensor in tensors for typed in tensor.items()]


def _is_small(event: Any) -> bool:
    return all(is_small(shape) for _, shape in _tensors(event, "input", "output"))


def _could_be_sizes(tensors: list[tuple[str, list[int]]]) -> bool:
    return all(is_small(shape) and dtype in ("int32", "int64", "bool") for dtype, shape in tensors)


def _role(op: str) -> Role:
    if op in _BOOKKEEPING:
        return "bookkeeping"
    return "move" if op in _MOVES else "compute"
