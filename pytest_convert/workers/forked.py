"""Workers that are forked from a Python which has imported their libraries once."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import subprocess
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from pytest_convert.core.errors import SetupError, one_line
from pytest_convert.workers import wire
from pytest_convert.workers.log import Log
from pytest_convert.workers.worker import Worker

_IMPORT_TIMEOUT = 300


class ForkServer:
    """pytest's side of `fork_server.py`. `boot` is the command that runs `boot.py`."""

    def __init__(
        self, boot: Sequence[str], preload: Sequence[str], environment: Mapping[str, str]
    ) -> None:
        self._boot, self._preload, self._environment = boot, preload, environment
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.RLock()
        """Targets are prepared side by side, and the server takes one request at a time."""

    def twin(self) -> ForkServer:
        return ForkServer(self._boot, self._preload, self._environment)

    def start(self) -> None:
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self._restart()

    def _restart(self) -> None:
        self.close()
        self._control, theirs = socket.socketpair()
        self._control.settimeout(_IMPORT_TIMEOUT)
        self._log = Log()
        with theirs:
            self._process = subprocess.Popen(
                [*self._boot, str(theirs.fileno()), *self._preload],
                env=self._environment,
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=self._log.fileno(),
                stderr=self._log.fileno(),
                start_new_session=True,
            )

    def preload(self, modules: Sequence[str]) -> None:
        self.start()
        with self._lock, contextlib.suppress(OSError):  # The next fork says that it died.
            wire.send(self._control, {"preload": modules})

    def worker(self) -> Worker:
        with self._lock:
            return self._fork()

    def _fork(self) -> Worker:
        self.start()
        ours, theirs = socket.socketpair()
        log, python = Log(), self._boot[0]
        try:
            with theirs:
                wire.send(self._control, {"fork": True})
                socket.send_fds(self._control, [b"\0"], [theirs.fileno(), log.fileno()])
            pid, _ = wire.receive(self._control)
        except BaseException as error:
            printed = one_line(self._log.tail(400))
            ours.close()
            log.close()
            self.close()
            if not isinstance(error, (OSError, EOFError)):
                raise
            raise SetupError(
                f"{python} died or hung while importing its libraries: "
                f"repair that installation. It printed: {printed or 'nothing'}"
            ) from None
        return Worker(_Fork(python, log, self, pid, ours))

    def stop(self, pid: int) -> int:
        try:
            with self._lock:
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


@dataclass
class _Fork:
    program: str
    log: Log
    server: ForkServer
    pid: int
    channel: socket.socket

    @contextlib.contextmanager
    def within(self, timeout: float) -> Iterator[wire.Channel]:
        self.channel.settimeout(timeout)
        yield self.channel

    def interrupt(self) -> None:
        with contextlib.suppress(OSError):  # It has just been stopped.
            self.channel.shutdown(socket.SHUT_RDWR)

    def stop(self) -> int:
        self.channel.close()
        return self.server.stop(self.pid)
