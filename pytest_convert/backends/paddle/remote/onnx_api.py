"""Lets X2Paddle start beside a current onnx."""

from __future__ import annotations

import importlib
import importlib.util
import sys
import types


def patch() -> bool:
    """Returns whether it was needed."""
    import onnx

    needed = not hasattr(onnx, "version")
    importlib.import_module("onnx.version")
    if importlib.util.find_spec("onnx.mapping") is None:
        mapping = types.ModuleType("onnx.mapping")
        vars(mapping)["TENSOR_TYPE_TO_NP_TYPE"] = {
            kind: onnx.helper.tensor_dtype_to_np_dtype(kind)
            for kind in onnx.helper.get_all_tensor_dtypes()
        }
        sys.modules[mapping.__name__] = vars(onnx)["mapping"] = mapping
        needed = True
    return needed
