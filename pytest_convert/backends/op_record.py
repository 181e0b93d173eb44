"""What a runtime tells of one op that it ran. Workers send these, and pytest's side reads them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Role = Literal["bookkeeping", "move", "compute"]
_LONGEST_SHAPE = 16
"""The pads of a tensor of eight axes, which is the longest vector that shape arithmetic makes."""


@dataclass(frozen=True)
class OpRecord:
    op: str
    on_gpu: bool
    role: Role = "compute"
    """A move rearranges or casts values. Bookkeeping is a constant, a size or a transfer."""
    small: bool | None = False
    """Whether each of its tensors could be a shape. None inside a compiled subgraph."""
    on_sizes: bool = False
    """Whether it looks like arithmetic on sizes, as far as the runtime can tell."""
    node: str | None = None
    """Its name in the ONNX graph, if the runtime keeps those."""


def is_small(shape: Sequence[int]) -> bool:
    return len(shape) <= 1 and math.prod(shape) <= _LONGEST_SHAPE
