"""The protocol between the engine and a backend. docs/extending.md is its manual.

A target is one way to ship a model: an optional converter, and a runtime. Only its name, its title
and its runtime must be given. This module is imported before the frameworks are, so that the
workers can start early, and so it imports them only where it needs them.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from pytest_convert.backends import default_reproducer
from pytest_convert.backends.artifact import Artifact, Note, Settings
from pytest_convert.backends.fault import Fault
from pytest_convert.backends.host import Accelerator, Deployment, Host, Package
from pytest_convert.backends.repair import Repair, converter_of
from pytest_convert.core import phrases
from pytest_convert.core.errors import SetupError, StageError, UsageError, one_line, require_known
from pytest_convert.core.plain import is_json
from pytest_convert.core.results import ErrorKind, Stage

if TYPE_CHECKING:
    from pytest_convert.core.arrays import Arrays
    from pytest_convert.graph import Graph
    from pytest_convert.workers.worker import Launcher, RemoteError

_ON_THE_CPU = Deployment()


class Target:
    name: ClassVar[str]
    title: ClassVar[str]

    def __init__(self, host: Host, deployment: Deployment = _ON_THE_CPU) -> None:
        self.host, self.deployment = host, deployment

    def mistake(self, what: str) -> UsageError:
        """A fault in the target's own code, which says nothing about the model."""
        return UsageError(f"target {self.name} is not written as it must be: {what}")

    # Its packages, and where they run.

    packages: ClassVar[Sequence[str | Package]] = ()
    """Those that it needs. Reports and baselines record their versions."""
    installation: ClassVar[phrases.Message] = ("Install what is missing",)
    python_option: ClassVar[str | None] = None
    """The option that names the interpreter which has those packages."""
    preload: ClassVar[Sequence[str]] = ()
    """Modules that are imported once, before the workers fork."""

    @property
    def python(self) -> str:
        return self.host.options.get(self.python_option or "", sys.executable)

    @classmethod
    def package_names(cls) -> list[str]:
        return [Package.of(each).name for each in cls.packages]

    def versions(self) -> dict[str, str]:
        """Of those of its packages that are installed."""
        return self.host.versions(self.python, self.packages)

    def require_installed(self) -> None:
        installed = self.versions()
        if missing := [name for name in self.package_names() if name not in installed]:
            raise SetupError(
                f"target {self.name} needs {' and '.join(missing)} in {self.python}. ",
                *self.installation,
                ", or leave the target out with ",
                phrases.option("targets"),
            )

    def command(self) -> Sequence[str] | None:
        """A program that speaks the wire format, to be its worker in place of Python."""
        return None

    def launcher(
        self, device: str = "cpu", environment: Mapping[str, str] | None = None
    ) -> Launcher:
        if (command := self.command()) is not None:
            if isinstance(command, str):
                raise self.mistake("`command()` must return a list of words")
            return self.host.command(command, device, environment)
        return self.host.python(self.python, self.preload, device, environment)

    def warm_up(self) -> None:
        """Start importing its libraries in the background."""
        self.launcher().start()

    # Its converter, and the faults that it knows.

    converter: ClassVar[str | None] = None
    """`module:function` or `file.py:function`. Only a worker imports it."""
    repairs: ClassVar[Mapping[str, Repair]] = {}
    reads_onnx: ClassVar[bool] = True

    @property
    def converts(self) -> bool:
        return self.converter is not None

    def converter_under(self, applied: Sequence[str]) -> str | None:
        """The tool that converts a model which has these repairs."""
        return converter_of(applied, self.repairs) or self.converter_tool

    def prepare(self, graph: Graph, folder: Path, repairs: Sequence[str]) -> Artifact:
        """Make what the runtime loads, in `folder` if it needs one. May raise `StageError`."""
        if self.converter is None and not repairs:
            return Artifact(graph.path, outputs=graph.output_names)
        from pytest_convert.backends import conversion

        allowed = [self.repairs[name] for name in repairs]
        path = folder.with_name("rewritten") / "model.onnx"
        repaired, applied = conversion.rewritten(graph, allowed, path)
        if self.converter is None:
            return Artifact(repaired.path, repairs=tuple(applied), outputs=graph.output_names)

        def convert() -> conversion.Converted:
            made, read = self._convert(repaired, folder)
            artifact = Artifact(made, repairs=tuple(applied), outputs=graph.output_names)
            return conversion.Converted(artifact, read)

        tools = [self.name, self.converter, self.python, self.versions()]
        shaped_by = [*tools, applied, graph.output_names, vars(self.deployment)]
        try:
            return conversion.cached(self.host, repaired, shaped_by, folder, convert)
        except StageError as error:
            error.repairs = tuple(applied)
            raise

    def _convert(self, graph: Graph, folder: Path) -> tuple[Path, list[str] | None]:
        """The file that the converter made, and the other files that it read if those are known."""
        from pytest_convert.workers.worker import RemoteError

        folder.mkdir(parents=True)
        with contextlib.closing(self.launcher(self.deployment.device).worker()) as worker:
            try:
                reply = worker.call(
                    Stage.CONVERT,
                    self.host.slow_timeout,
                    "pytest_convert.backends.serve:convert",
                    converter=self.converter,
                    path=str(graph.path.absolute()),
                    folder=str(folder),
                    **vars(self.deployment),
                )
            except RemoteError as error:
                raise self.failure(Stage.CONVERT, error) from None
        made, read = reply, None
        if self.command() is None:
            made, read = reply["model"], reply["read"]
        if (
            not isinstance(made, str)
            or (folder / made).parent != folder
            or not (folder / made).exists()
        ):
            cause = f"the converter returned {made!r}, which it did not write in its folder"
            raise StageError(Stage.CONVERT, cause, ErrorKind.GAVE_UP)
        if read is not None:  # The graph is in the key by its content, wherever it lies.
            own = {
                str(graph.path.absolute().parent / n) for n in (graph.path.name, *graph.data_files)
            }
            read = [
                path for path in read if path not in own and not Path(path).is_relative_to(folder)
            ]
        return folder / made, read

    def prepare_under(
        self, settings: Settings, artifact: Artifact, graph: Graph, folder: Path
    ) -> Artifact:
        """The artifact of `graph` under further settings, which only a `converter` is given."""
        if self.converter is None:
            return artifact
        deployment = replace(self.deployment, settings={**self.deployment.settings, **settings})
        return type(self)(self.host, deployment).prepare(graph, folder, artifact.repairs)

    def prepare_trace(
        self, save: Callable[[Path], None], example: Arrays, folder: Path
    ) -> Artifact:
        """Takes the place of `prepare` without `reads_onnx`. `save` writes TorchScript."""
        raise NotImplementedError

    def adopt(self, graph: Graph, path: Path) -> Artifact:
        """Take up what the user's own pipeline made of `graph`."""
        if self.converter is None:
            raise UsageError(f"`artifacts` names {self.name}, which takes no model of yours")
        if not path.exists():
            raise UsageError(f"`artifacts` names {path}, which does not exist")
        return Artifact(path, outputs=graph.output_names)

    @classmethod
    def files_of(cls, folder: Path, model: str | None) -> set[str]:
        """The files of a kept model, where a folder has lost its record of them.

        `model` is what the folder's manifest names, or None in a folder that has none.
        """
        return set()

    # Its runtime, and its settings.

    runtime: ClassVar[str] = ""
    """`module:Class` or `file.py:Class`, a `runner.Runtime`. Only a worker imports it."""
    settings: ClassVar[Mapping[str, type | Sequence[str]]] = {}
    """Each setting's type, or its choices."""
    watching: ClassVar[Mapping[str, str]] = {}
    """Environment variables that its runtime needs to tell where each op ran."""

    def check_settings(self, settings: Settings) -> None:
        require_known(f"setting of {self.name}", settings, self.settings)
        for name, value in settings.items():
            allowed = self.settings[name]
            if not isinstance(allowed, type):
                require_known(f"value of {name}", [value], allowed)
            elif not isinstance(value, allowed):
                raise UsageError(f"setting {name!r} must be a {allowed.__name__}, not {value!r}")
            if not is_json(value):
                raise UsageError(f"setting {name!r} must be plain and finite data, not {value!r}")

    @property
    def accelerator(self) -> Accelerator | None:
        """What this cell's work must be shown to have run on, if not the plain CPU."""
        return Accelerator() if self.deployment.device == "cuda" else None

    def without_accelerator(self, settings: Settings) -> Settings:
        """The settings under which the same artifact runs on the plain CPU."""
        return settings

    def audit(
        self, graph: Graph, ask: Callable[[str], Any], trained: Callable[[], Arrays]
    ) -> list[Note]:
        """A further check, once the outputs agree. May raise `StageError`.

        `ask` calls a method of the runtime on the example. `trained` gives the reference's
        parameters that a backward pass reaches.
        """
        return []

    def notes(self, used: Settings) -> list[Note]:
        """What to say of a session, given the settings that its runtime says it used."""
        return [Note("TF32 is off")] if self.deployment.device == "cuda" else []

    # Whom to blame, and in what words.

    tool: ClassVar[str | None] = None
    """At fault when nothing narrower is. Left out, it is the target's name."""
    converter_tool: ClassVar[str | None] = None
    converter_title: ClassVar[str | None] = None
    kernels: ClassVar[str | None] = None
    """The tool that runs its ops, which a fault on one device alone belongs to."""
    optimizer: ClassVar[str | None] = None
    relaxations: ClassVar[Sequence[Settings]] = ()
    """Settings that turn optimizations off, narrowest first."""
    follows: ClassVar[str | None] = None
    """A target that runs the same conversion. If that fails too, the fault is not this one's."""
    blame: ClassVar[Mapping[str, str]] = {}
    """By tool, the end of the sentence "The fault is in"."""
    advice: ClassVar[Mapping[str, str]] = {}
    """By tool, what to do next when nothing cures its fault."""

    def explain(self, kind: str, message: str) -> str:
        """The part of an error that says what went wrong. `kind` is the name of its type."""
        return one_line(f"{kind}: {message}")

    def failure(self, stage: Stage, error: RemoteError) -> StageError:
        """What its converter or runtime raised, with any kind and suspects that the text shows."""
        return StageError(stage, self.explain(*error.chain[0]))

    def write_reproducer(self, fault: Fault) -> dict[str, Any] | None:
        """Fill the reproducer's folder. Returns what its script needs in case.json, or None.

        This one runs the target's own converter and runtime.
        """
        if self.command() is not None or not self.reads_onnx:
            return None
        if type(self).prepare is not Target.prepare:
            return default_reproducer.with_artifact(fault, self.runtime)
        return default_reproducer.write(fault, self.runtime, self.converter, self.deployment.ranges)
