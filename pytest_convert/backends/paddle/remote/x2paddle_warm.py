"""Importing this in a fork server does once what each conversion would otherwise repeat."""

from paddle.jit.dy2static import convert_call_func

from pytest_convert.core import imports

# X2Paddle's decoder and mappers are left out: whether they import depends on the `onnx-api` shim.
imports.preload(
    [
        "x2paddle.convert",
        "x2paddle.decoder.onnx_shape_inference",
        "x2paddle.optimizer.optimizer",
        "pytest_convert.backends.paddle.remote.x2paddle_run",
    ]
)
# On its first call, Paddle's translator lists every function in numpy and in much of Python's own
# library. That takes longer than converting a small model.
convert_call_func.is_unsupported(lambda: None)
