"""Where Paddle ran each op. It takes a CPU kernel wherever it has none for the GPU."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from pytest_convert.backends.op_record import OpRecord, Role, is_small

_BOOKKEEPING = {
    *("feed", "fetch", "data", "shadow_feed", "shadow_feed_tensors", "shadow_output"),
    *("memcpy", "memcpy_h2d", "memcpy_d2h", "memcpy_d2h_multi_io", "copy_to", "share_data"),
    *("shape", "shape64", "numel", "size", "assign", "assign_value", "assign_out", "dropout"),
    *("full", "full_int_array", "full_like", "full_with_tensor", "fill_constant", "fill_any_like"),
    *("if", "while", "conditional_block", "select_input", "if_instruction", "while_instruction"),
}
_MOVES = {
    *("reshape", "reshape2", "flatten", "flatten_contiguous_range", "squeeze", "squeeze2"),
    *("unsqueeze", "unsqueeze2", "transpose", "transpose2", "transfer_layout", "expand"),
    *("expand_v2", "tile", "cast", "concat", "stack", "split", "split_with_num", "slice"),
    *("strided_slice", "contiguous", "view_shape"),
    "scale",  # Paddle copies each output of a saved model with one.
}
_KERNEL = re.compile(
    r"\] (?P<op>\w+) API kernel key: \[(?P<backend>\w+), .*, (?P<dtype>\w+)\]"
    r"|\] missing \w+ kernel: .* fallbacking to CPU"
)
_OF_SIZES = ("int32", "int64", "bool")


def from_output(op: str, on_gpu: bool, dtype: str, shape: Sequence[int]) -> OpRecord:
    """An op of a predictor, from one tensor that it made."""
    name, small = _plain(op), is_small(shape)
    return OpRecord(name, on_gpu, _role(name), small, on_sizes=small and dtype in _OF_SIZES)


def from_log(log: str) -> list[OpRecord]:
    """The ops of a dynamic graph. It copies a fallback's result to the GPU, so only its log tells.

    Each op logs the backend that it asks for, and then a second line if it falls back. The log has
    no sizes. An op that asks for the CPU has only operands that are there, as shapes are.
    """
    calls: list[Any] = []
    fell_back: set[int] = set()
    for line in _KERNEL.finditer(log):
        if line["op"]:
            calls.append(line)
        else:
            fell_back.add(len(calls) - 1)
    records = []
    for index, call in enumerate(calls):
        name, asks_for_gpu = _plain(call["op"]), call["backend"].startswith("GPU")
        on_sizes = index not in fell_back and (not asks_for_gpu or call["dtype"] in _OF_SIZES)
        on_gpu = asks_for_gpu and index not in fell_back
        records.append(OpRecord(name, on_gpu, _role(name), small=on_sizes, on_sizes=on_sizes))
    return records


def _plain(op: str) -> str:
    """`add` for Paddle 3's `pd_op.add_:7`, which is in place and its program's eighth."""
    return op.partition(":")[0].rpartition(".")[2].rstrip("_")


def _role(op: str) -> Role:
    if op in _BOOKKEEPING:
        return "bookkeeping"
    return "move" if op in _MOVES else "compute"
