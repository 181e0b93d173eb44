"""The cells of a test that pytest could not parametrize.

That is a method of a `unittest` class, or a test that calls `request.getfixturevalue`. Each call of
a fixture in it runs every cell that the run asked for, one after another.
"""

from __future__ import annotations

import contextlib
import itertools
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pytest

from pytest_convert.core.errors import UsageError
from pytest_convert.plugin import internals, markers, seeding
from pytest_convert.plugin.activation import activate
from pytest_convert.plugin.run import CHECKS, converts

_SELECTED = pytest.StashKey[dict[str, list[Any]]]()


@dataclass(frozen=True)
class Place:
    """Where one cell runs."""

    exporter: str
    opset: int | None
    device: str
    label: str | None
    """What the test's id would have said of the cell, had it been parametrized."""


def value_of(request: pytest.FixtureRequest, fixture: str) -> Any:
    """The value of a fixture that has no parameter. It is the first, if a check will run all."""
    __tracebackhide__ = True
    item, run = request.node, activate(request.config)
    marks = {mark.name: mark for mark in reversed(list(item.iter_markers()))}
    try:
        selection = markers.select(run, fixture, marks)
    except UsageError as error:
        raise error.with_traceback(None) from None
    if selection.skip is not None:
        pytest.skip(selection.skip)
    asker = internals.asking_fixture(request)
    if len(selection.values) > 1 and (asker not in CHECKS or fixture == "zoo_model"):
        raise UsageError(
            f"`{fixture}` has {len(selection.values)} values in this run, and pytest cannot "
            "parametrize a unittest method or `getfixturevalue`. Take it as an argument of a "
            "test function, or select one value"
        )
    item.stash.setdefault(_SELECTED, {})[fixture] = selection.values
    return selection.values[0]


def places(item: pytest.Item, values: Mapping[str, Any]) -> Iterator[Place]:
    """`values` are those of the fixtures that a check depends on."""
    selected = {
        name: all_ for name, all_ in item.stash.get(_SELECTED, {}).items() if name in values
    }
    for chosen in itertools.product(*selected.values()):
        unnamed = dict(zip(selected, chosen, strict=True))
        cell = {**values, **unnamed}
        words = []
        if unnamed.get("convert_exporter", "legacy") != "legacy":
            words.append(cell["convert_exporter"])
        if "convert_opset" in unnamed:
            words.append(f"opset{cell['convert_opset']}")
        if "convert_device" in unnamed:
            words.append(cell["convert_device"])
        yield Place(
            cell.get("convert_exporter", "legacy"),
            cell.get("convert_opset"),
            cell["convert_device"],
            "-".join(words) or None,
        )


def enrol(request: pytest.FixtureRequest, fixture: str) -> None:
    """Make a test that asks for a check only as it runs count among those that convert."""
    item = request.node
    activate(request.config)
    if not converts(item):
        item.fixturenames = [*item.fixturenames, fixture]
        if fixture != "convert_onnx" or "torch" in sys.modules:
            stack = contextlib.ExitStack()
            request.addfinalizer(stack.close)
            stack.enter_context(seeding.seeded(item))
