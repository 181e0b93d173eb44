"""Seeding torch for each converting test."""

from __future__ import annotations

import contextlib
import sys
import zlib
from collections.abc import Generator, Iterator

import pytest

from pytest_convert.plugin.run import converts


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    """Seed torch before any fixture builds a model: the same weights in every run and opset."""
    exports = not {"convert_opset", "convert_exports"}.isdisjoint(getattr(item, "fixturenames", ()))
    if not converts(item) or not (exports or "torch" in sys.modules):
        return (yield)
    with seeded(item):
        return (yield)


@contextlib.contextmanager
def seeded(item: pytest.Item) -> Iterator[None]:
    import torch

    gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    with torch.random.fork_rng(devices=gpus):
        torch.manual_seed(zlib.crc32(getattr(item, "originalname", item.name).encode()))
        yield
