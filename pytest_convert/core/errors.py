"""Whose fault it is: the test's, the installation's, or the toolchain's."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pytest_convert.core.phrases import Phrase, worded
from pytest_convert.core.results import ErrorKind, Result, Stage


class UsageError(Exception):
    """The test or the command line is wrong. `convert_xfail` never absorbs this."""

    def __init__(self, *message: str | Phrase) -> None:
        super().__init__(worded(message))
        self.message = message


class SetupError(UsageError):
    """The installation cannot do what was asked, so every later cell would fail alike."""


class ConversionFailure(AssertionError):
    """A target differs from the reference, or a known failure is gone."""

    def __init__(self, message: str, result: Result) -> None:
        super().__init__(message)
        self.result = result


@dataclass(frozen=True)
class Suspects:
    """The parts of the graph that a tool's own error points to."""

    nodes: tuple[str, ...] = ()
    ops: tuple[str, ...] = ()
    values: tuple[str, ...] = ()
    needs_whole_graph: bool = False
    """Whether the fault lies between nodes, so that no part of the graph would show it."""


NO_SUSPECTS = Suspects()
FATAL = (ErrorKind.CRASHED, ErrorKind.TIMED_OUT)
"""The kinds of error that end a worker."""


class StageError(Exception):
    """A tool refused, threw, crashed or hung. It becomes one target's outcome."""

    def __init__(
        self,
        stage: Stage,
        cause: str,
        kind: ErrorKind = ErrorKind.RAISED,
        *,
        tool: str | None = None,
        suspects: Suspects = NO_SUSPECTS,
    ) -> None:
        super().__init__(cause)
        self.stage = stage
        self.cause = cause
        self.kind = kind
        self.tool = tool
        self.suspects = suspects
        self.repairs: tuple[str, ...] = ()

    @property
    def died(self) -> bool:
        return self.kind in FATAL

    @property
    def hung(self) -> bool:
        return self.kind is ErrorKind.TIMED_OUT


Stack = Sequence[tuple[str, int]]
"""Files and line numbers, the innermost first."""


class ExportRefused(StageError):
    """`torch.onnx.export` raised. `stacks` may hold the model's line, the likeliest first."""

    def __init__(self, cause: str, stacks: Sequence[Stack]) -> None:
        super().__init__(Stage.EXPORT, cause)
        self.stacks = stacks


def frames_in(text: str) -> Stack:
    """A stack as torch's tracer prints it, or as Python does."""
    frames = re.findall(r"^(.+)\((\d+)\): ", text, re.MULTILINE)
    frames += reversed(re.findall(r'File "(.+)", line (\d+)', text))
    return [(file, int(number)) for file, number in frames]


def require_known(kind: str, names: Iterable[object], known: Iterable[str]) -> None:
    """Raise a usage error for the first name that is not one of `known`."""
    choices = list(known)
    for name in names:
        if not isinstance(name, str) or name not in choices:
            advice = f"use one of {', '.join(choices)}" if choices else "there are none here"
            raise UsageError(f"unknown {kind} {name!r}: {advice}")


def one_line(text: str, limit: int = 400) -> str:
    """A library's message on one line, without the paths of the machine that built it."""
    text = re.sub(r"\(at \S+:\d+\)|\S+\.(?:cc|cpp|h):\d+:?", "", text)
    text = " ".join(text.split())
    return text if len(text) <= limit else text[: limit - 3] + "..."


def describe(error: BaseException) -> str:
    """An exception's type and the first paragraph of its message."""
    paragraph = str(error).strip().split("\n\n")[0]
    return one_line(f"{type(error).__name__}: {paragraph}")
