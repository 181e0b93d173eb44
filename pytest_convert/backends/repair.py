"""A backend's known faults, each with what gets a model past it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pytest_convert.backends.artifact import Settings
from pytest_convert.core.errors import require_known

if TYPE_CHECKING:
    import onnx_ir as ir

Asked = str | Iterable[str] | None
"""A `repairs` argument: names, or "auto" or "none"."""


@dataclass(frozen=True)
class Repair:
    """A named, small change that gets a model past a known fault of the toolchain."""

    name: str
    fault: str
    applies: Callable[[ir.Model], bool]
    rewrite: Callable[[ir.Model], None] | None = None
    """Changes the ONNX graph in place, keeping its outputs and the order of its inputs."""
    settings: Settings | None = None
    """Settings of the runtime, which the user must deploy with."""
    certain: bool = False
    """Whether a model that it applies to always fails without it."""
    default: bool = False
    """Whether it is on unless `repairs="none"`. Only one that changes no graph may be."""
    cost: str | None = None
    converter: str | None = None
    """Another converter that the graph then goes through. A repair of that name must exist."""
    shows_at: Callable[[ir.Node], bool] | None = None
    """Whether a failure at a node may be this fault."""

    @property
    def kind(self) -> str:
        if self.converter:
            return "converter"
        if self.rewrite:
            return "rewrite"
        if self.settings:
            return "setting"
        return "shim"


def require_known_repairs(asked: Asked, known: Collection[str]) -> None:
    names = _names(asked)
    if len(names) == 1:
        known = [*known, "auto", "none"]
    require_known("repair", names, known)


def select(asked: Asked, catalogue: Mapping[str, Repair]) -> tuple[str, ...]:
    """Those of one target's repairs that are allowed, in the order in which they are applied."""
    names = _names(asked)
    if names == ["none"]:
        return ()
    if is_auto(asked):
        return tuple(catalogue)
    return tuple(name for name, repair in catalogue.items() if name in names or repair.default)


def is_auto(asked: Asked) -> bool:
    return _names(asked) == ["auto"]


def converter_of(applied: Iterable[str], catalogue: Mapping[str, Repair]) -> str | None:
    """The converter that these repairs put in the place of the usual one, if they do."""
    converters = (catalogue[name].converter for name in applied if name in catalogue)
    return next(filter(None, converters), None)


def _names(asked: Asked) -> list[str]:
    if isinstance(asked, str):
        return [name.strip() for name in asked.split(",")]
    return list(asked or ())
