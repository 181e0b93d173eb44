"""Reading ONNX Runtime's errors, which have the same text in each of its languages."""

from __future__ import annotations

import re

from pytest_convert.core.errors import StageError, Suspects, one_line
from pytest_convert.core.results import ErrorKind, Stage

_NODE = re.compile(r"(?:Name:|name |[Nn]ode )(?:'([^']+)'|\(([^)]+)\))")


def explain(message: str) -> str:
    message = re.sub(r"\[ONNXRuntimeError\] : \d+ : \w+ : |Load model from .* failed:", "", message)
    # A failed check leads with its C++ signature and condition.
    message = re.sub(r"\S+\.(?:cc|h):\d+ .*? was false\.(?=\s*\S)", "", message)
    return one_line(message.replace("Non-zero status code returned while running ", ""))


def failure(stage: Stage, explained: str) -> StageError:
    kind = ErrorKind.RAISED
    if "Could not find an implementation" in explained:
        kind = ErrorKind.NO_KERNEL
    nodes = tuple(quoted or bracketed for quoted, bracketed in _NODE.findall(explained))
    return StageError(stage, explained, kind, suspects=Suspects(nodes))
