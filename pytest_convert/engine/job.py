"""One cell's work order: where it runs, what was asked, and what the run's options make of that."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pytest_convert.backends.paddle import repairs
from pytest_convert.backends.target import Settings
from pytest_convert.core import cache
from pytest_convert.core.errors import UsageError, require_known
from pytest_convert.core.known import KnownFailure, listed
from pytest_convert.engine.toolchain import Toolchain
from pytest_convert.spec.arguments import Arguments
from pytest_convert.targets import Target


@dataclass(frozen=True)
class Cell:
    id: str
    name: str | None
    opset: int | None
    device: str
    folder: Path
    """Scratch space, which lasts as long as the test."""
    exporter: str = "legacy"
    known: Sequence[KnownFailure] = ()
    command: Sequence[str] = ()
    """What runs this cell again, less the seed and the sizes."""
    progress: Callable[[str], None] = lambda step: None
    family: str | None = None
    """Cells of one family have the same model, and differ only in their opset."""


@dataclass(frozen=True)
class Job:
    toolchain: Toolchain
    cell: Cell
    arguments: Arguments

    def __post_init__(self) -> None:
        named = [*listed(self.arguments.targets), *self.arguments.settings]
        named += [name for known in self.cell.known for name in listed(known.target)]
        require_known("target", named, self.toolchain.targets)
        repairs.select(self.arguments.repairs)
        for name, settings in self.arguments.settings.items():
            self.target(name).check_settings(settings)
        if self.arguments.targets is not None and not listed(self.arguments.targets):
            raise UsageError("`targets` is empty, so nothing would be checked: name a target")

    def target(self, name: str) -> Target:
        return self.toolchain.targets[name](self.toolchain)

    @cached_property
    def targets(self) -> list[Target]:
        asked = listed(self.arguments.targets)
        names = self.toolchain.options.targets
        return [self.target(name) for name in names if not asked or name in asked]

    @cached_property
    def repairs(self) -> tuple[str, ...]:
        override = self.toolchain.options.repairs
        # A known failure is known for the repairs that its test names.
        if override is None or self.cell.known:
            return repairs.select(self.arguments.repairs)
        return override

    @property
    def examples(self) -> int | None:
        asked = self.arguments.examples
        return self.toolchain.options.examples if asked is None else asked

    @cached_property
    def known(self) -> list[KnownFailure]:
        cell, versions = self.cell, self.toolchain.versions
        return [
            known
            for known in cell.known
            if known.applies(cell.opset, cell.device, cell.exporter, versions)
        ]

    def settings(self, target: Target) -> Settings:
        empty: Mapping[str, object] = {}
        return self.arguments.settings.get(target.name, empty)

    def scratch(self) -> Path:
        """A path that nothing uses yet."""
        return Path(tempfile.mkdtemp(dir=self.cell.folder), "model")

    @property
    def kept(self) -> Path | None:
        """Where --convert-keep puts this cell's files."""
        root, cell = self.toolchain.options.keep, self.cell
        label = "-".join(filter(None, [cell.id.partition("::")[2] or cell.id, cell.name]))
        plain = re.sub(r"\W+", "-", label).strip("-")[:60]
        return root / f"{plain}-{cache.key(cell.id, cell.name)[:6]}" if root else None
