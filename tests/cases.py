"""The corpus, with what is known of each case. The benchmarks read it from here too."""

import json
import runpy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch

from pytest_convert import Input

FOLDER = Path(__file__).with_name("corpus")


def _by_case(name):
    rows = map(json.loads, (FOLDER / name).read_text().splitlines())
    return {row["case"]: row for row in rows}


@dataclass(frozen=True)
class CorpusCase:
    name: str
    truth: dict
    label: dict | None

    @cached_property
    def module(self):
        return runpy.run_path(str(FOLDER / f"{self.name}.py"))

    @property
    def opset(self):
        return self.truth["opset"]

    @property
    def control(self):
        return self.name.startswith("control_")

    @property
    def target(self):
        """The target that shows the case's own fault."""
        return "paddle" if self.truth["onnxruntime"]["outcome"] == "pass" else "onnxruntime"

    def build(self):
        with torch.random.fork_rng():
            torch.manual_seed(0)
            return self.module["build"]()

    @property
    def arguments(self):
        inputs = {name: Input(**declared) for name, declared in self.module["INPUTS"].items()}
        return {"inputs": inputs, "dims": self.module["DIMS"], "example": self.module["EXAMPLE"]}

    def is_placed_by(self, outcome):
        """Whether a diagnosis names the right node or line."""
        if "ops" in self.label:
            return outcome.node is not None and outcome.node.op in self.label["ops"]
        lines = (place.code or "" for place in (outcome.node, outcome.frozen) if place)
        return any(self.label["code"] in line for line in lines)


_LABELS = _by_case("labels.jsonl")
CASES = {n: CorpusCase(n, truth, _LABELS.get(n)) for n, truth in _by_case("truth.jsonl").items()}
FAULTS = [case for case in CASES.values() if not case.control]
CONTROLS = [case for case in CASES.values() if case.control]
