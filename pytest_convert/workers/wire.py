"""Messages between processes: JSON and raw buffers, since their Python and numpy may differ."""

from __future__ import annotations

import json
import socket
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

_LENGTH = struct.Struct("!I")


def send(channel: socket.socket, body: Any, arrays: Sequence[NDArray[Any]] = ()) -> None:
    layouts = [(array.dtype.str, array.shape) for array in arrays]
    header = json.dumps([body, layouts]).encode()
    channel.sendall(_LENGTH.pack(len(header)) + header)
    for array in arrays:
        if array.size:
            channel.sendall(np.ascontiguousarray(array).data.cast("B"))


def receive(channel: socket.socket) -> tuple[Any, list[NDArray[Any]]]:
    """The next message. Raises `EOFError` when the other side is gone."""
    (length,) = _LENGTH.unpack(_fill(channel, np.empty(_LENGTH.size, np.uint8)).data)
    body, layouts = json.loads(_fill(channel, np.empty(length, np.uint8)).tobytes())
    return body, [_fill(channel, np.empty(shape, dtype)) for dtype, shape in layouts]


def _fill(channel: socket.socket, array: NDArray[Any]) -> NDArray[Any]:
    rest = array.reshape(-1).view(np.uint8).data
    while rest:
        count = channel.recv_into(rest)
        if not count:
            raise EOFError
        rest = rest[count:]
    return array
