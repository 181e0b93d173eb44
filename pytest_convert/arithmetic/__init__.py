"""The ways in which a correct runtime may evaluate a model differently from the reference.

It may round otherwise (`noise`, `rules`), and it may order equal values otherwise (`ranking`). A
module and an ONNX graph are both evaluated with this code, which needs numpy alone.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from numpy.typing import NDArray

Array = NDArray[Any]
Ties = Literal["own", "first", "last", "random"]
"""Which of equal values comes first: as the reference has it, by index, or by chance."""


@dataclass(frozen=True)
class Variant:
    """One legal evaluation. The default is the reference's own."""

    seed: int | None = None
    """Seeds the rounding noise, and the order of random ties. None adds no noise."""
    scout: int = 0
    """1 or -1 for a run with far more noise. The two signs move each value in opposite ways."""
    merges: bool = False
    """Whether the noise makes close values equal, where it would else part equal ones."""
    ties: Ties = "own"
    choices: Mapping[int, Array] = field(default_factory=dict)
    """The indices that a ranking must begin with, by its number in the run."""
    narrow: str | None = None
    """A coarser format to round to, as the graph under test does."""
    other_width: bool = False
    """Whether 16-bit floats take the other way: PyTorch rounds them after each op, and ONNX Runtime
    keeps them in float32, where they neither overflow nor underflow."""
    flipped: Sequence[int] | None = None
    """The switches to force the other way, by their number in the run, which is no legal evaluation
    but shows what they hide. None leaves the switches unwatched."""
