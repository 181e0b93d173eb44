"""Whatever a test or an option declares, the answer is a verdict or a usage error.

DECLARATIONS=5000 in the environment tries that many of each kind.
"""

import importlib.util
import os
import random
import re
import traceback
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import torch

from pytest_convert import ConversionFailure, Dim, Input, UsageError
from pytest_convert.plugin.ledger import LEDGER
from tests.conftest import ORT
from tests.verdicts.kit import graph

COUNT = int(os.environ.get("DECLARATIONS", "0"))
ODD = [
    *(None, True, False, 0, 1, -1, 3, 2**31, 2**70, 0.5, -2.5, 1e300, float("nan"), float("inf")),
    *(
        1j,
        Fraction(1, 2),
        np.int64(3),
        np.uint8(200),
        np.float32(0.5),
        np.bool_(True),
        np.str_("n"),
    ),
    *("", " ", "n", "x", "n+1", "n-9", "n//0", "n**2", "a b", "\0", "\udc80", "é", "9" * 30, b"n"),
    *("auto", "float16", "int8", "bool", "bfloat16", "complex64", "str", "f4,f4", ">f4", "uint64"),
    *((), [], {}, set(), {"n"}, range(3), ..., object(), int, torch.float64, Path("nowhere")),
    *(
        np.zeros((2, 4)),
        np.arange(2),
        np.array(3),
        np.array(["a"]),
        [[1], [1, 2]],
        np.zeros((0, 4)),
    ),
    *(torch.ones(2, 4), torch.tensor(2), torch.Size([2, 4]), torch.ones(2, 4).to_sparse()),
    *(torch.ones(2, 4, device="meta"), torch.ones(2, 4, dtype=torch.int64), torch.nn.Tanh()),
    *(lambda *_: None, lambda *_: 1 / 0, lambda *_: np.ones(2), lambda: True),
]


class Call:
    """A call of `Input` or `Dim` that is made only once its arguments are spoilt."""

    def __init__(self, function, **arguments):
        self.function, self.arguments = function, arguments

    def __repr__(self):
        return f"{self.function.__qualname__}(**{self.arguments})"


def spoilt(value, rng):
    """`value`, with one part replaced, dropped, renamed or wrapped."""
    if isinstance(value, Call) and rng.random() < 0.9:
        name = rng.choice(list(value.arguments))
        return Call(value.function, **{**value.arguments, name: spoilt(value.arguments[name], rng)})
    if isinstance(value, dict) and value and rng.random() < 0.85:
        key, chance = rng.choice(list(value)), rng.random()
        rest = {name: item for name, item in value.items() if name != key}
        if chance < 0.1:
            return rest
        if chance < 0.2:
            return {**rest, rng.choice([None, 0, -1, 9, "", "y", "a.b", (1,)]): value[key]}
        return {**value, key: spoilt(value[key], rng)}
    if type(value) in (tuple, list) and value and rng.random() < 0.7:
        index = rng.randrange(len(value))
        return type(value)([*value[:index], spoilt(value[index], rng), *value[index + 1 :]])
    return [value] if rng.random() < 0.05 else rng.choice(ODD)


def made(value):
    if isinstance(value, Call):
        return value.function(**made(value.arguments))
    if isinstance(value, dict):
        return {key: made(item) for key, item in value.items()}
    return type(value)(map(made, value)) if type(value) in (tuple, list) else value


class Model(torch.nn.Module):
    def forward(self, x, extra=None, scale=1.0):
        return x.tanh() * scale


def declarations(path):
    tensor = Call(Input, shape=("n", 4), dtype="float32", low=-1, high=1, make=None)
    shared = {
        "dims": {"n": Call(Dim, low=1, high=4, multiple_of=1)},
        "example": {"n": 2},
        "assume": None,
        "samples": [{"x": np.ones((2, 4))}],
        "examples": 3,
        "targets": ["onnxruntime"],
        "repairs": ["gru"],
        "atol": 1e-3,
        "rtol": {"y": 1e-3},
        "settings": {"onnxruntime": {"threads": 1, "optimization": "all"}},
        "name": "a",
    }
    if importlib.util.find_spec("onnxsim"):  # Else asking for it stops the run.
        shared["simplify"] = None
    few = {"examples": 3, "dims": {"n": (1, 4)}}
    lengths = Call(Input.lengths, batch="n", max=4, sorted=True, min=1, dtype="int64")
    mask = Call(Input.mask, shape=("n", 4), dtype="int64", min=1, side="both")
    script = {"args": (torch.ones(2, 4),), "input_names": ["x"], "output_names": ["y"]}
    return [
        (Model(), {"inputs": {"x": tensor}, "examples": 3}),
        (Model(), {"inputs": {"x": ("n", 4), "extra": lengths}, **few}),
        (Model(), {"inputs": {"x": ("n", 4), "extra": [mask]}, **few}),
        (Model(), {"inputs": {"x": ("n", 4)}, "output_names": ["y"], **shared}),
        (Model(), {"samples": [{"x": torch.randn(2, 4)}], "kwargs": {"scale": 2}, "examples": 3}),
        (Model(), {**script, "dynamic_axes": {"x": {0: "n"}, "y": [0]}, "examples": 3}),
        (Model(), {**script, "export": {"do_constant_folding": True}, "dynamic_shapes": None}),
        (path, {"inputs": {"x": tensor}, "reference": Model(), "artifacts": {}, **few}),
        (path, {"artifacts": {"paddle": path}, **shared}),
    ]


