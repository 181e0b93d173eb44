"""What a test would declare, on a command line: as values, and as the code that declares them."""

from __future__ import annotations

import argparse
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_convert.cli import named_code
from pytest_convert.cli.named_code import Code
from pytest_convert.core import parsing
from pytest_convert.core.config import DEFAULT_TARGETS, Config
from pytest_convert.core.errors import UsageError, require_known
from pytest_convert.core.text import printable
from pytest_convert.spec import Dim, Input


def add_options(parser: argparse.ArgumentParser) -> None:
    for name, metavar, text in (
        ("--dim", "NAME=LOW:HIGH[:STEP]", "the sizes of a dynamic dim (default: 1:32, or more)"),
        ("--range", "INPUT=LOW:HIGH", "the values of an input (default: from what it indexes)"),
        ("--mask", "INPUT", "an input that is a padding mask: ones, then zeros"),
        ("--compare", "[OUTPUT=]CRITERION", "such as 'Cosine(0.99)', or MODULE:FUNCTION"),
        ("--carry", "INPUT=OUTPUT", "an input that is fed that output of the step before"),
    ):
        parser.add_argument(name, action="append", default=[], metavar=metavar, help=text)
    parser.add_argument("--steps", metavar="N", help="how many steps --carry runs (default: 32)")
    text = "a step between the graph and the targets, which takes a source and a destination"
    parser.add_argument("--transform", metavar="MODULE:FUNCTION", help=text)
    text = "give the reference and the graph the same random numbers"
    parser.add_argument("--fix-random", action="store_true", help=text)
    text = """how each target is deployed, such as '{"onnxruntime": {"threads": 1}}'"""
    parser.add_argument("--settings", metavar="JSON", help=text)


@dataclass(frozen=True)
class Declared:
    arguments: dict[str, Code]

    @property
    def values(self) -> dict[str, Any]:
        return {name: code.value for name, code in self.arguments.items()}

    def as_test(self, fixture: str, source: Sequence[str], config: Config) -> str:
        """`source` is the code of the arguments that say what is checked."""
        given = {"repairs": list(config.repairs or ()), "examples": config.examples}
        arguments = self.arguments | {name: Code.of(it) for name, it in given.items() if it}
        lines = [*source, *(f"{name}={code.text}" for name, code in arguments.items())]
        body = "".join(f"        {line},\n" for line in lines)
        head = named_code.import_lines(arguments.values())
        if config.targets != DEFAULT_TARGETS:
            head += f"# Run it with --convert-targets={printable(','.join(config.targets))}\n"
        return f"{head}def test_model({fixture}):\n    {fixture}(\n{body}    )"


def of(arguments: argparse.Namespace, files: Sequence[Path] | None) -> Declared:
    """`files` have the inputs that the options describe. Without any, those are passed over."""
    found = {
        "inputs": Code.by_name(_inputs(arguments, files)),
        "dims": Code.by_name({name: Code.of(dim, "Dim") for name, dim in _dims(arguments).items()}),
        "compare": named_code.criteria(arguments.compare),
        "carry": Code.of(dict(map(_carried, arguments.carry))),
        "fix_random": Code.of(arguments.fix_random),
    }
    found = {name: code for name, code in found.items() if code.value}
    if arguments.settings is not None:
        found["settings"] = Code.of(_settings(arguments))
    if arguments.steps is not None:
        found["steps"] = Code.of(parsing.whole(arguments.steps))
    if arguments.transform is not None:
        found["transform"] = named_code.function("--transform", arguments.transform)
    return Declared(found)


def _carried(text: str) -> tuple[str, str]:
    name, _, output = (part.strip() for part in text.partition("="))
    if not name or not output:
        raise UsageError(f"cannot read --carry {text}: write it as h0=hn")
    return name, output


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
        return json.loads(arguments.settings)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"--settings is not JSON: {error}") from None


def _inputs(arguments: argparse.Namespace, files: Sequence[Path] | None) -> dict[str, Code]:
    ranges = dict(_split("--range", text, (2,), "input_ids=0:30521") for text in arguments.range)
    if files is None:
        return {}
    from pytest_convert.spec import onnx_file

    tensors: dict[str, Any] = {}
    for path in reversed(files):
        tensors |= onnx_file.inputs(onnx_file.read(path), {})
    require_known("input", [*ranges, *arguments.mask], tensors)
    found = {}
    for name in [*ranges, *arguments.mask]:
        axes, dtype = tensors[name].axes, tensors[name].dtype.name
        shape: Any = tuple(axis if axis.dims else axis({}) for axis in axes)
        written = tuple(axis.text if axis.dims else axis({}) for axis in axes)
        if name in ranges:
            low, high = ranges[name]
            value = Input(shape, dtype, low, high)
            text = f"Input({written}, {dtype!r}, {low=}, {high=})"
        else:
            value, text = Input.mask(shape, dtype), f"Input.mask({written}, {dtype!r})"
        found[name] = Code(value, text, named_code.ours("Input"))
    return found
