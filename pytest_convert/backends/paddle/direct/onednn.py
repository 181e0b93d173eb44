"""Working round the faults of oneDNN, which Paddle Inference gives float32 ops to by default.

Some of its kernels throw or crash on an empty tensor, and all do on one of a high rank. It takes
no float64, so such a call is made in float64. That changes no value that is only moved.

The other faults lie between two ops, and an `assign` between them avoids each:

- Paddle hands a result of oneDNN to each of its own kernels as a new tensor in the same memory. It
  takes that for the tensor's last use, and may compute in place, over what another op has yet to
  read. It counts the uses of an `assign` rightly.
- Its fusions do not look at types. In any but float32, the fused op is missing, or it leaves out
  its activation. On an empty tensor it throws or crashes.
- An addition that is fused into a matrix product cannot broadcast that product.
- A product and a sum that are fused into a linear layer keep the weights of their first run.
- A reshape that is fused into a transpose of constants leaves that with the wrong rank.
- A convolution leaves its result in another order in memory, and most ops keep that order. A matrix
  product and a layer norm read it as if it were the plain one, and a slice can throw.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import paddle
from paddle.nn import functional

from pytest_convert.backends.paddle.direct import releases, sizes
from pytest_convert.backends.paddle.direct.program import Call, Result
from pytest_convert.backends.paddle.direct.sizes import Dims, Size

Function = Callable[..., Any]
_HIGHEST_RANK = 6
_FAIL_ON_EMPTY = {
    paddle.reshape,
    paddle.transpose,
    paddle.slice,
    releases.concat,
    paddle.clip,
    paddle.round,
    functional.softmax,
}
_NEVER_IN_PLACE = {
    *(paddle.matmul, releases.concat, paddle.transpose, paddle.slice),
    *(paddle.gather, paddle.index_select),
    *(paddle.sum, paddle.mean, paddle.amax, paddle.amin, paddle.isnan),
    *(functional.max_pool2d, functional.avg_pool2d, functional.adaptive_avg_pool2d),
}
_REORDER: set[Function] = set()
_NEED_PLAIN_ORDER = {paddle.matmul, paddle.slice}
_FUSED_WITH_MOST = {paddle.matmul, paddle.transpose}
BINARY = {paddle.add, paddle.subtract, paddle.multiply}
_FUSED_WITH_ACTIVATIONS = {*BINARY, paddle.divide}
_ACTIVATIONS = {
    *(paddle.abs, paddle.sqrt, paddle.tanh, paddle.clip, functional.sigmoid, functional.relu),
    *(functional.leaky_relu, functional.gelu, functional.silu),
    *(functional.hardsigmoid, functional.hardswish),
}


def _marker(functions: set[Function]) -> Callable[[Function], Function]:
    def mark(function: Function) -> Function:
        functions.add(function)
        return function

    return mark


fails_on_empty = _marker(_FAIL_ON_EMPTY)
never_in_place = _marker(_NEVER_IN_PLACE)
fused_with_most = _marker(_FUSED_WITH_MOST)
reorders = _marker(_REORDER)
needs_plain_order = _marker(_NEED_PLAIN_ORDER)


def would_fail(function: Function, dims: Sequence[Size], ranks: Iterable[int]) -> bool:
    """For a call with a float32 result of these sizes, and operands of these ranks."""
    if max([len(dims), *ranks]) > _HIGHEST_RANK:
        return function is not paddle.cast
    return function in _FAIL_ON_EMPTY and sizes.often_empty(dims)


def operand_shapes(shapes: Sequence[Dims], dims: Dims) -> list[Dims]:
    """Shapes for the operands of a `BINARY` op that give the same values, and that oneDNN takes.

    It throws where both broadcast and their ranks differ. With more than three axes, it is a
    hundred times slower where one is constant along the last axis, unless that one is by channel.
    """
    padded = [(1,) * (len(dims) - len(shape)) + shape for shape in shapes]
    if dims not in shapes:
        return padded
    narrow = padded[1] if shapes[0] == dims else padded[0]
    own = [axis for axis, size in enumerate(narrow) if size != 1]
    if len(dims) <= 3 or own in ([], [1]) or narrow[-1] != 1:
        return list(shapes)
    start, end = own[0], own[-1] + 1
    if narrow[start:end] != dims[start:end]:
        return list(shapes)
    whole = tuple(map(sizes.product, (dims[:start], dims[start:end], dims[end:])))
    return [whole if shape == dims else (1, whole[1], 1) for shape in shapes]


@functools.cache
def in_float64(function: Function) -> Function:
    def call(*args: Any, **kwargs: Any) -> Any:
        return paddle.cast(function(*map(_widened, args), **kwargs), "float32")

    return call


def _widened(argument: Any) -> Any:
    if isinstance(argument, list):
        return [_widened(each) for each in argument]
    return paddle.cast(argument, "float64") if _is_float32(argument) else argument


def _is_float32(value: Any) -> bool:
    return str(getattr(value, "dtype", "")).lower().endswith(("float32", "fp32"))


class Copies:
    """Says which results must pass through an `assign`. It is asked about each, in order."""

    def __init__(self) -> None:
        self._reordered: set[Result] = set()

    def needed(self, result: Result, value: Any, readers: Sequence[Call | None]) -> bool:
        """`readers` read the result in turn. None stands for a use that is not a call."""
        assert result.call is not None
        maker = result.call.function
        functions = [reader and reader.function for reader in readers]
        is_shared = any(function not in _NEVER_IN_PLACE for function in functions[:-1])
        is_fused = maker in _FUSED_WITH_MOST
        if maker in _FUSED_WITH_ACTIVATIONS:
            is_fused = not _ACTIVATIONS.isdisjoint(functions)
        if not _is_float32(value):
            return is_fused or (maker is paddle.cast and is_shared)
        if is_fused and sizes.often_empty(result.dims):
            return True
        if not result.varies and maker is paddle.transpose and paddle.reshape in functions:
            return True
        if maker is paddle.matmul and _would_be_kept(result, readers):
            return True
        if is_shared or (_is_product(result) and _is_broadcast(result, readers)):
            return True
        if maker in _REORDER or not self._reordered.isdisjoint(result.call.operands()):
            if not _NEED_PLAIN_ORDER.isdisjoint(functions):
                return True
            self._reordered.add(result)
        return False


def _sums(readers: Sequence[Call | None]) -> list[Call]:
    return [call for call in readers if call is not None and call.function is paddle.add]


def _would_be_kept(product: Result, readers: Sequence[Call | None]) -> bool:
    """Whether it would become a linear layer whose weight or bias depends on an input."""
    assert product.call is not None
    weight = product.call.args[1]
    terms = [it for call in _sums(readers) for it in call.args]
    biases = [it for it in terms if it is not product and len(it.dims) <= 2]
    if len(weight.dims) != 2 or not biases:
        return False
    return any(isinstance(it, Result) and it.varies for it in [weight, *biases])


def _is_product(operand: Any) -> bool:
    """Whether it is a matrix product, with or without what has been fused into that."""
    call = getattr(operand, "call", None)
    if call is not None and (call.function is paddle.add or call.function in _ACTIVATIONS):
        return any(_is_plain_product(each) for each in call.args)
    return _is_plain_product(operand)


def _is_plain_product(operand: Any) -> bool:
    call = getattr(operand, "call", None)
    return call is not None and call.function is paddle.matmul


def _is_broadcast(result: Result, readers: Sequence[Call | None]) -> bool:
    shapes = [call.results[0].dims for call in _sums(readers)]
    if any(len(dims) != len(result.dims) for dims in shapes):
        return True
    pairs = (pair for dims in shapes for pair in zip(result.dims, dims, strict=True))
    return any(own == 1 and size != 1 for own, size in pairs)