def test_any_arguments_of_a_fixture(request, tmp_path, convert_roundtrip, convert_onnx):
    path = graph(tmp_path / "m.onnx", "g (float[n,4] x) => (float[n,4] y) { y = Tanh(x) }")
    escaped, verdicts = {}, 0
    for seed in range(COUNT or 150):
        rng = random.Random(seed)
        source, given = rng.choice(declarations(path))
        check = convert_onnx if source is path else convert_roundtrip
        if rng.random() < 0.03:
            source = rng.choice(ODD)
        for name in rng.choices(list(given), k=rng.choice([1, 1, 2])):
            given = {**given, name: spoilt(given[name], rng)}
        if isinstance(given.get("examples"), (int, np.integer)) and given["examples"] > 9:
            continue  # It is valid, and would be obeyed.
        try:
            check(source, **made({"targets": "onnxruntime", **given})).to_json()
            verdicts += 1
        except (UsageError, ConversionFailure):
            pass
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-3:]
            escaped.setdefault(str([(f.name, f.lineno) for f in place]), (seed, error, given))
    request.node.stash[LEDGER].results.clear()  # They would fill the run's table.
    assert escaped == {}
    assert verdicts > 0


WORDS = [
    *("", " ", ",", "0", "-1", "3", "1.5", "1e999", "nan", "9" * 5000, "9" * 18, "²", "٣", "é"),
    *("a=1", "a=", "=1", "n=" + "9" * 5000, "11-9", "9-", "7-99", "auto", "both", "off", "cpu"),
    *(".", "test_it.py", "test_it.py/x", "x" * 300, "~nobody-at-all/x", "'", "%", "a\nb", "loop"),
]
TOML = ["0", "-1", "2.5", "inf", "true", "false", "[]", "[[1]]", "[1, 'a']", "{}", "{n = 2}"]
TOML += ["1979-05-27", '"\\u0000"', "''", "'.x'", "'a b'"]
OPTIONS = (
    "opsets device targets exporter examples seed sizes draw repairs paddle-python lite-python"
)
OPTIONS += " timeout max-input-mb diagnosis cache keep json html baseline"


def faults(result):
    text = "\n".join([*result.outlines, *result.errlines])
    is_ours = "pytest_convert/" in text and ("Traceback" in text or "\nE   " in text)
    return text[-1500:] if is_ours or "INTERNALERROR" in text else None


def test_any_option(project):
    (project.path / "loop").symlink_to("loop")
    project.write(
        """
        @pytest.mark.convert_zoo("dense")
        def test_it(convert_roundtrip, zoo_model):
            convert_roundtrip(Good(), {"x": ("n", 4)}, examples=2)
        """
    )
    escaped = {}
    for seed in range(COUNT // 5 or 25):
        rng, toml, words = random.Random(seed), "", []
        if rng.random() < 0.5:
            words = [f"--convert-{rng.choice(OPTIONS.split())}={rng.choice(WORDS)}"]
        else:
            key = rng.choice([*OPTIONS.split(), "zoo", "update-baseline"]).replace("-", "_")
            toml = f"convert_{key} = {rng.choice(TOML)}"
        table = rng.choice(["tool.pytest", "tool.pytest.ini_options"])
        project.pytester.makepyprojecttoml(f"[{table}]\n{toml}")
        targets = [] if "convert_targets" in toml else [ORT]
        run = project.pytester.runpytest_inprocess
        if words == ["--convert-exporter=both"]:  # torch's compiler cannot be imported twice.
            run = project.pytester.runpytest_subprocess
        if text := faults(run("--tb=short", *targets, *words)):
            escaped[f"{words!s:.60}{toml}"] = text
    assert escaped == {}


def test_any_marker(project):
    keywords = {
        "convert_opsets": ["min", "max", "other"],
        "convert_devices": ["other"],
        "convert_zoo": ["other"],
        "convert_xfail": ["reason", "target", "stage", "opsets", "devices", "versions", "exporter"],
    }
    project.write(
        f"""
        import random
        from tests.test_any_declaration import spoilt

        def marked(seed):
            rng = random.Random(seed)
            name, keywords = rng.choice({list(keywords.items())})
            args = ["why"] if name == "convert_xfail" else []
            kwargs = {{}}
            value = spoilt(rng.choice([11, [11, 13], "cpu", {{"torch": ">2"}}]), rng)
            if rng.random() < 0.4:
                args = [value]
            else:
                kwargs = {{rng.choice(keywords): value}}

            class Test:
                pytestmark = [getattr(pytest.mark, name).with_args(*args, **kwargs)]

                def test_it(self, convert_roundtrip, zoo_model):
                    if zoo_model.name == "dense":
                        convert_roundtrip(Good(), {{"x": (2, 4)}}, examples=2)
            return Test

        globals().update({{f"Test{{seed}}": marked(seed) for seed in range({COUNT // 5 or 40})}})
        """
    )
    result = project.run(ORT, "--tb=short", "--continue-on-collection-errors")
    raised = set(
        re.findall(r"^E   ([\w.]*(?:Error|Failure|Exception))\b", str(result.stdout), re.M)
    )
    ours = {"pytest_convert.core.errors.UsageError", "pytest_convert.core.errors.ConversionFailure"}
    assert raised <= ours
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    assert result.parseoutcomes()["passed"] > 0
