"""Stock X2Paddle against repairs="auto", on three sets.

python -m benchmarks.repairs [models] [corpus] [recurrent] [other-models]
"""

from __future__ import annotations

import collections
import contextlib
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pytest_convert import Result
from pytest_convert.backends.paddle.repairs import REPAIRS
from pytest_convert.backends.repair import select
from pytest_convert.backends.session import Session
from pytest_convert.backends.target import Artifact
from pytest_convert.core.config import Config
from pytest_convert.core.errors import StageError
from pytest_convert.engine.toolchain import Toolchain
from pytest_convert.graph import Graph
from tests import architectures, cases, engine, recurrent

Cells = Iterator[tuple[str, Any, dict[str, Any]]]


def pretrained(named: dict[str, architectures.Architecture], opsets: tuple[int, ...]) -> Cells:
    for name, architecture in named.items():
        if architecture.checkpoint:
            model = architecture.pretrained()
            for opset in opsets:
                yield f"{name} at {opset}", model, {"opset": opset, **architecture.arguments(model)}


def corpus() -> Cells:
    for case in cases.FAULTS:
        if case.target == "paddle":
            yield case.name, case.build(), {"opset": case.opset, **case.arguments}


def family() -> Cells:
    for member in recurrent.FAMILY:
        model, arguments = recurrent.member(*member)
        yield " ".join(map(str, member)), model, {"opset": 14, **arguments}
    yield "decoder step", recurrent.DecoderStep(), {"opset": 14, **recurrent.DECODER}


def latency(toolchain: Toolchain, folder: Path, result: Result) -> float | None:
    """The repaired model's latency over the stock conversion's, where that one runs at all."""
    import onnx

    target, outcome = toolchain.target("paddle"), result.targets["paddle"]
    graph = Graph(result.artifacts["onnx"])
    largest = sorted(result.artifacts["onnx"].parent.glob("test_data_set_*"))[-1]
    tensors = map(onnx.load_tensor, largest.glob("input_*.pb"))
    arrays = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in tensors}

    def timed(artifact: Artifact, settings: Any) -> float:
        with Session(target, artifact, "cpu", settings) as session:
            times = []
            for _ in range(31):
                begun = time.perf_counter()
                session.run(arrays, 20)
                times.append(time.perf_counter() - begun)
        return statistics.median(times)

    try:
        stock = timed(target.prepare(graph, folder / "stock", select(None, REPAIRS)), {})
    except StageError:
        return None
    repairs = [name for name in outcome.repairs if not REPAIRS[name].settings]
    return timed(target.prepare(graph, folder / "repaired", repairs), outcome.settings) / stock


def compare(toolchain: Toolchain, title: str, cells: Cells) -> bool:
    count: collections.Counter[str] = collections.Counter()
    for name, model, given in cells:
        with tempfile.TemporaryDirectory() as scratch:
            folder, begun = Path(scratch), time.perf_counter()
            toolchain.config = Config(diagnosis=False, keep=folder / "kept")
            stock = engine.check(toolchain, folder, model, targets="paddle", id="stock", **given).ok
            result = engine.check(toolchain, folder, model, repairs="auto", **given)
            paddle = result.targets["paddle"]
            ratio = latency(toolchain, folder, result) if result.ok and not stock else None
            count.update(cells=1, stock=stock, repaired=result.ok)
            told = [f"{n} fails: {o.cause}" for n, o in result.targets.items() if o.stage] or [
                "passes"
            ]
            told += [
                f"{o.tolerance_used:.0%} of {n}'s tolerance"
                for n, o in result.targets.items()
                if not o.stage
            ]
            told += [f"latency {ratio:.2f}x stock"] if ratio else []
            print(
                f"  {name}: {'; '.join(told)}; {', '.join(paddle.repairs)};",
                f"{time.perf_counter() - begun:.0f} s",
            )
    print(f"{title}: stock {count['stock']}, repaired {count['repaired']}, of {count['cells']}")
    return count["repaired"] == count["cells"]


def main() -> int:
    with contextlib.closing(Toolchain(Config())) as toolchain:
        sets = {
            "models": lambda: compare(
                toolchain, "models", pretrained(architectures.NAMED, (14, 17))
            ),
            "corpus": lambda: compare(toolchain, "corpus", corpus()),
            "recurrent": lambda: compare(toolchain, "recurrent", family()),
            "other-models": lambda: compare(
                toolchain, "other models", pretrained(architectures.OTHERS, (17,))
            ),
        }
        met = [sets[name]() for name in sys.argv[1:] or list(sets)[:3]]
    return not all(met)


if __name__ == "__main__":
    sys.exit(main())
