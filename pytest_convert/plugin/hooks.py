"""The hook that other plugins and conftest.py files may implement."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from pytest_convert.backends.target import Target


@pytest.hookspec
def pytest_convert_targets() -> list[type[Target]]:  # type: ignore[empty-body]
    """Further targets, which --convert-targets can then name. See docs/extending.md."""
