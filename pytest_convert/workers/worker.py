"""Calling a worker within a time limit, and turning its crash into a result."""

from __future__ import annotations

import contextlib
import signal
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

from pytest_convert.core import background
from pytest_convert.core.arrays import Array
from pytest_convert.core.errors import SetupError, StageError, UsageError, one_line
from pytest_convert.core.results import ErrorKind, Stage
from pytest_convert.workers import wire
from pytest_convert.workers.log import Log, with_complaints


class RemoteError(Exception):
    """A function in a worker raised. `chain` holds each type and message, outermost first."""

    def __init__(self, chain: Sequence[Sequence[str]], log: str) -> None:
        super().__init__(chain[0][1])
        self.chain = [(kind, message) for kind, message in chain]
        self.log = log


class Process(Protocol):
    """A worker's process, however it was started."""

    program: str
    log: Log

    def within(self, timeout: float) -> contextlib.AbstractContextManager[wire.Channel]:
        """Its channel. Waiting on it for longer raises `TimeoutError`."""

    def interrupt(self) -> None:
        """Make a wait on its channel end. Any thread may call this."""

    def stop(self) -> int:
        """End it and whatever it started. Returns its exit code."""


class Worker:
    """One process. A crash or a hang ends it and raises `StageError`."""

    def __init__(self, process: Process) -> None:
        self._process = process
        self._timeout = 0.0
        self.alive = True

    def call(self, stage: Stage, timeout: float, function: str, **arguments: Any) -> Any:
        self.send(stage, timeout, function, (), **arguments)
        return self.receive(stage)[0]

    def send(
        self, stage: Stage, timeout: float, function: str, arrays: Sequence[Array], **arguments: Any
    ) -> None:
        """Start a call of `module:function`. The timeout goes for its answer too."""
        self._timeout = timeout
        module, name = function.split(":")
        with self._watching(stage) as channel:
            wire.send(channel, {"module": module, "function": name, "arguments": arguments}, arrays)

    def receive(self, stage: Stage) -> tuple[Any, list[Array]]:
        with self._watching(stage) as channel:
            reply, arrays = wire.receive(channel)
            if not _is_a_reply(reply):
                raise wire.Garbled(str(reply))
        if "value" in reply:
            return reply["value"], arrays
        # A missing package or GPU, or a wrong setting, is no fault of the model's conversion.
        kind, message = reply["errors"][0]
        if kind == "NoDevice":
            raise SetupError(with_complaints(message, self.log))
        if kind == "BadSetting":
            raise UsageError(with_complaints(message, self.log))
        if kind in ("ImportError", "ModuleNotFoundError"):
            program = self._process.program
            raise SetupError(
                f"{program} cannot import what it needs: {one_line(message)}. Install it"
            )
        raise RemoteError(reply["errors"], self.log)

    @property
    def log(self) -> str:
        return self._process.log.tail()

    def close(self) -> None:
        if self.alive:
            self._end()

    def _end(self) -> tuple[int, str]:
        """The process's exit code, and the end of what it printed."""
        self.alive = False
        with contextlib.closing(self._process.log):
            return self._process.stop(), self.log

    @contextlib.contextmanager
    def _watching(self, stage: Stage) -> Iterator[wire.Channel]:
        process = self._process
        try:
            with background.interruptible(process.interrupt), process.within(self._timeout) as ours:
                yield ours
        except TimeoutError:
            self.close()
            cause = f"timed out: it hung, or needs more than {self._timeout:.3g} s"
            raise StageError(stage, cause, ErrorKind.TIMED_OUT) from None
        except wire.Garbled as error:
            self.close()
            cause = f"the process answered with something that is no message: {str(error)!r:.200}"
            raise StageError(stage, cause, ErrorKind.CRASHED) from None
        except (OSError, EOFError, ValueError):
            raise StageError(stage, _ending(*self._end()), ErrorKind.CRASHED) from None


class Launcher(Protocol):
    """Makes workers of one kind."""

    def start(self) -> None:
        """Begin, in the background, whatever makes the first worker quick to get."""

    def preload(self, modules: Sequence[str]) -> None:
        """Import further modules ahead of the workers, where that is possible."""

    def worker(self) -> Worker: ...

    def twin(self) -> Launcher:
        """One like it whose workers share no memory layout with its own. The caller closes it."""

    def close(self) -> None:
        """End every worker that it made."""


def _is_a_reply(body: object) -> bool:
    match body:
        case {"value": _}:
            return True
        case {"errors": [*errors]} if errors:
            return all(isinstance(e, list) and list(map(type, e)) == [str, str] for e in errors)
    return False


def _ending(code: int, log: str) -> str:
    if code < 0:
        cause = f"the process crashed with {signal.Signals(-code).name}"
    else:
        cause = f"the process exited with status {code}"
    if lines := log.strip().splitlines():
        cause += f", after printing: {one_line(lines[-1], 200)}"
    return with_complaints(cause, log)
