"""What `dynamic_shapes` says about dims, beyond where they lie."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Hints:
    least: Mapping[str, int] = field(default_factory=dict)
    most: Mapping[str, int] = field(default_factory=dict)
    unnamed: frozenset[str] = frozenset()
    """Dims that were given no name, so that any two of them may be one."""
    optional: frozenset[str] = frozenset()
    """Those of them that may turn out static, as `Dim.AUTO` allows."""
