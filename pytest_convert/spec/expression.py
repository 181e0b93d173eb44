"""Arithmetic on dims, such as "past+seq". It is parsed, never run as Python."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from dataclasses import dataclass, field

from pytest_convert.core import phrases
from pytest_convert.core.errors import UsageError
from pytest_convert.core.plain import is_whole, plain
from pytest_convert.core.results import Sizes, format_sizes

_OPERATORS: dict[type[ast.operator], tuple[str, Callable[[int, int], int]]] = {
    ast.Add: ("plus", operator.add),
    ast.Sub: ("minus", operator.sub),
    ast.Mult: ("times", operator.mul),
    ast.FloorDiv: ("over", operator.floordiv),
    ast.Mod: ("mod", operator.mod),
}


@dataclass(frozen=True)
class Expression:
    text: str
    dims: tuple[str, ...]
    symbol: str
    """The axis's name in the ONNX graph."""
    evaluate: Callable[[Sizes], int] = field(compare=False, repr=False)

    @classmethod
    def dim(cls, name: str) -> Expression:
        return cls(name, (name,), name, operator.itemgetter(name))

    @classmethod
    def of(cls, value: object) -> Expression:
        if isinstance(value, Expression):
            return value
        number = plain(value)
        if is_whole(number):
            return cls(str(number), (), str(number), lambda sizes: number)
        try:
            if isinstance(value, str):
                return _build(ast.parse(value.strip(), mode="eval").body)
        except (SyntaxError, ValueError):
            pass
        raise UsageError(
            f"cannot read the size {value!r}: write a whole number, a dim's name such as "
            '"batch", or arithmetic with + - * // % such as "past+seq"'
        )

    @property
    def is_dim(self) -> bool:
        return self.dims == (self.text,)

    def __call__(self, sizes: Sizes) -> int:
        try:
            return self.evaluate(sizes)
        except ZeroDivisionError:
            raise UsageError(
                f"{self.text!r} divides by zero at {format_sizes(sizes)}: narrow ", phrases.DIMS
            ) from None


def _build(node: ast.expr) -> Expression:
    if isinstance(node, ast.Name):
        return Expression.dim(node.id)
    if isinstance(node, ast.Constant) and isinstance(node.value, int):
        return Expression.of(node.value)
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        return _build(ast.BinOp(ast.Constant(0), ast.Sub(), node.operand))
    if isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
        word, apply = _OPERATORS[type(node.op)]
        left, right = _build(node.left), _build(node.right)
        return Expression(
            ast.unparse(node),
            tuple(dict.fromkeys(left.dims + right.dims)),
            f"{word}_{left.symbol}_{right.symbol}",
            lambda sizes: apply(left(sizes), right(sizes)),
        )
    raise SyntaxError
