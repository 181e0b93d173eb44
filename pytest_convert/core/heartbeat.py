"""Showing what a long cell is doing, so that nobody takes it for a hang.

A terminal gets one live line. It is drawn below the cursor, which then goes back, so the line that
pytest has begun stays whole. A log gets a new line now and then.
"""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pytest_convert.core import progress
from pytest_convert.core.text import printable

LIVE_PAUSES = (1.0, 0.25)
LOG_PAUSES = (15.0, 30.0)
"""The seconds before the first line, and between later ones."""
_MAKE_ROOM = "\033D\033[A"
"""Down and up again, which scrolls the screen if the cursor is on its last line."""
_BELOW = "\0337\033[B\r\033[K{}\0338"
_USUAL_WIDTH = 80


@dataclass(frozen=True)
class Heartbeat:
    descriptor: int
    label: str
    is_alone: bool = True
    """Whether nothing else writes to the terminal meanwhile, which a live line needs."""

    @contextlib.contextmanager
    def beating(self) -> Iterator[None]:
        # Its own descriptor, since the standard ones are silenced during an export.
        with open(os.dup(self.descriptor), "wb", buffering=0) as out, progress.watched() as steps:
            is_live = self.is_alone and out.isatty() and os.environ.get("TERM") != "dumb"
            done, start = threading.Event(), time.monotonic()

            def write(text: str) -> None:
                out.write(text.encode(errors="replace"))

            def beat() -> None:
                pause, later = LIVE_PAUSES if is_live else LOG_PAUSES
                is_drawn = False
                with contextlib.suppress(OSError):
                    while not done.wait(pause):
                        pause, seconds = later, time.monotonic() - start
                        if is_live:
                            width = os.get_terminal_size(out.fileno()).columns or _USUAL_WIDTH
                            write(_MAKE_ROOM + _BELOW.format(_live_line(seconds, steps(), width)))
                            is_drawn = True
                        else:
                            write(f"\n{self._log_line(seconds, steps())}\n")
                    if is_drawn:
                        write(_BELOW.format(""))

            thread = threading.Thread(target=beat, daemon=True)
            thread.start()
            try:
                yield
            finally:
                done.set()
                thread.join()

    def _log_line(self, seconds: float, steps: Sequence[str]) -> str:
        return printable(": ".join([self.label, f"still running after {seconds:.0f} s", *steps]))


def _live_line(seconds: float, steps: Sequence[str], width: int) -> str:
    """One that does not fit loses its middle, since its two ends say the most."""
    line = printable(": ".join([f"{seconds:.0f} s", *steps]))
    if len(line) < width:
        return line
    half = max(1, (width - len("...") - 1) // 2)
    return f"{line[:half]}...{line[-half:]}"
