"""A tensor of the graph, its operators, and how a step on tensors is folded or noted."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir
import paddle

from pytest_convert.backends.paddle.direct import dtypes, onednn, program, runtime_sizes, sizes
from pytest_convert.backends.paddle.direct.dtypes import BOOL, INT32, INT64, UINT64, DType
from pytest_convert.backends.paddle.direct.program import Constant, Operand, Result
from pytest_convert.backends.paddle.direct.refusal import Invalid, Unsupported
from pytest_convert.backends.paddle.direct.releases import IS_PADDLE_2
from pytest_convert.backends.paddle.direct.sizes import Dims, Size
from pytest_convert.core.arrays import Array

_LARGEST_FOLDED = 1 << 14
"""In elements. A larger constant would swell the file, and Paddle folds it as it loads."""
LONGEST_SHAPE = 32
"""The most elements of a tensor that is kept as formulas."""
_SIGN_BIT = -(1 << 63)


@dataclass(frozen=True, eq=False)
class Tensor:
    dtype: DType
    source: Operand | Array
    """An array holds formulas of `sizes`."""

    @property
    def dims(self) -> Dims:
        return self.source.shape if isinstance(self.source, np.ndarray) else self.source.dims

    @property
    def rank(self) -> int:
        return len(self.dims)

    @property
    def size(self) -> Size:
        return sizes.product(self.dims)

    @property
    def is_float(self) -> bool:
        return self.dtype in dtypes.FLOATS

    @property
    def varies(self) -> bool:
        """Whether it depends on an input."""
        return not isinstance(self.source, Constant) and getattr(self.source, "varies", True)

    @property
    def known(self) -> Array | None:
        """Its values, if it is a constant or a weight."""
        if isinstance(self.source, Constant):
            return self.source.load().astype(dtypes.carrier(self.dtype), copy=False)
        return None

    @property
    def folded(self) -> Array | None:
        """Its values or formulas, if steps on it are to be computed now. A weight's are not."""
        if isinstance(self.source, np.ndarray):
            return self.source
        if isinstance(self.source, Result) or self.source.trainable or not is_small(self.dims):
            return None
        return self.known

    def axis(self, axis: int) -> int:
        return normal_axis(axis, self.rank)

    def with_size(self, axis: int, *size: Size) -> Dims:
        """Its dims, with these in the place of one."""
        axis = self.axis(axis)
        return (*self.dims[:axis], *size, *self.dims[axis + 1 :])

    def like(self, value: Any) -> Tensor:
        """A number or a size as a scalar of this type. A tensor stays as it is."""
        if isinstance(value, Tensor):
            return value
        if isinstance(value, (float, np.floating)) or sizes.fixed(value):
            return constant(value, self.dtype)
        return from_sizes(value, self.dtype)

    def operand(self) -> Operand:
        """What stands for it in a call, in the type that carries it."""
        carrier, source = dtypes.carrier(self.dtype), self.source
        if isinstance(source, Result):
            return source
        if isinstance(source, Constant):
            made: Operand = source
            held_as = source.dtype
        elif self.dtype == BOOL and source.size == 1:
            made, held_as = runtime_sizes.truth(source.item()), carrier
        else:
            made, held_as = runtime_sizes.vector(source.ravel().tolist()), "int64"
        if made.dims != self.dims:
            made = program.call([self.dims], paddle.reshape, made, self.dims)[0]
        if held_as != carrier:
            made = program.call([self.dims], paddle.cast, made, carrier)[0]
        return made

    def __add__(self, other: Any) -> Tensor:
        other = self.like(other)
        if isinstance(self.source, Constant):  # Paddle fuses a bias only where it comes second.
            self, other = other, self
        return _arithmetic(paddle.add, operator.add, self, other)

    def __sub__(self, other: Any) -> Tensor:
        return _arithmetic(paddle.subtract, operator.sub, self, other)

    def __rsub__(self, other: Any) -> Tensor:
        return self.like(other) - self

    def __mul__(self, other: Any) -> Tensor:
        return _arithmetic(paddle.multiply, operator.mul, self, other)

    def __neg__(self) -> Tensor:
        return self * -1

    def __truediv__(self, other: Any) -> Tensor:
        """For floats."""
        return elementwise(paddle.divide, np.divide, self, other)

    def __rtruediv__(self, other: Any) -> Tensor:
        return self.like(other) / self

    def __lt__(self, other: Any) -> Tensor:
        a, b = ordered(self), ordered(self.like(other))
        return elementwise(paddle.less_than, np.less, a, b, dtype=BOOL, formula=sizes.less)

    def __le__(self, other: Any) -> Tensor:
        a, b = ordered(self), ordered(self.like(other))
        return elementwise(paddle.less_equal, np.less_equal, a, b, dtype=BOOL, formula=_at_most)

    def __gt__(self, other: Any) -> Tensor:
        return self.like(other) < self

    def __ge__(self, other: Any) -> Tensor:
        return self.like(other) <= self

    def equals(self, other: Any) -> Tensor:
        if self.is_float:  # Paddle's `equal` takes floats within 1e-8 of each other for equal.
            both: Tensor = (self <= other) & (self >= other)
            return both
        return elementwise(paddle.equal, np.equal, self, other, dtype=BOOL, formula=sizes.equal)

    def __and__(self, other: Any) -> Tensor:
        if self.dtype == BOOL:
            return elementwise(paddle.logical_and, operator.and_, self, other, formula=sizes.least)
        return elementwise(paddle.bitwise_and, operator.and_, self, other)

    def __or__(self, other: Any) -> Tensor:
        if self.dtype == BOOL:
            return elementwise(paddle.logical_or, operator.or_, self, other, formula=sizes.most)
        return elementwise(paddle.bitwise_or, operator.or_, self, other)

    def __xor__(self, other: Any) -> Tensor:
        function = paddle.logical_xor if self.dtype == BOOL else paddle.bitwise_xor
        return elementwise(function, operator.xor, self, other)

    def __invert__(self) -> Tensor:
        if self.dtype == BOOL:
            return elementwise(paddle.logical_not, np.invert, self, formula=lambda a: 1 - a)
        return wrap(elementwise(paddle.bitwise_not, np.invert, self))


