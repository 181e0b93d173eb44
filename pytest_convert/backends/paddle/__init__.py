"""PaddlePaddle, on what X2Paddle makes of the model."""

from pytest_convert.core.options import Option

TARGETS = (
    "inference:Paddle",
    "dygraph:PaddleDygraph",
    "lite:PaddleLite",
    "pytorch2paddle:PyTorch2Paddle",
)
OPTIONS = (
    Option(
        "paddle-python",
        "PATH",
        "an interpreter that has Paddle and X2Paddle (default: this one)",
        lambda given: given.program,
    ),
    Option(
        "lite-python",
        "PATH",
        "an interpreter that has Paddle-Lite (default: this one)",
        lambda given: given.program,
    ),
)
