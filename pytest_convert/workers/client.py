"""pytest's side of the workers: starting them, calling them within a time limit, ending them."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from numpy.typing import NDArray

from pytest_convert.core.errors import SetupError, StageError, one_line
from pytest_convert.core.results import Stage
from pytest_convert.workers import wire
from pytest_convert.workers.libraries import with_complaints

_BOOT = str(Path(__file__).with_name("boot.py"))
_START_LIMIT = 300
_ENVIRONMENT = {
    "ORT_DISABLE_TELEMETRY": "1",
    "NVIDIA_TF32_OVERRIDE": "0",
    "PYTHONUNBUFFERED": "1",
    "PYTHONUTF8": "1",
}


class RemoteError(Exception):
    """A function in a worker raised. `chain` holds each type and message, outermost first."""

    def __init__(self, chain: Sequence[Sequence[str]], log: str) -> None:
        super().__init__(chain[0][1])
        self.chain = [(kind, message) for kind, message in chain]
        self.log = log


class ForkServer:
    """One interpreter with its libraries imported. It starts in the background."""

    def __init__(self, python: str, preload: Sequence[str], environment: Mapping[str, str]) -> None:
        self.python = python
        self._preload = preload
        self._environment = {**os.environ, **_ENVIRONMENT, **environment}
        self._process: subprocess.Popen[bytes] | None = None

    def twin(self) -> ForkServer:
        """Another server like this one, for the caller to close."""
        return ForkServer(self.python, self._preload, self._environment)

    def start(self) -> None:
        if self._process is not None and self._process.poll() is None:
            return
        self.close()
        self._control, theirs = socket.socketpair()
        self._control.settimeout(_START_LIMIT)
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        with theirs:
            self._process = subprocess.Popen(
                [self.python, _BOOT, str(theirs.fileno()), *self._preload],
                env=self._environment,
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                start_new_session=True,
            )

    def preload(self, modules: Sequence[str]) -> None:
        """Import further modules in the background, for the workers from now on."""
        self.start()
        with contextlib.suppress(OSError):  # The next fork says that it died.
            wire.send(self._control, {"preload": modules})

    def fork(self) -> Worker:
        self.start()
        ours, theirs = socket.socketpair()
        log = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            with theirs:
                wire.send(self._control, {"fork": True})
                socket.send_fds(self._control, [b"\0"], [theirs.fileno(), log.fileno()])
            pid, _ = wire.receive(self._control)
        except BaseException as error:
            printed = one_line(_tail(self._log)[-400:])
            ours.close()
            log.close()
            self.close()
            if not isinstance(error, (OSError, EOFError)):
                raise
            raise SetupError(
                f"{self.python} died or hung while importing its libraries: "
                f"repair that installation. It printed: {printed or 'nothing'}"
            ) from None
        return Worker(self, pid, ours, log)

    def stop(self, pid: int) -> int:
        """End a worker and whatever it started. Returns its exit code."""
        try:
            wire.send(self._control, {"stop": pid})
            return int(wire.receive(self._control)[0])
        except (OSError, EOFError):
            with contextlib.suppress(ProcessLookupError):
                os.killpg(pid, signal.SIGKILL)
            return -signal.SIGKILL

    def close(self) -> None:
        if self._process is None:
            return
        process, self._process = self._process, None
        self._control.close()
        self._log.close()
        # With its socket closed the server ends its workers and itself, unless it is importing.
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(0.2)
        process.kill()
        process.wait()


class Worker:
    """One forked process. A crash or a hang ends it and raises `StageError`."""

    def __init__(self, server: ForkServer, pid: int, channel: socket.socket, log: IO[bytes]):
        self._server, self._pid, self._channel, self._log = server, pid, channel, log
        self.alive = True

    def call(self, stage: Stage, limit: float, function: str, **arguments: Any) -> Any:
        self.send(stage, limit, function, (), **arguments)
        return self.receive(stage)[0]

    def send(
        self,
        stage: Stage,
        limit: float,
        function: str,
        arrays: Sequence[NDArray[Any]],
        **arguments: Any,
    ) -> None:
        self._channel.settimeout(limit)
        with self._watching(stage):
            wire.send(self._channel, {"function": function, "arguments": arguments}, arrays)

    def receive(self, stage: Stage) -> tuple[Any, list[NDArray[Any]]]:
        with self._watching(stage):
            reply, arrays = wire.receive(self._channel)
        if "errors" not in reply:
            return reply["value"], arrays
        # A missing package or GPU is no fault of the model's conversion.
        kind, message = reply["errors"][0]
        if kind == "NoDevice":
            raise SetupError(with_complaints(message, self.log))
        if kind in ("ImportError", "ModuleNotFoundError") and "onnx.mapping" not in message:
            python = self._server.python
            raise SetupError(
                f"{python} cannot import what it needs: {one_line(message)}. Install it"
            )
        raise RemoteError(reply["errors"], self.log)

    @property
    def log(self) -> str:
        return _tail(self._log)

    def close(self) -> int:
        if not self.alive:
            return 0
        self.alive = False
        self._channel.close()
        self._log.close()
        return self._server.stop(self._pid)

    @contextlib.contextmanager
    def _watching(self, stage: Stage) -> Iterator[None]:
        try:
            yield
        except TimeoutError:
            limit = self._channel.gettimeout()
            self.close()
            cause = f"timed out: it hung, or needs more than {limit:.3g} s (--convert-timeout)"
            raise StageError(stage, cause, hung=True) from None
        except (OSError, EOFError, ValueError):
            log = self.log
            code = self.close()
            ending = f"exited with status {code}"
            if code < 0:
                ending = f"crashed with {signal.Signals(-code).name}"
            cause = with_complaints(f"the process {ending}{_last_words(log)}", log)
            raise StageError(stage, cause, died=True) from None


def _tail(log: IO[bytes], limit: int = 1 << 16) -> str:
    size = os.fstat(log.fileno()).st_size
    return os.pread(log.fileno(), limit, max(0, size - limit)).decode(errors="replace")


def _last_words(log: str) -> str:
    lines = log.strip().splitlines()
    return f", after printing: {one_line(lines[-1], 200)}" if lines else ""
