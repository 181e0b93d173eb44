"""What a run was asked for, whichever front end read it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pytest_convert.core.results import Sizes

DEFAULT_TARGETS = ("onnxruntime", "paddle")


@dataclass(frozen=True)
class Config:
    seed: int = 0
    targets: tuple[str, ...] = DEFAULT_TARGETS
    examples: int | None = None
    sizes: Sizes = field(default_factory=dict)
    draw: int | None = None
    repairs: tuple[str, ...] | None = None
    """Names, or "auto" or "none", in place of each test's own."""
    cache: Path | None = None
    keep: Path | None = None
    timeout: float | None = None
    """Seconds for any one step in a worker. Left out, each kind of step has its own limit."""
    memory: int = 256 << 20
    """The most bytes in one input. A model's activations take many times as much."""
    diagnosis: bool = True
    diagnoses_known: bool = False
    """Whether a failure that a marker expects is diagnosed too."""
    update_baseline: bool = False
    latency: bool = False
    max_slowdown: float | None = None
    timing_kits: Path | None = None
    """Where `try` has a run leave the models that passed, so that it can time them."""
    gpu: str | None = None
    """This process's share of the GPUs, as `CUDA_VISIBLE_DEVICES` names it."""
    backend_options: Mapping[str, str] = field(default_factory=dict)
    """Those of the backends' own options that were given, by name."""
