"""Reading OpenVINO's errors, which come wrapped in the C++ checks that they passed through."""

from __future__ import annotations

import re

from pytest_convert.core.errors import Suspects, one_line

_WRAPPING = re.compile(
    r"Exception from \S+:\d+:"
    r"|Check '.*?' failed at \S+:\d+:(?=\s*\S)"
    r"|FrontEnd API failed with \w+:"
    r"|Model wasn't fully converted\.(?: Failed operations detailed log:)?"
    r"|-- \S+ with a message:"
    r"|\[ONNX Frontend\] Conversion failed for \S+"
    r"|While validating node '.*' with friendly_name '.*':"
    r"|Summary:|-- Conversion is failed for: .*|To facilitate the conversion of [\s\S]*"
    r"|^-- |\[CPU\] ",
    re.MULTILINE,
)
_UNSUPPORTED = re.compile(r"(?:No conversion rule found for|following ONNX) operations: (.*)")
_ONNX_NODE = re.compile(r"<Node\(\w+\): (.*?)>'")
"""The converter gives a node's name, or else its outputs' names."""
_NODE = re.compile(r"(?:with name|with friendly_name) '([^']+)'|Operation name: (\S+)")


def explain(message: str) -> str:
    return one_line(_WRAPPING.sub("", message)) or one_line(message)


def suspects(message: str) -> Suspects:
    # An op is written as Det-17, or with its domain as com.example.Det.
    listed = [op for ops in _UNSUPPORTED.findall(message) for op in ops.split(", ")]
    ops = tuple(op.rpartition(".")[2].partition("-")[0] for op in listed)
    refused = tuple(name for names in _ONNX_NODE.findall(message) for name in names.split(", "))
    nodes = tuple(quoted or bare for quoted, bare in _NODE.findall(message))
    return Suspects(nodes=refused + nodes, ops=ops, values=refused)
