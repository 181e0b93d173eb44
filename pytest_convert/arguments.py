"""The arguments of the two fixtures, as given. docs/reference.md says what each means."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from pytest_convert.errors import UsageError, require_known
from pytest_convert.results import Sizes

if TYPE_CHECKING:
    from pytest_convert.compare.explicit import Stated

A = TypeVar("A", bound="Arguments")


@dataclass(frozen=True)
class Arguments:
    inputs: Mapping[str, Any] = field(default_factory=dict)
    dims: Mapping[str, Any] = field(default_factory=dict)
    example: Sizes | None = None
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    assume: Callable[[Sizes], bool] | None = None
    samples: Sequence[Mapping[str, Any]] = ()
    examples: int | None = None
    targets: str | Sequence[str] | None = None
    repairs: str | Sequence[str] | None = None
    atol: Stated = None
    rtol: Stated = None
    settings: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    simplify: bool = False
    name: str | None = None

    @classmethod
    def of(cls: type[A], given: Mapping[str, Any]) -> A:
        known = {f.name: f for f in fields(cls)}
        require_known("argument", given, known)
        given = {name: value for name, value in given.items() if value is not None}
        for name, value in given.items():
            if known[name].default_factory is dict and not isinstance(value, Mapping):
                raise UsageError(f"`{name}` must be a dict, not a {type(value).__name__}")
        examples = given.get("examples", 0)
        if not isinstance(examples, int) or examples < 0:
            raise UsageError(f"`examples` must be a whole number, 0 or more, not {examples!r}")
        return cls(**given)


@dataclass(frozen=True)
class ModuleArguments(Arguments):
    args: Any = None
    input_names: Sequence[str] = ()
    output_names: Sequence[str] = ()
    dynamic_axes: Mapping[str, Any] = field(default_factory=dict)
    export: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class FileArguments(Arguments):
    reference: Any = None
    artifacts: Mapping[str, str | Path] = field(default_factory=dict)
