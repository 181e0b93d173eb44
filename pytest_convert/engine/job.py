"""One cell's work order: where it runs, what was asked, and what the run's options make of that.

Only the engine sees it. The layers below are handed the parts that they need.
"""

from __future__ import annotations

import contextlib
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from pytest_convert.backends import repair
from pytest_convert.backends.host import Deployment, Ranges
from pytest_convert.backends.target import Target
from pytest_convert.core import cache
from pytest_convert.core.config import Config
from pytest_convert.core.errors import UsageError, require_known
from pytest_convert.core.heartbeat import Heartbeat
from pytest_convert.core.known import KnownFailure, expect, listed
from pytest_convert.core.phrases import FrontEnd
from pytest_convert.core.results import Outcome, Stage, Status
from pytest_convert.core.text import joined
from pytest_convert.engine.toolchain import Toolchain
from pytest_convert.reference.plain_runtime import PlainRuntime
from pytest_convert.spec.arguments import Arguments, ModuleArguments


@dataclass(frozen=True)
class Cell:
    id: str
    name: str | None
    opset: int | None
    """This and `exporter` are what selects the cell. A pasted call may state its own."""
    device: str
    folder: Path
    """Scratch space, which lasts as long as the test."""
    exporter: str = "legacy"
    known: Sequence[KnownFailure] = ()
    command: Sequence[str] = ()
    """What runs this cell again, less the seed and the sizes."""
    heartbeat: Heartbeat | None = None
    front_end: FrontEnd = FrontEnd.PYTEST
    caveats: Sequence[str] = ()
    """What each of its passes must say."""
    series: str | None = None
    """Names the cells that make the same call at other opsets or devices, if there are any."""


@dataclass(frozen=True)
class Job:
    toolchain: Toolchain
    cell: Cell
    arguments: Arguments

    def __post_init__(self) -> None:
        named = [*listed(self.arguments.targets), *self.arguments.settings]
        named += [name for known in self.cell.known for name in listed(known.target)]
        require_known("target", named, self.toolchain.targets)
        self.toolchain.require_known_repairs(self.arguments.repairs)
        for name, settings in self.arguments.settings.items():
            self.target(name).check_settings(settings)
        if self.arguments.targets is not None and not listed(self.arguments.targets):
            raise UsageError("`targets` is empty, so nothing would be checked: name a target")

    @property
    def config(self) -> Config:
        return self.toolchain.config

    @property
    def module_arguments(self) -> ModuleArguments:
        assert isinstance(self.arguments, ModuleArguments)
        return self.arguments

    @property
    def opset(self) -> int | None:
        if isinstance(self.arguments, ModuleArguments) and self.arguments.opset_version:
            return self.arguments.opset_version
        return self.cell.opset

    @property
    def exporter(self) -> str:
        if isinstance(self.arguments, ModuleArguments) and self.arguments.dynamo is not None:
            return "dynamo" if self.arguments.dynamo else "legacy"
        return self.cell.exporter

    @property
    def target_names(self) -> list[str]:
        asked = listed(self.arguments.targets)
        return [name for name in self.config.targets if not asked or name in asked]

    def target(self, name: str, ranges: Ranges | None = None) -> Target:
        settings = self.arguments.settings.get(name, {})
        deployment = Deployment(self.cell.device, settings, ranges or {})
        return self.toolchain.target(name, deployment, self._expects_refusal(name))

    def _expects_refusal(self, name: str) -> bool:
        if repair.is_auto(self._asked_repairs):
            return True
        return self.expects(name, Stage.CONVERT)

    def expects(self, name: str, stage: Stage | None) -> bool:
        """Whether a marker expects a target to fail at that stage."""
        return expect({name: Outcome(stage=stage)}, self.known)[name].status is Status.XFAILED

    @property
    def _asked_repairs(self) -> repair.Asked:
        # A known failure is known for the repairs that its test names.
        if self.config.repairs is None or self.cell.known:
            return self.arguments.repairs
        return self.config.repairs

    def repairs(self, target: Target) -> tuple[str, ...]:
        """Those of a target's repairs that this cell may use."""
        return repair.select(self._asked_repairs, target.repairs)

    @cached_property
    def plain(self) -> PlainRuntime:
        return PlainRuntime(self.toolchain.host, self.scratch)

    @property
    def examples(self) -> int | None:
        asked = self.arguments.examples
        return self.config.examples if asked is None else asked

    @cached_property
    def known(self) -> list[KnownFailure]:
        cell, versions = self.cell, self.toolchain.nameable_versions
        return [
            known
            for known in cell.known
            if known.applies(self.opset, cell.device, self.exporter, versions)
        ]

    def watched(self, may_print: bool = False) -> contextlib.AbstractContextManager[None]:
        """Show the progress of a block. `may_print` says that it runs a script of the user's."""
        heartbeat = self.cell.heartbeat
        if heartbeat is None:
            return contextlib.nullcontext()
        return (replace(heartbeat, is_alone=False) if may_print else heartbeat).beating()

    def part(self, name: str | None, arguments: Arguments) -> Job:
        """One of several cells that a call makes, as of a script that exports several files."""
        whole = joined(self.cell.name, name) or None
        series = self.cell.series and joined(self.cell.series, name)
        cell = replace(self.cell, name=whole, folder=self.scratch().parent, series=series)
        return Job(self.toolchain, cell, arguments)

    def scratch(self) -> Path:
        """A path that nothing uses yet."""
        return Path(tempfile.mkdtemp(dir=self.cell.folder), "model")

    @property
    def kept(self) -> Path | None:
        """Where --convert-keep puts this cell's files."""
        root, cell = self.config.keep, self.cell
        label = "-".join(filter(None, [cell.id.partition("::")[2] or cell.id, cell.name]))
        plain = re.sub(r"\W+", "-", label).strip("-")[:60]
        return root / f"{plain}-{cache.key(cell.id, cell.name)[:6]}" if root else None
