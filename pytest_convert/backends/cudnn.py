"""pip's cuDNN has a package for each CUDA major, and they all install the same files."""

from __future__ import annotations

import re
from collections import defaultdict
from importlib import metadata

from pytest_convert.core.arrays import Array
from pytest_convert.workers.calls import Reply


def clashing(_: list[Array]) -> Reply:
    """The cuDNN packages that share a folder, and have so overwritten each other."""
    folders: dict[str, set[str]] = defaultdict(set)
    for package in metadata.distributions():
        name = (package.metadata["Name"] or "").replace("_", "-").lower()
        if re.fullmatch(r"nvidia-cudnn-cu\d+", name):
            folders[str(package.locate_file(""))].add(name)
    return next((sorted(names) for names in folders.values() if len(names) > 1), []), []