def normal_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise Invalid(f"there is no axis {axis} in a tensor of rank {rank}")
    return axis % rank


def is_small(dims: Sequence[Size]) -> bool:
    return sizes.fixed(*dims) and bool(sizes.product(dims) <= _LARGEST_FOLDED)


def constant(values: Any, dtype: DType = INT64) -> Tensor:
    array = np.asarray(values).astype(dtypes.carrier(dtype))
    return Tensor(dtype, program.constant(array))


def from_onnx(tensor: ir.TensorProtocol, name: str, is_weight: bool = False) -> Tensor:
    dims, dtype = tuple(tensor.shape.numpy()), tensor.dtype
    # Exporters write the numbers in a model's code as scalar initializers. They must not train.
    trainable = is_weight and dtype in dtypes.FLOATS and bool(dims) and 0 not in dims
    if is_small(dims) and not trainable:
        return constant(tensor.numpy(), dtype)
    stored = dtypes.stored(dtype)
    if trainable and program.current().to_train:  # Paddle's optimizers take no float16 on the CPU.
        stored = dtypes.carrier(dtype)

    def load() -> Array:
        array = tensor.numpy().astype(stored, copy=False)
        if isinstance(tensor, ir.ExternalTensor):
            array = array.copy()
            tensor.release()
        return array

    return Tensor(dtype, Constant(dims, stored, load, name, trainable))


def from_array(array: Any, dtype: DType) -> Tensor:
    """The result of a folded step, which holds numbers or formulas."""
    array = np.asarray(array)
    if array.dtype != object or sizes.fixed(*array.flat):
        return constant(array, dtype)
    formulas = np.array([sizes.plain(size) for size in array.flat], object)
    return Tensor(dtype, formulas.reshape(array.shape))


def from_sizes(formulas: Size | Sequence[Size], dtype: DType = INT64) -> Tensor:
    made = from_array(np.array(formulas, object), dtype)
    return made if dtype in (BOOL, INT32, INT64) else Tensor(dtype, made.operand())


def as_sizes(values: Tensor | Sequence[int] | int) -> list[Size]:
    """The integers of an operand, or of the attribute that it was in an older opset."""
    if not isinstance(values, Tensor):
        return [values] if isinstance(values, int) else list(values)
    if not sizes.fixed(*values.dims):
        raise Unsupported("the length of a list of sizes or axes is not known until the model runs")
    if isinstance(values.source, Result):
        return list(program.elements(values.source))
    array = values.source if isinstance(values.source, np.ndarray) else values.known
    assert array is not None
    return [sizes.plain(size) for size in array.flat]


def as_size(value: Tensor | int) -> Size:
    (size,) = as_sizes(value)
    return size


def shape_argument(dims: Sequence[Size]) -> Any:
    """Sizes as Paddle's API takes them: a list if they are all numbers, or else a tensor."""
    if sizes.fixed(*dims):
        return [int(size) for size in dims]
    vector = runtime_sizes.vector(dims)
    if IS_PADDLE_2:  # Paddle-Lite reads every shape as int32.
        return program.call([vector.dims], paddle.cast, vector, "int32")[0]
    return vector


