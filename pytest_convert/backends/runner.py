"""Code that runs in workers, perhaps under another interpreter that has no torch.

Each function that pytest calls takes arrays and JSON arguments, and returns a `Reply`.
"""

from collections.abc import Sequence
from typing import Any, Protocol

from numpy.typing import NDArray

Buffers = list[NDArray[Any]]
Feeds = dict[str, NDArray[Any]]
Reply = tuple[Any, Buffers]


class Runtime(Protocol):
    """A loaded model. Its class is called with a path, a device and a dict of settings.

    If its outputs have names, it may list them as `outputs`. If it runs on CUDA, it may have
    `watch(feeds)`, which runs that input and returns an `OpRecord` for each op.
    """

    inputs: Sequence[str]

    def run(self, feeds: Feeds) -> Sequence[NDArray[Any]]: ...


class NoDevice(Exception):
    """The runtime cannot use the GPU, and would fall back to the CPU without a word."""
