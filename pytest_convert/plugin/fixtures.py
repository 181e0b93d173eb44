"""The fixtures."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import pytest

from pytest_convert.arguments import Arguments, FileArguments, ModuleArguments
from pytest_convert.errors import ConversionFailure, SetupError, UsageError
from pytest_convert.job import Cell, Job
from pytest_convert.known import KnownFailure
from pytest_convert.plugin.ledger import LEDGER, Ledger, parameters, unjudged
from pytest_convert.plugin.markers import known_failures
from pytest_convert.plugin.run import RUN, converts
from pytest_convert.results import Result, Status
from pytest_convert.zoo import ZooModel

if TYPE_CHECKING:
    from pytest_convert.subject import Subject

A = TypeVar("A", bound=Arguments)
_REPLAYED = (
    "targets",
    "exporter",
    "repairs",
    "paddle-python",
    "lite-python",
    "examples",
    "timeout",
)


@pytest.fixture
def convert_opset(request: pytest.FixtureRequest) -> int:
    """The opset that this cell exports at."""
    return int(request.param)


@pytest.fixture
def convert_device(request: pytest.FixtureRequest) -> str:
    """The device that this cell's targets run on: cpu or cuda."""
    return str(request.param)


@pytest.fixture
def convert_exporter(request: pytest.FixtureRequest) -> str:
    """The exporter that this cell asks for: legacy or dynamo."""
    return str(getattr(request, "param", "legacy"))


@pytest.fixture
def zoo_model(request: pytest.FixtureRequest) -> ZooModel:
    """Each model that the convert_zoo marker names; on the GPU in a CUDA cell, if torch can."""
    import torch

    cuda = parameters(request.node).get("convert_device") == "cuda" and torch.cuda.is_available()
    model: ZooModel = request.param
    return replace(model, device=request.config.stash[RUN].torch_gpu if cuda else "cpu")


@pytest.fixture
def convert_roundtrip(
    request: pytest.FixtureRequest, convert_exporter: str, convert_opset: int, convert_device: str
) -> Iterator[Callable[..., Result]]:
    """Export a module, and check each target against it at generated sizes."""
    caller = _Caller(request.node, convert_opset, convert_device, convert_exporter)

    def convert_roundtrip(model: Any, inputs: Any = None, **given: Any) -> Result:
        __tracebackhide__ = True
        from pytest_convert.subject import from_module

        known: list[KnownFailure] = []
        given = given if inputs is None else {"inputs": inputs, **given}
        if isinstance(model, ZooModel):
            known, given, model = [*model.known_failures], {**model.arguments, **given}, model.model
        return caller.call(from_module, model, ModuleArguments, given, known)

    yield convert_roundtrip
    caller.close()


@pytest.fixture
def convert_onnx(
    request: pytest.FixtureRequest, convert_device: str
) -> Iterator[Callable[..., Result]]:
    """Check each target on an existing .onnx file, at generated sizes."""
    caller = _Caller(request.node, None, convert_device)

    def convert_onnx(path: str | os.PathLike[str], **given: Any) -> Result:
        __tracebackhide__ = True
        from pytest_convert.subject import from_file

        return caller.call(from_file, Path(path), FileArguments, given, [])

    yield convert_onnx
    caller.close()


class _Caller:
    def __init__(
        self, item: pytest.Item, opset: int | None, device: str, exporter: str = "legacy"
    ) -> None:
        self._exporter = exporter
        self._item, self._opset, self._device = item, opset, device
        self._run, self._ledger = item.config.stash[RUN], item.stash.setdefault(LEDGER, Ledger())
        self._folder = tempfile.mkdtemp(prefix="pytest-convert-")

    def close(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def call(
        self,
        make: Callable[[Job, Any, A], AbstractContextManager[Subject]],
        source: Any,
        kind: type[A],
        given: Mapping[str, Any],
        known: list[KnownFailure],
    ) -> Result:
        __tracebackhide__ = True
        from pytest_convert.reports.failure import summary

        name = self._name(given.get("name"))
        try:
            result = self._check(make, source, kind.of(given), name, known)
        except UsageError as error:
            if isinstance(error, SetupError):
                self._item.session.shouldfail = "stopping: every other cell would fail the same way"
            self._ledger.results.append(unjudged(self._item, Status.FAILED, str(error), name))
            raise error.with_traceback(None) from None
        self._ledger.results.append(result)
        if not result.ok:
            raise ConversionFailure(summary(result), result)
        return result

    def _check(
        self,
        make: Callable[[Job, Any, A], AbstractContextManager[Subject]],
        source: Any,
        arguments: A,
        name: str | None,
        known: list[KnownFailure],
    ) -> Result:
        from pytest_convert.roundtrip import check

        item, run = self._item, self._run
        run.require_own_options()
        with run.heartbeat.watching(item.nodeid) as progress:
            folder = Path(tempfile.mkdtemp(dir=self._folder))
            known = [*known, *known_failures(item)]
            cell = Cell(
                item.nodeid,
                name,
                self._opset,
                self._device,
                folder,
                self._exporter,
                known,
                self._command(),
                progress,
                self._family(),
            )
            job = Job(run.toolchain, cell, arguments)
            if not job.targets:
                reason = f"this call is for {arguments.targets}: select it with --convert-targets"
                return unjudged(item, Status.SKIPPED, reason, name)
            for target in job.targets:
                target.require_installed()
            with make(job, source, arguments) as subject:
                self._ledger.dims.update(subject.oracle.signature.space.dims)
                if subject.exporter and subject.exporter.kind != self._exporter:
                    text = "this torch has no legacy exporter, so the dynamo exporter was used"
                    item.warn(pytest.PytestWarning(text))
                return check(job, subject)

    def _name(self, given: object) -> str | None:
        """Later calls with no name of their own are numbered, so that no cell hides another."""
        names = [result.name for result in self._ledger.results]
        name = None if given is None else str(given)
        return f"{name or 'call'} {len(names) + 1}" if name in names else name

    def _family(self) -> str | None:
        """None where the test or one of its fixtures can see the opset, and may build by it."""
        info = self._item._fixtureinfo  # type: ignore[attr-defined]
        theirs = [
            d for ds in info.name2fixturedefs.values() for d in ds if d.func.__module__ != __name__
        ]
        asked = {*info.argnames, *(name for fixture in theirs for name in fixture.argnames)}
        if not asked.isdisjoint(["convert_opset", "request"]):
            return None
        return self._item.nodeid.replace(f"opset{self._opset}-", "")

    def _command(self) -> list[str]:
        config = self._item.config
        path, here = self._item.path, config.invocation_params.dir
        shown = path.relative_to(here) if path.is_relative_to(here) else path
        words = ["pytest", f"{shown}::{self._item.nodeid.partition('::')[2]}"]
        if self._opset is not None:
            words.append(f"--convert-opsets={self._opset}")
        if self._run.requested:
            words.append(f"--convert-device={self._device}")
        for name in _REPLAYED:
            if (value := config.getoption(f"--convert-{name}")) is not None:
                words.append(f"--convert-{name}={value}")
        return words


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    """Seed torch before any fixture builds a model: the same weights in every run and opset."""
    if not converts(item) or (
        "torch" not in sys.modules and "convert_opset" not in parameters(item)
    ):
        return (yield)
    import torch

    gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    with torch.random.fork_rng(devices=gpus):
        torch.manual_seed(zlib.crc32(getattr(item, "originalname", item.name).encode()))
        return (yield)
