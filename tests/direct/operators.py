"""ONNX's own operator tests, as the installed package generates them."""

import functools
import warnings

import numpy as np
import onnx

from tests.direct.kit import Case

_KINDS = {
    getattr(onnx.TensorProto, name)
    for name in (
        *("FLOAT16", "FLOAT", "DOUBLE", "BOOL", "INT8", "INT16", "INT32", "INT64"),
        *("UINT8", "UINT16", "UINT32", "UINT64"),
    )
}


@functools.cache
def cases():
    """By name, those of ONNX's own domain from opset 7 that take and give only such tensors."""
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = [_case(test) for test in collect_testcases(None) if _is_wanted(test)]
    return {case.name: case for case in found}


def _is_wanted(test):
    graph, opsets = test.model.graph, test.model.opset_import
    if "_expanded" in test.name or [(it.domain, it.version >= 7) for it in opsets] != [("", True)]:
        return False
    return all(
        value.type.tensor_type.elem_type in _KINDS for value in [*graph.input, *graph.output]
    )


def _case(test):
    inputs, outputs = (list(map(_array, arrays)) for arrays in test.data_sets[0])
    named = dict(zip([value.name for value in test.model.graph.input], inputs, strict=True))
    return Case(test.name.removeprefix("test_"), test.model, named, [outputs], test.rtol)


def _array(given):
    if isinstance(given, onnx.TensorProto):
        return onnx.numpy_helper.to_array(given)
    return np.asarray(given)
