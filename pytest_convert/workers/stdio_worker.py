"""A Python worker that is started as a command, for systems that have no `fork`."""

from __future__ import annotations

import os
import queue
import threading
from typing import NoReturn

from pytest_convert.core import imports
from pytest_convert.workers import calls, wire


def serve(modules: list[str]) -> NoReturn:
    # The messages move to descriptors of their own, where no library's print can reach them.
    channel = wire.Streams(os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    requests: queue.SimpleQueue[calls.Reply] = queue.SimpleQueue()

    def listen() -> NoReturn:
        """In a thread, so that the end of pytest also ends a call that hangs."""
        try:
            while True:
                requests.put(wire.receive(channel))
        finally:
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    imports.preload(modules)
    while True:
        wire.send(channel, *calls.answer(*requests.get()))
