"""ONNX's own operator tests, as the installed package generates them."""

import warnings

import numpy as np
import onnx

from pytest_convert.backends.paddle.repairs import REPAIRS
from pytest_convert.backends.repair import select
from pytest_convert.backends.session import Session
from pytest_convert.core.errors import StageError
from pytest_convert.graph import Graph

KINDS = {getattr(onnx.TensorProto, name) for name in ("FLOAT", "INT32", "INT64", "BOOL")}


def cases():
    """Opsets 7 to 17, in four dtypes, and not the expanded twins."""
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = collect_testcases(None)
    return [
        case
        for case in found
        if "_expanded" not in case.name
        and [(o.domain, 7 <= o.version <= 17) for o in case.model.opset_import] == [("", True)]
        and all(
            v.type.tensor_type.elem_type in KINDS
            for v in [*case.model.graph.input, *case.model.graph.output]
        )
    ]


def verdict(toolchain, folder, case, repairs):
    """ "passed", "wrong" or "refused", and a word on why. Inputs after the first become weights."""
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    inputs, wanted = ([np.asarray(array) for array in arrays] for arrays in case.data_sets[0])
    names = [value.name for value in model.graph.input]
    model.graph.initializer.extend(map(onnx.numpy_helper.from_array, inputs[1:], names[1:]))
    if model.ir_version > 3:
        del model.graph.input[1:]
    folder.mkdir()
    onnx.save(model, folder / "model.onnx")
    target = toolchain.target("paddle")
    try:
        allowed = [name for name in select(repairs, REPAIRS) if not REPAIRS[name].settings]
        artifact = target.prepare(Graph(folder / "model.onnx"), folder / "paddle", allowed)
    except StageError as error:
        return "refused", error.cause
    for settings in [{}, {"onednn": False}][: 2 if repairs else 1]:
        try:
            with Session(target, artifact, "cpu", settings) as session:
                got = session.run(dict(zip(names[:1], inputs, strict=False)), 20)
        except StageError as error:
            found = "refused", error.cause
            continue
        layouts = [
            [(array.shape, array.dtype.name) for array in arrays] for arrays in (got, wanted)
        ]
        if layouts[0] != layouts[1]:
            found = "wrong", f"{layouts[0]}, expected {layouts[1]}"
        elif all(
            np.allclose(a, b, case.rtol, 1e-5, True) for a, b in zip(got, wanted, strict=True)
        ):
            return "passed", ""
        else:
            found = "wrong", "values"
    return found
