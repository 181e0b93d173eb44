"""Seeding torch for each converting test."""

from __future__ import annotations

import sys
import zlib
from collections.abc import Generator

import pytest

from pytest_convert.plugin.ledger import parameters
from pytest_convert.plugin.run import converts


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    """Seed torch before any fixture builds a model: the same weights in every run and opset."""
    if not converts(item) or (
        "torch" not in sys.modules and "convert_opset" not in parameters(item)
    ):
        return (yield)
    import torch

    gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    with torch.random.fork_rng(devices=gpus):
        torch.manual_seed(zlib.crc32(getattr(item, "originalname", item.name).encode()))
        return (yield)
