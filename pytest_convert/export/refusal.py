"""Running torch's exporters quietly, and reading from an error what they refused, and where."""

from __future__ import annotations

import contextlib
import os
import tempfile
import traceback
import warnings
from collections.abc import Iterator

import torch

from pytest_convert.core.errors import ExportRefused, Stack, describe, frames_in


@contextlib.contextmanager
def exporting() -> Iterator[list[warnings.WarningMessage]]:
    """Yields the warnings. Any error becomes `ExportRefused`."""
    # Not under no_grad: nn.MultiheadAttention would take a fused path that has no export.
    with _silence(), warnings.catch_warnings(record=True) as caught, torch.enable_grad():
        warnings.simplefilter("always")
        try:
            yield caught
        except Exception as error:
            raise refused(error) from error


def refused(error: Exception) -> ExportRefused:
    return ExportRefused(_cause(error), list(_stacks(error)))


def _cause(error: BaseException) -> str:
    # The new exporter wraps each cause in a page of advice.
    while type(error).__module__.endswith("exporter._errors") and error.__cause__:
        error = error.__cause__
    return describe(error).split("[Caused by")[0].split("Please feel free")[0].strip()


def _stacks(error: BaseException | None) -> Iterator[Stack]:
    """The stacks that may hold the model's line: the refused node's, then the error's own.

    An op is refused after the model has run, and most such errors do not say which node it was.
    The frames that were translating it still hold the node, and it holds the stack that made it.
    """
    if error is None:
        return
    yield from _stacks(error.__cause__)
    frames = list(traceback.walk_tb(error.__traceback__))[::-1]
    for frame, _ in frames:
        node = frame.f_locals.get("node")
        if isinstance(node, torch._C.Node):
            yield frames_in(str(node.sourceRange()))
        elif isinstance(node, torch.fx.Node):
            yield frames_in(node.meta.get("stack_trace") or "")
    yield [(frame.f_code.co_filename, line) for frame, line in frames]


@contextlib.contextmanager
def _silence() -> Iterator[None]:
    """The exporter's C++ writes warnings and whole graphs straight to the file descriptors."""
    with tempfile.TemporaryFile("w") as sink:
        saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
        try:
            for descriptor in saved:
                os.dup2(sink.fileno(), descriptor)
            with contextlib.redirect_stdout(sink), contextlib.redirect_stderr(sink):
                yield
        finally:
            for descriptor, copy in saved.items():
                os.dup2(copy, descriptor)
                os.close(copy)
