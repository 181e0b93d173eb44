"""How long the direct converter takes, how much memory, and how fast its model is."""

from __future__ import annotations

import contextlib
import json
import statistics
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pytest_convert.backends.paddle import direct_conversion
from pytest_convert.core.arrays import Array
from pytest_convert.core.results import Stage
from pytest_convert.engine.toolchain import Toolchain
from pytest_convert.graph import Graph
from tests import architectures

_MOST_SECONDS = {"minilm": 5 / 5, "llama": 81 / 5}
"""A fifth of what patching X2Paddle took on the same two cores."""
_MOST_MEMORY = 2.5
_MOST_LATENCY = {(1, 16): 1.5, (4, 128): 1.15}
_REMOTE = "benchmarks.direct.measuring"


class _Text(torch.nn.Module):
    def __init__(self, model: torch.nn.Module, **kwargs: Any) -> None:
        super().__init__()
        self.model, self.kwargs = model, kwargs

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> Any:
        return self.model(input_ids=input_ids, attention_mask=attention_mask, **self.kwargs)[0]


def export(name: str, path: Path) -> Graph:
    architecture = {**architectures.NAMED, **architectures.OTHERS}[name]
    model = _Text(architecture.pretrained(), **architecture.kwargs).eval()
    mask = torch.ones(2, 9, dtype=torch.int64)
    mask[1, 5:] = 0
    names = ["input_ids", "attention_mask"]
    axes = {each: {0: "batch", 1: "seq"} for each in names}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            model,
            (mask * 7, mask),
            path,
            input_names=names,
            dynamic_axes=axes,
            opset_version=17,
            dynamo=False,
        )
    return Graph(path)


def _converts_quickly(toolchain: Toolchain, name: str, graph: Graph, folder: Path) -> bool:
    target, times = toolchain.target("paddle"), []
    for index in range(4):  # The first also imports Paddle.
        begun = time.perf_counter()
        target.prepare(graph, folder / str(index), ["direct"])
        times.append(time.perf_counter() - begun)
    seconds = statistics.median(times[1:])
    launcher = target.launcher()
    launcher.preload([direct_conversion.MODULE])
    with contextlib.closing(launcher.worker()) as worker:
        arguments = {
            "path": str(graph.path),
            "folder": str(folder / "measured"),
            "names": graph.input_names,
        }
        grown = worker.call(Stage.CONVERT, 600, f"{_REMOTE}:memory", **arguments) / graph.size
    ops = json.loads((folder / "0/model.json").read_text())["program"]["regions"][0]["blocks"][0][
        "ops"
    ]
    count = sum(op["#"] != "p" for op in ops)
    print(
        f"{name}: converts in {seconds:.1f} s, in {grown:.2f}x its weights;",
        f"{len(graph.model.graph)} nodes become {count} ops",
    )
    return seconds <= _MOST_SECONDS[name] and grown <= _MOST_MEMORY


def _runs_quickly(toolchain: Toolchain, graph: Graph, program: Path) -> bool:
    met = []
    for shape, most in _MOST_LATENCY.items():
        ids = np.random.default_rng(0).integers(1000, 30000, shape)
        arrays: list[Array] = [ids, np.ones(shape, np.int64)]
        with contextlib.closing(toolchain.target("paddle").launcher().worker()) as worker:
            paths = {"onnx": str(graph.path), "paddle": str(program)}
            worker.send(Stage.RUN, 600, f"{_REMOTE}:latencies", arrays, **paths)
            ours, theirs = worker.receive(Stage.RUN)[0]
        print(f"minilm at {shape}: {ours * 1e3:.1f} ms, {ours / theirs:.2f}x ONNX Runtime's")
        met.append(ours / theirs <= most)
    return all(met)


def measure(toolchain: Toolchain) -> bool:
    met = []
    for name in _MOST_SECONDS:
        with tempfile.TemporaryDirectory() as scratch:
            graph = export(name, Path(scratch, "model.onnx"))
            met.append(_converts_quickly(toolchain, name, graph, Path(scratch)))
            if name == "minilm":
                met.append(_runs_quickly(toolchain, graph, Path(scratch, "0", "model.json")))
    return all(met)
