"""One run of X2Paddle. It keeps global state, so a worker does this once."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from pytest_convert.backends.paddle.remote import onnx_api
from pytest_convert.core.arrays import Array
from pytest_convert.workers.calls import Reply


class LostModule(Exception):
    """X2Paddle imports a part of onnx that is gone. That is its fault, and no missing package."""


def start(_: list[Array], folder: str, with_shim: bool) -> Reply:
    """Returns whether the shim for onnx's API was put in place."""
    _move_into(folder)
    return with_shim and onnx_api.patch(), []


def convert(_: list[Array], path: str, folder: str) -> Reply:
    try:
        from x2paddle.convert import onnx2paddle

        onnx2paddle(path, folder, disable_feedback=True)
    except ImportError as error:
        if error.name == "onnx.mapping":
            raise LostModule from error
        raise
    return None, []


def convert_trace(arrays: list[Array], path: str) -> Reply:
    _move_into(folder := str(Path(path).parent))
    import torch
    from x2paddle.convert import pytorch2paddle

    examples = [torch.from_numpy(array) for array in arrays]
    module = torch.jit.load(path, map_location="cpu")
    pytorch2paddle(
        module, folder, "trace", examples, enable_code_optim=False, disable_feedback=True
    )
    return None, []


def _move_into(folder: str) -> None:
    os.chdir(folder)
    os.environ["HOME"] = folder  # Paddle leaves a folder under ~/.cache for each conversion.
    sys.dont_write_bytecode = True
    sys.path.insert(0, folder)
