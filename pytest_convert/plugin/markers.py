"""The markers, and the cells that they and the command line make of a test."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import pytest

from pytest_convert import parsing, zoo
from pytest_convert.errors import UsageError, require_known
from pytest_convert.known import DEVICES, KnownFailure
from pytest_convert.plugin import MARKERS, options
from pytest_convert.plugin.run import RUN, Run


def known_failures(node: pytest.Item) -> list[KnownFailure]:
    try:
        return [KnownFailure(*m.args, **m.kwargs) for m in node.iter_markers("convert_xfail")]
    except TypeError:
        raise UsageError(f"write the marker as {MARKERS[-1].partition(':')[0]}") from None


def parametrize(metafunc: pytest.Metafunc) -> None:
    # One `pytest.param` may carry markers of its own, so each is parametrized by itself.
    calls = []
    try:
        for alone in [[call] for call in metafunc._calls] or [[]]:
            metafunc._calls = alone
            own = [mark for call in alone for mark in call.marks]
            marks = reversed([*own, *metafunc.definition.iter_markers()])
            _parametrize(metafunc, {mark.name: mark for mark in marks})
            calls += metafunc._calls
    except UsageError as error:
        raise pytest.fail.Exception(f"{metafunc.definition.nodeid}: {error}", False) from None
    metafunc._calls = calls


def _parametrize(metafunc: pytest.Metafunc, marks: Mapping[str, pytest.Mark]) -> None:
    run, fixtures = metafunc.config.stash[RUN], metafunc.fixturenames
    if "zoo_model" in fixtures:
        models = _zoo_models(run, marks.get("convert_zoo"))
        metafunc.parametrize("zoo_model", models, indirect=True, ids=lambda model: model.name)
    if "convert_exporter" in fixtures and run.exporters != ("legacy",):
        metafunc.parametrize("convert_exporter", run.exporters, indirect=True)
    if "convert_opset" in fixtures:
        opsets = _opsets(run, marks.get("convert_opsets"))
        metafunc.parametrize("convert_opset", opsets, indirect=True, ids="opset{}".format)
    if "convert_device" in fixtures:
        devices = _devices(run, marks.get("convert_devices"))
        metafunc.parametrize("convert_device", devices, indirect=True)


def _given(marker: pytest.Mark | None, *keywords: str) -> list[Any]:
    if marker is None:
        return []
    require_known(f"argument of {marker.name}", marker.kwargs, keywords)
    groups = (arg if isinstance(arg, (list, tuple, range)) else [arg] for arg in marker.args)
    return list(dict.fromkeys(item for group in groups for item in group))


def _zoo_models(run: Run, marker: pytest.Mark | None) -> list[zoo.ZooModel]:
    names, models = _given(marker), run.zoo
    if not set(names) <= set(models):
        models = {**zoo.discover(["models_zoo"]), **models}
    require_known("zoo model", names, models)
    if not models:
        raise UsageError("the packages in the `convert_zoo` ini key hold no ZooModel")
    return [models[name] for name in names or models]


def _opsets(run: Run, marker: pytest.Mark | None) -> list[Any]:
    listed = [parsing.require_opset(opset) for opset in _given(marker, "min", "max")]
    bounds = marker.kwargs if marker else {}
    low = parsing.require_opset(bounds.get("min", parsing.OPSETS[0]))
    high = parsing.require_opset(bounds.get("max", parsing.OPSETS[-1]))
    allowed = [opset for opset in listed or parsing.OPSETS if low <= opset <= high]
    if not allowed:
        raise UsageError("convert_opsets allows no opset: widen `min` and `max`")
    selected = run.opsets or listed or [options.DEFAULT_OPSET]
    return _overlap("opsets", selected, allowed, "--opsets")


def _devices(run: Run, marker: pytest.Mark | None) -> list[Any]:
    listed = _given(marker)
    require_known("device", listed, DEVICES)
    return _overlap("devices", run.devices, listed or DEVICES, "--device")


def _overlap(kind: str, selected: Sequence[Any], allowed: Sequence[Any], option: str) -> list[Any]:
    reason = f"this test is for {kind} {', '.join(map(str, allowed))}: select one with {option}"
    skipped = pytest.param(selected[0], marks=pytest.mark.skip(reason=reason))
    return [value for value in selected if value in allowed] or [skipped]
