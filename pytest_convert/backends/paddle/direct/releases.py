"""Where Paddle 2 needs other calls than Paddle 3."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import paddle

IS_PADDLE_2 = paddle.__version__.startswith("2.")


def concat(parts: Sequence[Any], axis: int = 0) -> Any:
    """Paddle 2's optimizer crashes on a concat of a parameter."""
    if IS_PADDLE_2:
        parts = [paddle.assign(part) if part.persistable else part for part in parts]
    return paddle.concat(parts, axis)


def drop_own_checks(program: Any) -> None:
    """Paddle 2's `expand` leaves an op behind from a check of its own, which Paddle-Lite lacks."""
    if not IS_PADDLE_2:
        return
    for block in program.blocks:
        for index, op in reversed(list(enumerate(block.ops))):
            if op.type == "size":
                block._remove_op(index)
