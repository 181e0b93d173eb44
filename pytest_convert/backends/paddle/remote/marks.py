"""Recognising a weight by its values, whatever its name, shape and order."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray


def mark(array: NDArray[Any]) -> list[float]:
    return [array.size, float(np.abs(array).sum(dtype=np.float64)), float(array.max(initial=0))]


def same(first: Sequence[float], second: Sequence[float]) -> bool:
    return all(math.isclose(a, b, rel_tol=1e-9) for a, b in zip(first, second, strict=True))
