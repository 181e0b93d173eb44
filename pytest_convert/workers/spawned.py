"""Workers that are any command: messages go over its standard input and output.

The command must end when its input does, even in the middle of a call. That is how it learns that
pytest was killed.
"""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence

from pytest_convert.core.errors import SetupError
from pytest_convert.workers import wire
from pytest_convert.workers.log import Log
from pytest_convert.workers.worker import Worker

_DYING = 1.0
"""Seconds that a process which has closed its output gets to end with an exit code of its own."""


class Spawner:
    """With `own_folder`, each worker starts in an empty folder that is deleted when it ends."""

    def __init__(
        self, command: Sequence[str], environment: Mapping[str, str], own_folder: bool
    ) -> None:
        self._command, self._environment, self._own_folder = command, environment, own_folder
        self._workers: list[Worker] = []
        self._ready: Worker | None = None
        self._lock = threading.Lock()

    def twin(self) -> Spawner:
        return Spawner(self._command, self._environment, self._own_folder)

    def start(self) -> None:
        if self._ready is None:
            self._ready = self._spawn()

    def preload(self, modules: Sequence[str]) -> None:
        """Its workers share nothing, so each imports what it needs."""

    def worker(self) -> Worker:
        with self._lock:
            ready, self._ready = self._ready, None
            return ready or self._spawn()

    def close(self) -> None:
        self._ready = None
        while self._workers:
            self._workers.pop().close()

    def _spawn(self) -> Worker:
        worker = Worker(_Child(self._command, self._environment, self._own_folder))
        self._workers = [*(other for other in self._workers if other.alive), worker]
        return worker


class _Child:
    def __init__(
        self, command: Sequence[str], environment: Mapping[str, str], own_folder: bool
    ) -> None:
        self.program, self.log = command[0], Log()
        self._folder = tempfile.TemporaryDirectory(
            prefix="pytest-convert-", ignore_cleanup_errors=True
        )
        try:
            self._process = subprocess.Popen(
                command,
                env=environment,
                cwd=self._folder.name if own_folder else None,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self.log.fileno(),
                start_new_session=True,
            )
        except OSError as error:
            self.log.close()
            self._folder.cleanup()
            raise SetupError(f"cannot run {self.program}: {error.strerror}") from None
        self._channel = wire.Streams(self._process.stdout, self._process.stdin)

    @contextlib.contextmanager
    def within(self, timeout: float) -> Iterator[wire.Channel]:
        """Pipes have no timeout on every system, so a timer kills the process instead."""
        expired = threading.Event()

        def expire() -> None:
            expired.set()
            self.interrupt()

        timer = threading.Timer(timeout, expire)
        timer.daemon = True
        timer.start()
        try:
            yield self._channel
        except (OSError, EOFError):
            if expired.is_set():
                raise TimeoutError from None
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(_DYING)
            raise
        finally:
            timer.cancel()

    def stop(self) -> int:
        self.interrupt()
        # Closing its input flushes it, which fails if a call was cut short.
        with contextlib.suppress(OSError), self._process:
            pass
        self._folder.cleanup()
        return self._process.wait()

    def interrupt(self) -> None:
        if sys.platform == "win32":
            self._process.kill()
            return
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
