"""One test's calls of a fixture: from its arguments to a result, or a failure."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import pytest

from pytest_convert.core.errors import ConversionFailure, SetupError, UsageError
from pytest_convert.core.known import KnownFailure
from pytest_convert.core.results import Result, Status
from pytest_convert.engine.job import Cell, Job
from pytest_convert.engine.message import summary
from pytest_convert.engine.roundtrip import check
from pytest_convert.engine.subject import Subject, from_file, from_module
from pytest_convert.plugin import fixtures
from pytest_convert.plugin.cells import Place
from pytest_convert.plugin.ledger import LEDGER, Ledger, unjudged
from pytest_convert.plugin.markers import known_failures
from pytest_convert.plugin.run import RUN
from pytest_convert.spec.arguments import Arguments, FileArguments, ModuleArguments
from pytest_convert.spec.zoo import ZooModel

A = TypeVar("A", bound=Arguments)
_NAMES = pytest.StashKey[list[str | None]]()
"""Those of a test's calls so far, of either fixture."""
_REPLAYED = (
    "targets",
    "exporter",
    "repairs",
    "paddle-python",
    "lite-python",
    "examples",
    "timeout",
)


class Caller:
    def __init__(self, item: pytest.Item, places: Sequence[Place]) -> None:
        self._item, self._places = item, places
        self._names = item.stash.setdefault(_NAMES, [])
        self._run, self._ledger = item.config.stash[RUN], item.stash.setdefault(LEDGER, Ledger())
        self._folder = tempfile.mkdtemp(prefix="pytest-convert-")

    def close(self) -> None:
        self._names.clear()
        shutil.rmtree(self._folder, ignore_errors=True)

    def roundtrip(self, model: Any, given: Mapping[str, Any]) -> Result:
        __tracebackhide__ = True
        known: list[KnownFailure] = []
        if isinstance(model, ZooModel):
            known, given, model = [*model.known_failures], {**model.arguments, **given}, model.model
        return self._call(from_module, model, ModuleArguments, given, known)

    def onnx(self, path: object, given: Mapping[str, Any]) -> Result:
        __tracebackhide__ = True
        return self._call(from_file, path, FileArguments, given, [])

    def _call(
        self,
        make: Callable[[Job, Any, A], AbstractContextManager[Subject]],
        source: Any,
        kind: type[A],
        given: Mapping[str, Any],
        known: list[KnownFailure],
    ) -> Result:
        __tracebackhide__ = True
        called, results = self._name(given.get("name")), []
        for place in self._places:
            name = " ".join(filter(None, [called, place.label])) or called
            try:
                results.append(self._check(make, source, kind.of(given), name, known, place))
            except UsageError as error:
                if isinstance(error, SetupError):
                    stop = "stopping: every other cell would fail the same way"
                    self._item.session.shouldfail = stop
                self._ledger.results.append(self._unjudged(Status.FAILED, str(error), name, place))
                raise error.with_traceback(None) from None
            self._ledger.results.append(results[-1])
        if failed := [result for result in results if not result.ok]:
            raise ConversionFailure("\n\n".join(map(summary, failed)), failed[0])
        return results[0]

    def _unjudged(self, status: Status, message: str, name: str | None, place: Place) -> Result:
        result = unjudged(self._item, status, message, name)
        return replace(result, opset=place.opset, device=place.device)

    def _check(
        self,
        make: Callable[[Job, Any, A], AbstractContextManager[Subject]],
        source: Any,
        arguments: A,
        name: str | None,
        known: list[KnownFailure],
        place: Place,
    ) -> Result:
        item, run = self._item, self._run
        run.require_own_options()
        with run.heartbeat.watching(item.nodeid) as progress:
            cell = Cell(
                id=item.nodeid,
                name=name,
                opset=place.opset,
                device=place.device,
                folder=Path(tempfile.mkdtemp(dir=self._folder)),
                exporter=place.exporter,
                known=[*known, *known_failures(item)],
                command=self._command(place),
                progress=progress,
                family=self._family(place),
            )
            job = Job(run.toolchain, cell, arguments)
            if not job.targets:
                reason = f"this call is for {arguments.targets}: select it with --convert-targets"
                return self._unjudged(Status.SKIPPED, reason, name, place)
            for target in job.targets:
                target.require_installed()
            with make(job, source, arguments) as subject:
                self._ledger.dims.update(subject.oracle.signature.space.dims)
                if subject.exporter and subject.exporter.kind != place.exporter:
                    text = "this torch has no legacy exporter, so the dynamo exporter was used"
                    item.warn(pytest.PytestWarning(text))
                return check(job, subject)

    def _name(self, given: object) -> str | None:
        """Later calls with no name of their own are numbered, so that no cell hides another."""
        name = None if given is None else str(given)
        if name in self._names:
            name = f"{name or 'call'} {len(self._names) + 1}"
        self._names.append(name)
        return name

    def _family(self, place: Place) -> str | None:
        """None where the test or one of its fixtures can see the opset, and may build by it."""
        info = self._item._fixtureinfo  # type: ignore[attr-defined]
        theirs = [
            d
            for ds in info.name2fixturedefs.values()
            for d in ds
            if d.func.__module__ != fixtures.__name__
        ]
        asked = {*info.argnames, *(name for fixture in theirs for name in fixture.argnames)}
        if place.opset is None or not asked.isdisjoint(["convert_opset", "request"]):
            return None
        return self._item.nodeid.replace(f"opset{place.opset}-", "")

    def _command(self, place: Place) -> list[str]:
        config = self._item.config
        path, here = self._item.path, config.invocation_params.dir
        shown = path.relative_to(here) if path.is_relative_to(here) else path
        words = ["pytest", f"{shown}::{self._item.nodeid.partition('::')[2]}"]
        if place.opset is not None:
            words.append(f"--convert-opsets={place.opset}")
        if self._run.requested:
            words.append(f"--convert-device={place.device}")
        for name in _REPLAYED:
            if (value := config.getoption(f"--convert-{name}")) is not None:
                words.append(f"--convert-{name}={value}")
        return words
