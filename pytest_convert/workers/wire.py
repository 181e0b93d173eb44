"""Messages between processes: JSON and raw buffers, since their language and numpy may differ.

docs/extending.md gives the format. This file needs only numpy, since reproducers get a copy.
"""

from __future__ import annotations

import json
import struct
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

_LENGTH = struct.Struct("!I")
_LONGEST_HEADER = 1 << 27
"""Any four bytes of text read as a larger number, so a stray print is not waited out."""


class Channel(Protocol):
    """The part of a socket that messages need."""

    def sendall(self, data: Any, /) -> None: ...

    def recv_into(self, buffer: Any, /) -> int: ...


class Streams:
    """A channel made of two binary files, such as a process's standard input and output."""

    def __init__(self, reader: Any, writer: Any) -> None:
        self._reader, self._writer = reader, writer

    def sendall(self, data: Any, /) -> None:
        self._writer.write(data)
        self._writer.flush()

    def recv_into(self, buffer: Any, /) -> int:
        return int(self._reader.readinto(buffer))


class Garbled(ValueError):
    """The other side wrote something that is no message."""


def send(channel: Channel, body: Any, arrays: Sequence[NDArray[Any]] = ()) -> None:
    layouts = [(array.dtype.str, array.shape) for array in arrays]
    header = json.dumps([body, layouts]).encode()
    channel.sendall(_LENGTH.pack(len(header)) + header)
    for array in arrays:
        if array.size:
            channel.sendall(np.ascontiguousarray(array).data.cast("B"))


def receive(channel: Channel) -> tuple[Any, list[NDArray[Any]]]:
    """The next message. Raises `EOFError` when the other side is gone."""
    start = _fill(channel, np.empty(_LENGTH.size, np.uint8)).tobytes()
    (length,) = _LENGTH.unpack(start)
    if length > _LONGEST_HEADER:
        raise Garbled(start.decode(errors="replace"))
    header = _fill(channel, np.empty(length, np.uint8)).tobytes()
    try:
        body, layouts = json.loads(header)
        arrays = [np.empty(shape, dtype) for dtype, shape in layouts]
    except (ValueError, TypeError):
        raise Garbled(header.decode(errors="replace")) from None
    return body, [_fill(channel, array) for array in arrays]


def _fill(channel: Channel, array: NDArray[Any]) -> NDArray[Any]:
    rest = array.reshape(-1).view(np.uint8).data
    while rest:
        count = channel.recv_into(rest)
        if not count:
            raise EOFError
        rest = rest[count:]
    return array
