"""The fork server: imports a library once, then forks a clean worker for each request."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
from typing import NoReturn

from pytest_convert.core import imports
from pytest_convert.workers import calls, wire


def serve(descriptor: int, modules: list[str]) -> NoReturn:
    control = socket.socket(fileno=descriptor)
    children: set[int] = set()
    try:
        imports.preload(modules)
        while True:
            request, _ = wire.receive(control)
            if "stop" in request:
                children.discard(request["stop"])
                wire.send(control, _stop(request["stop"]))
                continue
            if "preload" in request:
                imports.preload(request["preload"])
                continue
            _, (channel, log), _, _ = socket.recv_fds(control, 1, 2)
            pid = os.fork()
            if not pid:
                control.close()
                _work(socket.socket(fileno=channel), log)
            os.setpgid(pid, pid)
            children.add(pid)
            os.close(channel)
            os.close(log)
            wire.send(control, pid)
    finally:
        # The socket closes however pytest ends, SIGKILL included.
        for pid in children:
            _stop(pid)
        os._exit(0)


def _stop(pid: int) -> int:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)
    try:
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    except ChildProcessError:  # It was forked by the server before this one, which was killed.
        return -signal.SIGKILL


def _work(channel: socket.socket, log: int) -> NoReturn:
    try:
        os.dup2(log, 1)
        os.dup2(log, 2)
        while True:
            wire.send(channel, *calls.answer(*wire.receive(channel)))
    finally:
        os._exit(0)
