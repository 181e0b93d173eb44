"""A line now and then from a long cell, so that nobody takes it for a hang."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterator


class Heartbeat:
    first, later = 15.0, 30.0

    def __init__(self, terminal: int) -> None:
        self._terminal = terminal

    @contextlib.contextmanager
    def watching(self, label: str) -> Iterator[Callable[[str], None]]:
        """Yields a function that takes the current step."""
        steps, done, start = ["starting"], threading.Event(), time.monotonic()

        def beat() -> None:
            pause = self.first
            while not done.wait(pause):
                line = (
                    f"\n{label}: still running after {time.monotonic() - start:.0f} s, {steps[0]}\n"
                )
                with contextlib.suppress(OSError):
                    os.write(self._terminal, line.encode(errors="replace"))
                pause = self.later

        thread = threading.Thread(target=beat, daemon=True)
        thread.start()
        try:
            yield lambda step: steps.__setitem__(0, step)
        finally:
            done.set()
            thread.join()
