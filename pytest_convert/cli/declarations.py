"""--dim, --range, --mask and --settings: what a test would declare, on a command line."""

from __future__ import annotations

import argparse
import json
import re
from typing import Any

from pytest_convert.core.config import DEFAULT_TARGETS, Config
from pytest_convert.core.errors import UsageError, require_known
from pytest_convert.core.text import printable
from pytest_convert.spec import Dim, Input


def add_options(parser: argparse.ArgumentParser) -> None:
    for name, metavar, text in (
        ("--dim", "NAME=LOW:HIGH[:STEP]", "the sizes of a dynamic dim (default: 1:32)"),
        ("--range", "INPUT=LOW:HIGH", "the values of an input (default: from what it indexes)"),
        ("--mask", "INPUT", "an input that is a padding mask: ones, then zeros"),
    ):
        parser.add_argument(name, action="append", default=[], metavar=metavar, help=text)
    text = """how each target is deployed, such as '{"onnxruntime": {"threads": 1}}'"""
    parser.add_argument("--settings", metavar="JSON", help=text)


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


def _settings(arguments: argparse.Namespace) -> Any:
    try:
        return None if arguments.settings is None else json.loads(arguments.settings)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"--settings is not JSON: {error}") from None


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
    inputs = {name: declared for name, (declared, _) in _inputs(arguments).items()}
    return {"inputs": inputs, "dims": _dims(arguments), "settings": _settings(arguments)}


def as_test(arguments: argparse.Namespace, config: Config) -> str:
    lines, imports = [repr(str(arguments.model))], []
    dims = _dims(arguments)
    if dims:
        imports.append("Dim")
    if inputs := [f"{name!r}: {code}" for name, (_, code) in _inputs(arguments).items()]:
        imports.append("Input")
        lines.append(f"inputs={{{', '.join(inputs)}}}")
    given = {
        "dims": dims,
        "repairs": list(config.repairs or ()),
        "examples": config.examples,
        "settings": _settings(arguments),
    }
    lines += [f"{name}={value!r}" for name, value in given.items() if value]
    body = "".join(f"        {line},\n" for line in lines)
    head = f"from pytest_convert import {', '.join(imports)}\n\n\n" if imports else ""
    if config.targets != DEFAULT_TARGETS:
        head += f"# Run it with --convert-targets={printable(','.join(config.targets))}\n"
    return f"{head}def test_model(convert_onnx):\n    convert_onnx(\n{body}    )"
