"""What a target is: a way to prepare a model, and a runtime to load it in."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from pytest_convert.core.errors import SetupError, UsageError, one_line, require_known
from pytest_convert.core.results import Tool

if TYPE_CHECKING:
    from pytest_convert.backends.session import Session
    from pytest_convert.engine.subject import Subject
    from pytest_convert.engine.toolchain import Toolchain
    from pytest_convert.graph import Graph
    from pytest_convert.workers.client import ForkServer

Settings = Mapping[str, Any]


@dataclass(frozen=True)
class Artifact:
    """What a runtime loads."""

    path: Path
    renamed: Mapping[str, str] = field(default_factory=dict)
    """The runtime's name for an input, to the declared name, where the two differ."""
    repairs: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    settings: Settings = field(default_factory=dict)
    """What a repair needs the runtime to be set to."""
    outputs: Sequence[str] = ()
    """The graph's output names. Where the runtime has them too, they decide the order."""


class Target:
    name: ClassVar[str]
    title: ClassVar[str]
    runtime: ClassVar[str]
    """`module:Class` or `file.py:Class`, a `remote.Runtime`. Only a worker imports it."""
    packages: ClassVar[Sequence[str]] = ()
    preload: ClassVar[Sequence[str]] = ()
    """Modules that are imported once, before the workers fork."""
    settings: ClassVar[Mapping[str, type | Sequence[str]]] = {}
    """Each setting's type, or its choices."""
    relaxations: ClassVar[Sequence[Settings]] = ()
    """Settings that turn optimizations off, narrowest first."""
    tool: ClassVar[Tool | None] = None
    optimizer: ClassVar[Tool | None] = None
    kernels: ClassVar[Tool | None] = None
    """The tool that runs its ops, which a fault on one device alone belongs to."""
    converts: ClassVar[bool] = False
    """Whether it takes the graph through X2Paddle, so that repairs apply."""
    reads_onnx: ClassVar[bool] = True
    follows: ClassVar[str | None] = None
    """A target that runs the same conversion. If that fails too, the fault is not this one's."""
    watching: ClassVar[Mapping[str, str]] = {}
    """Environment variables that its runtime needs to tell where each op ran."""

    def __init__(self, toolchain: Toolchain) -> None:
        self.toolchain = toolchain

    @property
    def python(self) -> str:
        return sys.executable

    def server(
        self, device: str = "cpu", environment: Mapping[str, str] | None = None
    ) -> ForkServer:
        return self.toolchain.server(self.python, self.preload, device, environment)

    def warm_up(self) -> None:
        """Start importing its libraries in the background."""
        self.server().start()

    def prepare(self, graph: Graph, folder: Path, repairs: Sequence[str]) -> Artifact:
        """Make what the runtime loads, in `folder` if it needs one. May raise `StageError`."""
        return Artifact(graph.path)

    def prepare_module(self, subject: Subject, folder: Path) -> Artifact:
        """Takes the place of `prepare` in a target that does not read ONNX."""
        raise NotImplementedError

    def audit(self, session: Session, subject: Subject) -> list[str]:
        """A further check, once the outputs agree. Returns notes, or raises `StageError`."""
        return []

    def adopt(self, graph: Graph, path: Path) -> Artifact:
        """Take up what the user's own pipeline made of `graph`."""
        if not path.exists():
            raise UsageError(f"`artifacts` names {path}, which does not exist")
        return Artifact(path, outputs=graph.output_names)

    def explain(self, kind: str, message: str) -> str:
        """The part of a runtime's error that says what went wrong."""
        return one_line(f"{kind}: {message}")

    def require_installed(self) -> None:
        installed = self.toolchain.installed(self.python)
        if missing := [name for name in self.packages if name not in installed]:
            raise SetupError(
                f"target {self.name} needs {' and '.join(missing)} in {self.python}. "
                f"{self.installation_advice()}, or leave the target out with --convert-targets"
            )

    def installation_advice(self) -> str:
        return "Install this package's `cpu` extra"

    def check_settings(self, settings: Settings) -> None:
        require_known(f"setting of {self.name}", settings, self.settings)
        for name, value in settings.items():
            allowed = self.settings[name]
            if not isinstance(allowed, type):
                require_known(f"value of {name}", [value], allowed)
            elif not isinstance(value, allowed):
                raise UsageError(f"setting {name!r} must be a {allowed.__name__}, not {value!r}")
