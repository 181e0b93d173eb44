"""What a target's runtime class must be. It lives in a worker, which may have no torch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from pytest_convert.core.arrays import Array, Arrays


class Runtime(Protocol):
    """A loaded model. Its class is called with a path, a device and a dict of settings.

    It may also have these:

    - `outputs`: the names of its outputs, if they may come in another order than the graph's.
    - `used`: settings that it chose for itself, for the reports.
    - `probe_cuda()`, on the class: raises `NoDevice` unless CUDA works.
    - `watch(feeds)`: runs that input, and returns an `OpRecord` for each op, or None.
    """

    inputs: Sequence[str]

    def run(self, feeds: Arrays) -> Sequence[Array]: ...


class NoDevice(Exception):
    """The runtime cannot use the GPU, and would fall back to the CPU without a word."""


class BadSetting(Exception):
    """The runtime cannot do what the test's settings ask, which is no fault of the model.

    Like `NoDevice` it is known by its name, so a file that stands alone may define its own.
    """
