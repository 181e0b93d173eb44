"""The repairs, in the order in which they are applied."""

from __future__ import annotations

from collections.abc import Iterable

from pytest_convert.errors import require_known
from pytest_convert.repairs import depth_to_space, names, onnx_api, recurrent, scatter

REPAIRS = {
    repair.name: repair
    for repair in (
        onnx_api.ONNX_API,
        depth_to_space.DEPTH_TO_SPACE,
        recurrent.GRU,
        recurrent.LSTM_LENGTHS,
        scatter.SCATTER_ELEMENTS,
        names.SAFE_NAMES,
    )
}
DEFAULT = (onnx_api.ONNX_API.name,)
"""On unless `repairs="none"`, because they change no graph."""


def select(asked: str | Iterable[str] | None) -> tuple[str, ...]:
    """The repairs that a `repairs` argument allows."""
    wanted = [name.strip() for name in asked.split(",")] if isinstance(asked, str) else asked or []
    wanted = list(wanted)
    if wanted == ["none"]:
        return ()
    if wanted == ["auto"]:
        return tuple(REPAIRS)
    require_known("repair", wanted, [*REPAIRS, *(["auto", "none"] if len(wanted) == 1 else [])])
    return tuple(name for name in REPAIRS if name in wanted or name in DEFAULT)
