"""Running PyTorch in full float32, whatever the project has set.

torch has two sets of flags for this: the old `allow_tf32` and matmul precision, and a tree of
`fp32_precision`, in which "none" inherits. Reading an old flag raises while the two disagree, and
`torch.export` reads one. So both sets are set, and both are put back. That goes through `torch._C`,
as torch's own `flags()` do: the properties raise after `torch.backends.disable_global_flags()`.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import torch

Flag = tuple[str, str]

_TREE = (
    ("generic", "all"),
    *((backend, op) for backend in ("cuda", "mkldnn") for op in ("all", "matmul", "conv", "rnn")),
)
"""Each flag comes before those that inherit from it."""


@contextlib.contextmanager
def full_float32() -> Iterator[None]:
    tree = _TREE if hasattr(torch._C, "_get_fp32_precision_getter") else ()
    before = {flag: _get(flag) for flag in tree}
    stated = _clear(tree)
    cudnn_tf32, matmul = _cudnn_allows_tf32(), torch.get_float32_matmul_precision()
    torch._C._set_cudnn_allow_tf32(False)
    torch.set_float32_matmul_precision("highest")
    try:
        yield
    finally:
        torch._C._set_cudnn_allow_tf32(cudnn_tf32)
        torch.set_float32_matmul_precision(matmul)
        for flag in tree:
            _set(flag, stated[flag])
            # Until it is first set, cuDNN's flag reads as TF32 but inherits all the same.
            if _get(flag) != before[flag]:
                _set(flag, before[flag])


def _clear(tree: tuple[Flag, ...]) -> dict[Flag, str]:
    """Unset each flag. Returns its own value, which shows once those above it are unset."""
    stated = {}
    for flag in tree:
        stated[flag] = _get(flag)
        _set(flag, "none")
    return stated


def _cudnn_allows_tf32() -> bool:
    """The old flag. With the tree cleared, reading it raises just when it is on."""
    try:
        return bool(torch._C._get_cudnn_allow_tf32())
    except RuntimeError:
        return True


def _get(flag: Flag) -> str:
    return str(torch._C._get_fp32_precision_getter(*flag))


def _set(flag: Flag, value: str) -> None:
    torch._C._set_fp32_precision_setter(*flag, value)
