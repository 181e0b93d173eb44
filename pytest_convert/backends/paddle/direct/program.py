"""The calls of Paddle's API that are to be made, noted in the order and the block of their use."""

from __future__ import annotations

import contextlib
from collections import ChainMap
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import sympy

from pytest_convert.backends.paddle.direct import sizes
from pytest_convert.backends.paddle.direct.sizes import COUNT, SOME, Dims, Size
from pytest_convert.core.arrays import Array


@dataclass(eq=False)
class Constant:
    dims: Dims
    dtype: str
    load: Callable[[], Array]
    """Weights are read one at a time, when they are saved."""
    name: str = "constant"
    trainable: bool = False


@dataclass(eq=False)
class Result:
    """A tensor that exists only when the model runs: a call's result, or a block's argument."""

    call: Call | None
    dims: Dims = ()
    elements: list[Size] = field(default_factory=list)
    """Symbols for its values, once they have been used as sizes."""
    varies: bool = True
    """Whether it depends on an input. Paddle computes any other once, as it loads."""


Operand = Constant | Result


@dataclass(eq=False)
class Call:
    function: Callable[..., Any]
    args: Sequence[Any]
    kwargs: dict[str, Any]
    node: Any
    """The node that it is made for."""
    results: list[Result] = field(default_factory=list)

    def operands(self) -> Iterator[Operand]:
        """Its own, and the results of its blocks."""
        return _operands([self.args, list(self.kwargs.values())])


@dataclass(eq=False)
class Block:
    """The whole model, a branch, or the body of a loop."""

    noted: ChainMap[Hashable, Call] = field(default_factory=ChainMap)
    """The calls whose results it can use: its own, and those of the blocks around it."""
    carriers: ChainMap[Size, Origin] = field(default_factory=ChainMap)
    """For a broadcast size, the first tensor that has it. That is quicker to ask than its parts."""
    calls: list[Call] = field(default_factory=list)
    arguments: list[Result] = field(default_factory=list)
    results: list[Operand] = field(default_factory=list)
    assumed: dict[Any, bool] = field(default_factory=dict)
    """The conditions that hold, or do not, wherever it runs."""


@dataclass(frozen=True)
class Origin:
    """Where a symbol's number is read."""

    tensor: Result
    index: int
    is_element: bool = False
    """Whether `index` is a place among the tensor's values, and not an axis."""


@dataclass
class Program:
    to_train: bool = False
    block: Block = field(default_factory=Block)
    """The one that calls now go to."""
    node: Any = None
    origins: dict[Size, Origin] = field(default_factory=dict)
    constants: dict[Hashable, Constant] = field(default_factory=dict)


_programs: list[Program] = []


def current() -> Program:
    return _programs[-1]


@contextlib.contextmanager
def building(to_train: bool) -> Iterator[Program]:
    _programs.append(Program(to_train))
    try:
        yield current()
    finally:
        _programs.pop()


def new_block() -> Block:
    outer = current().block
    return Block(outer.noted.new_child(), outer.carriers.new_child(), assumed=dict(outer.assumed))


@contextlib.contextmanager
def inside(block: Block) -> Iterator[Block]:
    program = current()
    outer, program.block = program.block, block
    try:
        yield block
    finally:
        program.block = outer


def constant(array: Array) -> Constant:
    """Equal constants are one."""
    key = array.dtype.name, array.shape, array.tobytes()
    made = Constant(array.shape, array.dtype.name, lambda: array)
    return current().constants.setdefault(key, made)


def integers(*values: int) -> Constant:
    return constant(np.array(values, np.int64))


def result(call: Call | None, dims: Sequence[Size]) -> Result:
    made = Result(call)
    made.dims = tuple(
        _symbol(size, Origin(made, axis)) if isinstance(size, str) else sizes.plain(size)
        for axis, size in enumerate(dims)
    )
    return made


def elements(tensor: Result) -> list[Size]:
    if not tensor.elements:
        origins = (Origin(tensor, index, True) for index in range(sizes.product(tensor.dims)))
        tensor.elements = [_symbol(None, origin) for origin in origins]
    return tensor.elements


def _symbol(kind: str | None, origin: Origin) -> Size:
    origins = current().origins
    signs = {} if kind is None else {"positive" if kind == SOME else "nonnegative": True}
    make = sizes.Count if kind == COUNT else sympy.Symbol
    symbol = make(f"s{len(origins)}", integer=True, **signs)
    origins[symbol] = origin
    return symbol


def call(
    shapes: Sequence[Sequence[Size]], function: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> list[Result]:
    """Note a call with results of these shapes, unless the same one has been noted."""
    program = current()
    key = function, _hashable(args), _hashable(list(kwargs.items()))
    if key not in program.block.noted:
        made = Call(function, args, kwargs, program.node)
        made.results = [result(made, dims) for dims in shapes]
        varies = any(isinstance(it, Result) and it.varies for it in made.operands())
        for each in made.results:
            each.varies = varies
            for axis, size in enumerate(each.dims):
                if isinstance(size, sizes.Broadcast):
                    program.block.carriers.setdefault(size, Origin(each, axis))
        program.block.noted[key] = made
        program.block.calls.append(made)
    return program.block.noted[key].results


def _hashable(value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return tuple(map(_hashable, value))
    return value


def _operands(argument: Any) -> Iterator[Operand]:
    if isinstance(argument, (Constant, Result)):
        yield argument
    elif isinstance(argument, Block):
        yield from argument.results
    elif isinstance(argument, (list, tuple)):
        for each in argument:
            yield from _operands(each)
