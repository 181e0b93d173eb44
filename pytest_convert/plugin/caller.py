"""One test's calls of a fixture: from its arguments to a result, or a failure."""

from __future__ import annotations

import inspect
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import pytest

from pytest_convert.core.errors import ConversionFailure, SetupError, UsageError
from pytest_convert.core.known import KnownFailure
from pytest_convert.core.results import Result, Status
from pytest_convert.core.text import joined
from pytest_convert.engine import calls
from pytest_convert.engine.job import Cell, Job
from pytest_convert.plugin import flags, series
from pytest_convert.plugin.cells import Place
from pytest_convert.plugin.ledger import LEDGER, Ledger, unjudged
from pytest_convert.plugin.markers import has_opsets, known_failures
from pytest_convert.plugin.run import RUN
from pytest_convert.reports.failures import summary
from pytest_convert.spec.arguments import Arguments, FileArguments, ModuleArguments, ScriptArguments
from pytest_convert.spec.fixture_types import ConvertExports, ConvertOnnx, ConvertRoundtrip
from pytest_convert.spec.zoo import ZooModel

F = TypeVar("F", bound=Callable[..., object])
_NAMES = pytest.StashKey[list[str | None]]()
"""Those of a test's calls so far, of any fixture."""


def _shown_as(declared: Callable[..., object]) -> Callable[[F], F]:
    """Give a method the signature and the docstring of a fixture's type.

    The method itself takes any keywords, since it must tell those that were left out from those
    that are None, and answers a misspelt one with a usage error.
    """

    def show(method: F) -> F:
        vars(method)["__signature__"] = inspect.signature(declared)
        method.__doc__ = declared.__doc__
        return method

    return show


class Caller:
    def __init__(self, item: pytest.Item, places: Sequence[Place]) -> None:
        self._item, self._places = item, places
        self._names = item.stash.setdefault(_NAMES, [])
        self._run, self._ledger = item.config.stash[RUN], item.stash.setdefault(LEDGER, Ledger())
        self._folder = tempfile.mkdtemp(prefix="pytest-convert-")

    def close(self) -> None:
        self._names.clear()
        shutil.rmtree(self._folder, ignore_errors=True)

    @_shown_as(ConvertRoundtrip.__call__)
    def convert_roundtrip(
        self, model: Any, inputs: Any = None, f: object = None, **given: Any
    ) -> Result:
        __tracebackhide__ = True
        from pytest_convert.export import default_opset, pasted

        def arguments() -> ModuleArguments:
            own = pasted.arguments(inputs, given)
            if isinstance(model, ZooModel):
                own = {**model.arguments, **own}
            # That exporter cannot reach our default opset, so a pasted call keeps torch's.
            if own.get("dynamo") and not (self._run.opsets or has_opsets(self._item)):
                own["opset_version"] = own.get("opset_version") or default_opset()
            return ModuleArguments.of(own)

        if isinstance(model, ZooModel):
            return self._call(model.model, arguments, given, model.known_failures)[-1]
        return self._call(model, arguments, given)[-1]

    @_shown_as(ConvertOnnx.__call__)
    def convert_onnx(self, path: object, **given: Any) -> Result:
        __tracebackhide__ = True
        return self._call(path, lambda: FileArguments.of(given), given)[-1]

    @_shown_as(ConvertExports.__call__)
    def convert_exports(self, function: object, **given: Any) -> list[Result]:
        __tracebackhide__ = True
        return self._call(function, lambda: ScriptArguments.of(given), given)

    def _call(
        self,
        source: object,
        arguments: Callable[[], Arguments],
        given: Mapping[str, Any],
        known: Sequence[KnownFailure] = (),
    ) -> list[Result]:
        """The results at the first place. It raises once every place has run."""
        __tracebackhide__ = True
        called, results = self._name(given.get("name")), list[list[Result]]()
        for place in self._places:
            name = joined(called, place.label) or called
            results.append([])
            try:
                for result in self._check(source, arguments(), name, known, place, called):
                    results[-1].append(result)
                    self._ledger.results.append(result)
            except UsageError as error:
                if isinstance(error, SetupError):
                    stop = "stopping: every other cell would fail the same way"
                    self._item.session.shouldfail = stop
                self._ledger.results.append(self._unjudged(Status.FAILED, str(error), name, place))
                raise error.with_traceback(None) from None
        if failed := [result for each in results for result in each if not result.ok]:
            raise ConversionFailure("\n\n".join(map(summary, failed)), failed[0])
        return results[0]

    def _unjudged(self, status: Status, message: str, name: str | None, place: Place) -> Result:
        result = unjudged(self._item, status, message, name)
        return replace(result, opset=place.opset, device=place.device)

    def _check(
        self,
        source: object,
        arguments: Arguments,
        name: str | None,
        known: Sequence[KnownFailure],
        place: Place,
        called: str | None,
    ) -> Iterator[Result]:
        item, run = self._item, self._run
        run.require_own_options()
        cell = Cell(
            id=item.nodeid,
            name=name,
            opset=place.opset,
            device=place.device,
            folder=Path(tempfile.mkdtemp(dir=self._folder)),
            exporter=place.exporter,
            known=[*known, *known_failures(item)],
            command=self._command(place),
            heartbeat=run.heartbeat(item),
            series=self._series(called),
        )
        job = Job(run.toolchain, cell, arguments)
        if not job.target_names:
            reason = f"this call is for {arguments.targets}: select it with --convert-targets"
            yield self._unjudged(Status.SKIPPED, reason, name, place)
            return
        for result in calls.check(job, source, run.baseline):
            self._ledger.dims.update(result.example)
            yield result
            is_ours = isinstance(arguments, ModuleArguments)
            if is_ours and result.exporter not in (None, job.exporter):
                text = "this torch has no legacy exporter, so the dynamo exporter was used"
                item.warn(pytest.PytestWarning(text))

    def _series(self, called: str | None) -> str | None:
        if len(self._places) > 1 or series.has_others(self._item):
            return joined(series.of(self._item), called)
        return None

    def _name(self, given: object) -> str | None:
        """Later calls with no name of their own are numbered, so that no cell hides another."""
        name = None if given is None else str(given)
        if name in self._names:
            name = f"{name or 'call'} {len(self._names) + 1}"
        self._names.append(name)
        return name

    def _command(self, place: Place) -> list[str]:
        config = self._item.config
        path, here = self._item.path, config.invocation_params.dir
        shown = path.relative_to(here) if path.is_relative_to(here) else path
        words = ["pytest", f"{shown}::{self._item.nodeid.partition('::')[2]}"]
        if place.opset is not None:
            words.append(f"--convert-opsets={place.opset}")
        if self._run.requested:
            words.append(f"--convert-device={place.device}")
        for option in flags.EVERY_OPTION:
            flag = f"--convert-{option.name}"
            if option.replayed and (value := config.getoption(flag)) is not None:
                words.append(f"{flag}={value}")
        return words
