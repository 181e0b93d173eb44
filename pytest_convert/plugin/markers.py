"""The markers, and the cells that they and the command line make of a test."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pytest

from pytest_convert.core import options, parsing
from pytest_convert.core.errors import UsageError, require_known
from pytest_convert.core.known import DEVICES, KnownFailure
from pytest_convert.core.plain import plain
from pytest_convert.plugin import flags, internals
from pytest_convert.plugin.run import RUN, Run
from pytest_convert.spec import zoo

_IDS: Mapping[str, Callable[[Any], str]] = {
    "zoo_model": lambda model: model.name,
    "convert_exporter": str,
    "convert_opset": "opset{}".format,
    "convert_device": str,
}
"""The fixtures that are parametrized, in the order of a test's id."""


@dataclass(frozen=True)
class Selection:
    """The values that a test gets for one fixture."""

    values: list[Any]
    skip: str | None = None
    """Why the one value stands for a skip."""


def known_failures(node: pytest.Item) -> list[KnownFailure]:
    try:
        return [KnownFailure(*m.args, **m.kwargs) for m in node.iter_markers("convert_xfail")]
    except TypeError:
        raise UsageError(f"write the marker as {flags.MARKERS[-1].partition(':')[0]}") from None


def has_opsets(node: pytest.Item) -> bool:
    return node.get_closest_marker("convert_opsets") is not None


def parametrize(metafunc: pytest.Metafunc) -> None:
    # One `pytest.param` may carry markers of its own, so each is parametrized by itself.
    try:
        for own in internals.each_parameter_set(metafunc):
            marks = reversed([*own, *metafunc.definition.iter_markers()])
            _parametrize(metafunc, {mark.name: mark for mark in marks})
    except UsageError as error:
        raise pytest.fail.Exception(f"{metafunc.definition.nodeid}: {error}", False) from None


def _parametrize(metafunc: pytest.Metafunc, marks: Mapping[str, pytest.Mark]) -> None:
    run, fixtures = metafunc.config.stash[RUN], metafunc.fixturenames
    for fixture, ids in _IDS.items():
        is_usual = fixture == "convert_exporter" and run.exporters == ("legacy",)
        if fixture in fixtures and not is_usual:
            selection = select(run, fixture, marks)
            skip = [pytest.mark.skip(reason=selection.skip)] if selection.skip else []
            values = [pytest.param(value, marks=skip) for value in selection.values]
            metafunc.parametrize(fixture, values, indirect=True, ids=ids)


def select(run: Run, fixture: str, marks: Mapping[str, pytest.Mark]) -> Selection:
    if fixture == "zoo_model":
        return Selection(_zoo_models(run, marks.get("convert_zoo")))
    if fixture == "convert_exporter":
        return Selection(list(run.exporters))
    if fixture == "convert_opset":
        return _opsets(run, marks.get("convert_opsets"))
    return _devices(run, marks.get("convert_devices"))


def _given(marker: pytest.Mark | None, *keywords: str) -> list[Any]:
    if marker is None:
        return []
    require_known(f"argument of {marker.name}", marker.kwargs, keywords)
    groups = (arg if isinstance(arg, (list, tuple, range)) else [arg] for arg in plain(marker.args))
    items = [item for group in groups for item in group]
    for item in items:
        if not isinstance(item, (str, int)):
            raise UsageError(f"{marker.name} cannot take {item!r:.80}")
    return list(dict.fromkeys(items))


def _zoo_models(run: Run, marker: pytest.Mark | None) -> list[zoo.ZooModel]:
    names, models = _given(marker), run.zoo
    if not set(names) <= set(models):
        models = {**zoo.discover(["models_zoo"]), **models}
    require_known("zoo model", names, models)
    if not models:
        raise UsageError("the packages in the `convert_zoo` ini key hold no ZooModel")
    return [models[name] for name in names or models]


def _opsets(run: Run, marker: pytest.Mark | None) -> Selection:
    listed = [parsing.require_opset(opset) for opset in _given(marker, "min", "max")]
    bounds = plain(marker.kwargs) if marker else {}
    low = parsing.require_opset(bounds.get("min", parsing.OPSETS[0]))
    selected = run.opsets or listed or [options.DEFAULT_OPSET]
    high = parsing.require_opset(
        bounds.get("max", max(parsing.OPSETS[-1], low, *listed, *selected))
    )
    allowed = [opset for opset in listed or range(low, high + 1) if low <= opset <= high]
    if not allowed:
        raise UsageError("convert_opsets allows no opset: widen `min` and `max`")
    return _overlap("opsets", selected, allowed, "--opsets")


def _devices(run: Run, marker: pytest.Mark | None) -> Selection:
    listed = _given(marker)
    require_known("device", listed, DEVICES)
    return _overlap("devices", run.devices, listed or DEVICES, "--device")


def _overlap(kind: str, selected: Sequence[Any], allowed: Sequence[Any], option: str) -> Selection:
    reason = f"this test is for {kind} {', '.join(map(str, allowed))}: select one with {option}"
    if values := [value for value in selected if value in allowed]:
        return Selection(values)
    return Selection([selected[0]], reason)
