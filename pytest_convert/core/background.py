"""Waiting for workers in another thread, so that the main one can compute meanwhile.

A thread cannot be killed. But such a one spends its time in calls to workers, so it is cancelled by
cutting short the call that it is in.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator
from concurrent import futures
from contextvars import ContextVar

from pytest_convert.core import progress

_GLANCE = 0.2
"""The seconds between two looks at what a task is doing."""
_PATIENCE = 2.0
"""The seconds that a cancelled task gets to end. One that is in no call cannot be hurried."""


class _Cancelled(BaseException):
    pass


class Task:
    """Runs a function from now on. Closing it cancels what is left."""

    def __init__(self, function: Callable[[], object]) -> None:
        self._future: futures.Future[object] = futures.Future()
        self._steps: Callable[[], list[str]] = list
        self._is_cancelled = False
        self._interrupt: Callable[[], None] | None = None
        threading.Thread(target=self._run, args=[function], daemon=True).start()

    @property
    def done(self) -> bool:
        return self._future.done()

    def wait(self) -> None:
        """Raises whatever the function did."""
        while not self.done:
            with progress.doing(*self._steps()):
                futures.wait([self._future], _GLANCE)
        self._future.result()

    def close(self) -> None:
        self._is_cancelled = True
        if interrupt := self._interrupt:
            interrupt()
        futures.wait([self._future], _PATIENCE)

    def _run(self, function: Callable[[], object]) -> None:
        _TASK.set(self)
        try:
            with progress.watched() as self._steps:
                self._future.set_result(function())
        except BaseException as error:
            self._future.set_exception(error)


_TASK: ContextVar[Task | None] = ContextVar("task", default=None)


@contextlib.contextmanager
def interruptible(interrupt: Callable[[], None]) -> Iterator[None]:
    """A block that `interrupt` cuts short from another thread, if its task is cancelled."""
    task = _TASK.get()
    if task is None:
        yield
        return
    task._interrupt = interrupt
    try:
        if not task._is_cancelled:
            yield
    finally:
        task._interrupt = None
        if task._is_cancelled:
            raise _Cancelled
