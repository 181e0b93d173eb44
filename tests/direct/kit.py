"""Running small graphs through the direct converter, against outputs that are known."""

import itertools
from dataclasses import dataclass

import numpy as np
import onnx

from pytest_convert.backends.host import Deployment
from pytest_convert.backends.session import Session
from pytest_convert.core.errors import StageError
from pytest_convert.graph import Graph

FORMS = ("constants", "inputs", "dynamic")
"""The operands after the first are weights, or inputs, or weights behind an input of any size."""
WITH_AND_WITHOUT_ONEDNN = ({}, {"onednn": False})


@dataclass(frozen=True)
class Case:
    name: str
    model: onnx.ModelProto
    inputs: dict
    answers: list
    """Lists of outputs, of which any one is right."""
    rtol: float = 1e-3
    atol: float = 1e-5


def in_form(model, arrays, form):
    """A copy of the model, and the arrays that are still to be fed."""
    model = onnx.ModelProto.FromString(model.SerializeToString())
    graph = model.graph
    if form != "inputs":
        graph.initializer.extend(
            onnx.numpy_helper.from_array(arrays[value.name], value.name)
            for value in graph.input[1:]
        )
        model.ir_version = max(model.ir_version, 4)
        del graph.input[1:]
    # A vector of integers may be a shape, whose length is a rank.
    if form == "dynamic" and graph.input:
        first = arrays[graph.input[0].name]
        if first.ndim != 1 or first.dtype != np.int64:
            for axis, dim in enumerate(graph.input[0].type.tensor_type.shape.dim):
                dim.dim_param = f"axis{axis}"
    return model, {value.name: arrays[value.name] for value in graph.input}


def in_paddle(toolchain, folder, model, feeds, repairs=("direct",), settings=({},)):
    """The outputs under each of the settings, for each of the feeds. May raise `StageError`."""
    folder.mkdir(parents=True)
    onnx.save(model, folder / "model.onnx")
    ranges = {
        name: [
            (min(sizes), max(sizes))
            for sizes in zip(*(it[name].shape for it in feeds), strict=True)
        ]
        for name in feeds[0]
    }
    target = toolchain.target("paddle", Deployment(ranges=ranges))
    artifact = target.prepare(Graph(folder / "model.onnx"), folder / "paddle", repairs)
    for each in settings:
        with Session(target, artifact, "cpu", each) as session:
            yield [session.run(arrays, 20) for arrays in feeds]


def difference(got, wanted, rtol, atol):
    """None if they agree."""
    layouts = [[(array.shape, array.dtype.name) for array in arrays] for arrays in (got, wanted)]
    if layouts[0] != layouts[1]:
        return f"{layouts[0]}, expected {layouts[1]}"
    for index, (a, b) in enumerate(zip(got, wanted, strict=True)):
        if a.dtype.kind == "f":
            step = np.finfo(a.dtype).eps * np.abs(b[np.isfinite(b)]).max(initial=0)
            same = np.isclose(a, b, rtol, max(atol, 2 * step), equal_nan=True)
        else:
            same = a == b
        if not same.all():
            return f"output {index} has {a[~same][:4]}, expected {b[~same][:4]}"
    return None


def _side_by_side(models):
    """One graph that holds them all, each under a prefix. They share an opset."""
    whole = onnx.ModelProto(ir_version=max(model.ir_version for model in models))
    whole.opset_import.extend(models[0].opset_import)
    for index, model in enumerate(models):
        whole.graph.MergeFrom(onnx.compose.add_prefix_graph(model.graph, f"m{index}_"))
    return whole


def verdicts(toolchain, folder, rows, **how):
    """For each pair of a case and a form: "passed", "wrong" or "refused", and a word on why.

    A conversion and a load take far longer than a node does, so the rows go through them together.
    They are halved until what is refused stands alone.
    """
    formed = [in_form(case.model, case.inputs, form) for case, form in rows]
    model = _side_by_side([model for model, _ in formed])
    arrays = [array for _, feeds in formed for array in feeds.values()]
    feeds = dict(zip([value.name for value in model.graph.input], arrays, strict=True))
    try:
        # A run on other values comes first, to show what Paddle keeps from it or writes over.
        others = {name: x * 1.5 if _is_data(x) else x for name, x in feeds.items()}
        runs = [got for _, got in in_paddle(toolchain, folder, model, [others, feeds], **how)]
    except StageError as error:
        if len(rows) == 1:
            return [("refused", error.cause)]
        halves = enumerate([rows[: len(rows) // 2], rows[len(rows) // 2 :]])
        return [
            it for n, half in halves for it in verdicts(toolchain, folder / str(n), half, **how)
        ]
    found = []
    for case, _ in rows:
        own = [[got.pop(0) for _ in case.model.graph.output] for got in runs]
        faults = [fault(case, got) for got in own]
        first = next(filter(None, faults), None)
        found.append(("wrong", first) if first else ("passed", ""))
    return found


def _is_data(array):
    return array.dtype.kind == "f" and array.ndim > 0


def fault(case, got):
    faults = [difference(got, wanted, case.rtol, case.atol) for wanted in case.answers]
    return faults[0] if all(faults) else None


def batches(rows, size=16):
    by_opset = sorted(rows, key=_opset)
    for _, group in itertools.groupby(by_opset, _opset):
        same = list(group)
        yield from (same[start : start + size] for start in range(0, len(same), size))


def _opset(row):
    return row[0].model.opset_import[0].version
