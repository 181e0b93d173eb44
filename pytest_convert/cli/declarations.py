"""--dim, --range and --mask: what a test would declare, on a command line."""

from __future__ import annotations

import argparse
import re
from typing import Any

from pytest_convert.core import parsing
from pytest_convert.core.errors import UsageError, require_known
from pytest_convert.spec import Dim, Input


def add_options(parser: argparse.ArgumentParser) -> None:
    for name, metavar, text in (
        ("--dim", "NAME=LOW:HIGH[:STEP]", "the sizes of a dynamic dim (default: 1:32)"),
        ("--range", "INPUT=LOW:HIGH", "the values of an input (default: from what it indexes)"),
        ("--mask", "INPUT", "an input that is a padding mask: ones, then zeros"),
    ):
        parser.add_argument(name, action="append", default=[], metavar=metavar, help=text)


def _split(option: str, text: str, counts: tuple[int, ...], form: str) -> tuple[str, list[Any]]:
    name, _, numbers = text.rpartition("=")
    try:
        values = [
            int(n) if re.fullmatch(r"\s*-?\d+\s*", n) else float(n) for n in numbers.split(":")
        ]
    except ValueError:
        values = []
    if not name or len(values) not in counts:
        raise UsageError(f"cannot read {option} {text}: write it as {form}")
    return name.strip(), values


def _dims(arguments: argparse.Namespace) -> dict[str, Dim]:
    pairs = (_split("--dim", text, (1, 2, 3), "batch=1:16") for text in arguments.dim)
    return {name: Dim(*(values * 2 if len(values) == 1 else values)) for name, values in pairs}


def _inputs(arguments: argparse.Namespace) -> dict[str, tuple[Input, str]]:
    """Each input that the options describe, and the code that declares it."""
    from pytest_convert.spec import onnx_file

    ranges = dict(_split("--range", text, (2,), "input_ids=0:30521") for text in arguments.range)
    tensors = onnx_file.inputs(onnx_file.read(arguments.model), {})
    require_known("input", [*ranges, *arguments.mask], tensors)
    found = {}
    for name in [*ranges, *arguments.mask]:
        axes, dtype = tensors[name].axes, tensors[name].dtype.name
        shape: Any = tuple(axis if axis.dims else axis({}) for axis in axes)
        written = tuple(axis.text if axis.dims else axis({}) for axis in axes)
        if name in ranges:
            low, high = ranges[name]
            code = f"Input({written}, {dtype!r}, low={low}, high={high})"
            found[name] = Input(shape, dtype, low, high), code
        else:
            found[name] = Input.mask(shape, dtype), f"Input.mask({written}, {dtype!r})"
    return found


def arguments_of(arguments: argparse.Namespace) -> dict[str, Any]:
    return {
        "inputs": {name: declared for name, (declared, _) in _inputs(arguments).items()},
        "dims": _dims(arguments),
        "repairs": arguments.repairs and parsing.words(arguments.repairs),
        "examples": arguments.examples and parsing.whole(arguments.examples),
    }


def as_test(arguments: argparse.Namespace) -> str:
    given = arguments_of(arguments)
    inputs = ", ".join(f"{name!r}: {code}" for name, (_, code) in _inputs(arguments).items())
    lines = [repr(str(arguments.model)), *[f"inputs={{{inputs}}}"] * bool(inputs)]
    lines += [f"{name}={given[name]!r}" for name in ("dims", "repairs", "examples") if given[name]]
    body = "".join(f"        {line},\n" for line in lines)
    imports = ", ".join(["Dim"] * bool(given["dims"]) + ["Input"] * bool(inputs))
    head = f"from pytest_convert import {imports}\n\n\n" if imports else ""
    return f"{head}def test_model(convert_onnx):\n    convert_onnx(\n{body}    )"


def in_options(message: str) -> str:
    """Advice that names a test's arguments, in this command's terms."""
    for pattern, replacement in (
        (r"(input '(.*)' needs bounds): .*", r"\1: give --range \2=LOW:HIGH, or --mask \2"),
        (r"real ones in `samples`, or bounds or a `make` in `inputs`", "bound them with --range"),
        (r"in `inputs` with both bounds, as in `.*?`", "with --range INPUT=LOW:HIGH"),
        (r"repairs=\[(.*?)\]", lambda m: "--repairs=" + re.sub(r'[" ]', "", m[1])),
        (r"`dims`(, `Dim\(multiple_of=...\)` or `assume`)?", "--dim"),
        ("--convert-(keep|targets|paddle-python|lite-python)", r"--\1"),
    ):
        message = re.sub(pattern, replacement, message)
    return message
