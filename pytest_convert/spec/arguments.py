"""The arguments of the fixtures, as given. docs/reference.md says what each means."""

from __future__ import annotations

import os
import reprlib
from collections.abc import Callable, Iterator, KeysView, Mapping, Sequence, Set, ValuesView
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, TypeVar

from pytest_convert.core.errors import UsageError, one_line, require_known
from pytest_convert.core.plain import is_whole, plain
from pytest_convert.core.results import Sizes
from pytest_convert.spec.criteria import Criterion, is_criterion

Stated = float | Mapping[str, float] | None
"""An `atol` or `rtol` as the user gives it: one number, or a number for each output."""
Compare = Criterion | Mapping[str, Criterion] | None
Transform = Callable[[Path, Path], object]
BY_OUTPUT = ("atol", "rtol", "compare")
"""The arguments that may be a dict by output."""

A = TypeVar("A", bound="Arguments")


@dataclass(frozen=True)
class _Form:
    """What an argument must look like. Its meaning is checked where it is used."""

    words: str
    fits: Callable[[Any], bool]


def _by_name(words: str, fits: Callable[[Any], bool] = lambda value: True) -> _Form:
    return _Form(
        f"a dict from names to {words}",
        lambda given: (
            isinstance(given, Mapping)
            and all(isinstance(name, str) and name and fits(value) for name, value in given.items())
        ),
    )


def _are_names(value: Any, kinds: tuple[type, ...] = (list, tuple)) -> bool:
    names: Any = value
    return isinstance(value, kinds) and all(isinstance(name, str) and name for name in names)


def _is_count(value: Any) -> bool:
    return is_whole(value) and value >= 0


def _are_axes(value: Any) -> bool:
    if isinstance(value, Mapping):
        return all(map(is_whole, value)) and _are_names(list(value.values()))
    return isinstance(value, (list, tuple, range)) and all(map(is_whole, value))


def _is_tolerance(value: Any) -> bool:
    numbers = value.values() if isinstance(value, Mapping) else [value]
    return all(isinstance(number, float) or is_whole(number) for number in numbers)


def _are_criteria(value: Any) -> bool:
    return all(map(is_criterion, value.values() if isinstance(value, Mapping) else [value]))


_FLAG = _Form("True or False", lambda value: isinstance(value, int))
_CHOICE = _Form(
    "a name or a list of names", lambda v: isinstance(v, str) or _are_names(v, (list, tuple, Set))
)
_TOLERANCE = _Form("a finite number, 0 or more, or a dict of them by output", _is_tolerance)
_FORMS = {
    "inputs": _by_name("shapes or Inputs"),
    "dims": _by_name("ranges"),
    "example": _by_name("whole numbers", _is_count),
    "kwargs": _by_name("values"),
    "assume": _Form("a function of the sizes", callable),
    "samples": _Form(
        "a list of dicts, each from input name to array or tensor",
        lambda v: isinstance(v, Sequence) and all(map(_by_name("arrays").fits, v)),
    ),
    "examples": _Form("a whole number, 0 or more", _is_count),
    "targets": _CHOICE,
    "repairs": _CHOICE,
    "atol": _TOLERANCE,
    "rtol": _TOLERANCE,
    "settings": _by_name("dicts of settings", lambda value: isinstance(value, Mapping)),
    "simplify": _FLAG,
    "transform": _Form("a function of two paths, the source and the destination", callable),
    "compare": _Form(
        "a criterion such as Cosine(0.99), a function of two arrays, or a dict of them by output",
        _are_criteria,
    ),
    "carry": _by_name("the names of outputs", lambda v: isinstance(v, str) or is_whole(v)),
    "steps": _Form("a whole number, 1 or more", lambda value: is_whole(value) and value > 0),
    "fix_random": _FLAG,
    "opset_version": _Form("a whole number", is_whole),
    "dynamo": _FLAG,
    "argv": _Form("a list of words", lambda value: isinstance(value, (list, tuple))),
    "files": _CHOICE,
    "input_names": _Form("a list of names", _are_names),
    "output_names": _Form("a list of names", _are_names),
    "dynamic_axes": _by_name(
        'axes, such as {0: "batch"} or [0]', lambda v: v is None or _are_axes(v)
    ),
    "export": _by_name("values"),
    "artifacts": _by_name("paths", lambda value: isinstance(value, (str, os.PathLike))),
}
_PLAIN = {
    *("dims", "example", "examples", "targets", "repairs", "atol", "rtol", "settings"),
    *("simplify", "input_names", "output_names", "dynamic_axes"),
    *("carry", "steps", "fix_random", "opset_version", "dynamo"),
}
"""The arguments that hold only numbers and names. The rest may hold tensors."""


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
    transform: Transform | None = None
    compare: Compare = None
    carry: Mapping[str, str] = field(default_factory=dict)
    steps: int | None = None
    fix_random: bool = False
    name: str | None = None

    @classmethod
    def of(cls: type[A], given: Mapping[str, Any]) -> A:
        require_known("argument", given, [f.name for f in fields(cls)])
        checked = {}
        for name, value in given.items():
            if value is None:
                continue
            if isinstance(value, (Iterator, KeysView, ValuesView)) and name != "args":
                value = list(value)
            checked[name] = value = plain(value) if name in _PLAIN else value
            if name in _FORMS and not _FORMS[name].fits(value):
                shown = one_line(reprlib.repr(value))
                raise UsageError(f"`{name}` must be {_FORMS[name].words}, not {shown}")
        return cls(**checked)


@dataclass(frozen=True)
class ModuleArguments(Arguments):
    args: Any = None
    input_names: Sequence[str] = ()
    output_names: Sequence[str] = ()
    dynamic_axes: Mapping[str, Any] = field(default_factory=dict)
    dynamic_shapes: Any = None
    opset_version: int | None = None
    dynamo: bool | None = None
    export: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class FileArguments(Arguments):
    reference: Any = None
    artifacts: Mapping[str, str | Path] = field(default_factory=dict)


@dataclass(frozen=True)
class ScriptArguments(Arguments):
    argv: Sequence[object] = ()
    files: str | Sequence[str] | None = None