def emit(
    dtype: DType, dims: Sequence[Size], function: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Tensor:
    """Note a call of Paddle's API that gives one tensor."""
    if 0 in dims and not any(isinstance(size, str) for size in dims) and sizes.fixed(*dims):
        return constant(np.zeros([int(size) for size in dims]), dtype)
    ranks = [argument.rank for argument in args if isinstance(argument, Tensor)]
    if dtypes.carrier(dtype) == "float32" and onednn.would_fail(function, dims, ranks):
        function = onednn.in_float64(function)
    return emit_many([(dtype, dims)], function, *args, **kwargs)[0]


def outside_onednn(function: Callable[..., Any], x: Tensor) -> Callable[..., Any]:
    """For a call whose result has the type of `x`."""
    return onednn.in_float64(function) if dtypes.carrier(x.dtype) == "float32" else function


def emit_many(
    outputs: Sequence[tuple[DType, Sequence[Size]]],
    function: Callable[..., Any],
    /,
    *args: Any,
    **kwargs: Any,
) -> list[Tensor]:
    keywords = {name: _operands(value) for name, value in kwargs.items()}
    results = program.call([dims for _, dims in outputs], function, *_operands(args), **keywords)
    return [Tensor(dtype, made) for (dtype, _), made in zip(outputs, results, strict=True)]


def _operands(argument: Any) -> Any:
    if isinstance(argument, (list, tuple)):
        return [_operands(each) for each in argument]
    return argument.operand() if isinstance(argument, Tensor) else argument


def fold(
    dtype: DType,
    operands: Sequence[Tensor],
    on_numbers: Callable[..., Any] | None,
    on_formulas: Callable[..., Any] | None = None,
) -> Tensor | None:
    """The result of a step, if all its operands are known well enough to compute it now."""
    arrays = []
    for operand in operands:
        array = operand.folded
        if array is None:
            return None
        arrays.append(array)
    has_formulas = any(array.dtype == object for array in arrays)
    function = on_formulas if has_formulas else on_numbers
    if function is None:
        return None
    with np.errstate(all="ignore"):
        made = np.asarray(function(*arrays))
    if has_formulas and made.size > LONGEST_SHAPE:
        return None
    return from_array(made, dtype)


def elementwise(
    function: Callable[..., Any],
    on_numbers: Callable[..., Any] | None,
    first: Tensor,
    *others: Any,
    dtype: DType | None = None,
    formula: Callable[..., Size] | None = None,
) -> Tensor:
    """A step on operands that broadcast. A plain number takes the first operand's type."""
    operands = [first, *map(first.like, others)]
    dims = sizes.broadcast(*(operand.dims for operand in operands))
    dtype = first.dtype if dtype is None else dtype
    if is_small(dims):
        folded = fold(dtype, operands, on_numbers, formula and each_formula(formula, len(operands)))
        if folded is not None:
            return folded
    if not first.is_float or function not in onednn.BINARY:
        return emit(dtype, dims, function, *operands)
    shapes = onednn.operand_shapes([x.dims for x in operands], dims)
    operands = list(map(_in_shape, operands, shapes))
    return _in_shape(emit(dtype, sizes.broadcast(*shapes), function, *operands), dims)


def _in_shape(x: Tensor, dims: Dims) -> Tensor:
    if x.dims == dims:
        return x
    return emit(x.dtype, dims, paddle.reshape, x, shape_argument(dims))


def each_formula(formula: Callable[..., Size], count: int) -> Callable[..., Any]:
    def on_sizes(*formulas: Size) -> Size:
        return formula(*map(sizes.plain, formulas))

    return np.frompyfunc(on_sizes, count, 1)


def _arithmetic(
    function: Callable[..., Any], fold: Callable[..., Any], a: Tensor, b: Any
) -> Tensor:
    return wrap(elementwise(function, fold, a, b, formula=fold))


def _at_most(a: Size, b: Size) -> Size:
    return sizes.less(a, b + 1)


def wrap(x: Tensor) -> Tensor:
    """Brings an integer that has overflowed in its carrier back into the range of its type."""
    if x.is_float or x.dtype in (BOOL, INT32, INT64, UINT64):
        return x
    low, high = dtypes.bounds(x.dtype)
    step = functools.partial(elementwise, paddle.add, np.add)
    if low == 0:
        return x & high
    return step(step(x, -low) & (high - low), low)


def ordered(x: Tensor) -> Tensor:
    """A tensor whose carrier sorts as the values of `x` do. Doing it twice gives `x` back."""
    return x ^ _SIGN_BIT if x.dtype == UINT64 else x


def relabelled(x: Tensor, dtype: DType) -> Tensor:
    """The same carrier, read as another type."""
    known = x.known
    if known is not None and x.folded is not None:
        return constant(known, dtype)
    return Tensor(dtype, x.operand())
