"""One run of X2Paddle. It keeps global state, so a worker does this once."""

from __future__ import annotations

import os

from pytest_convert.remote import Buffers, Reply
from pytest_convert.repairs import REPAIRS


def convert(_: Buffers, path: str, folder: str, repairs: list[str]) -> Reply:
    """Returns the repairs that found something to patch."""
    os.chdir(folder)
    os.environ["HOME"] = folder  # Paddle leaves a folder under ~/.cache for each conversion.
    patched = [name for name in repairs if (patch := REPAIRS[name].patch) and patch()]

    from x2paddle.convert import onnx2paddle

    onnx2paddle(path, folder, disable_feedback=True)
    return patched, []
