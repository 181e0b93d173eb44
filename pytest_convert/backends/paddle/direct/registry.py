"""The table of ops, and how a node's inputs and attributes reach its function.

A function takes the node's inputs by position, with None for one that is left out, and its
attributes by keyword. An attribute that the node leaves out has ONNX's default for the graph's
opset. One that became an input in a later opset keeps its name, so one parameter takes both. A
`Literal` lists the values that are understood. A function may also ask for `version`, the opset
that defined the op as the graph uses it, and for `outputs`, how many the node has.
"""

from __future__ import annotations

import inspect
import typing
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeVar

from pytest_convert.backends.paddle.direct.refusal import Unsupported

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Lowering:
    function: Callable[..., Any]
    ignored: Collection[str]
    """Attributes that change nothing in any case that is converted."""
    attributes_of: Callable[..., Any] | None
    """A function that this one passes its further keywords on to."""

    @cached_property
    def _parameters(self) -> Mapping[str, inspect.Parameter]:
        parameters = dict(inspect.signature(self.function, eval_str=True).parameters)
        if self.attributes_of is not None:
            parameters |= inspect.signature(self.attributes_of, eval_str=True).parameters
        return parameters

    def check(self, attributes: Mapping[str, Any]) -> None:
        for name, value in attributes.items():
            if name in self.ignored:
                continue
            if name not in self._parameters:
                raise Unsupported(f"its attribute {name} is not converted")
            annotation = self._parameters[name].annotation
            if typing.get_origin(annotation) is Literal and value not in annotation.__args__:
                raise Unsupported(f"{name}={value!r} is not converted")

    def __call__(self, inputs: list[Any], known: Mapping[str, Any]) -> Any:
        keywords = {name: value for name, value in known.items() if name in self._parameters}
        return self.function(*inputs, **keywords)


LOWERINGS: dict[str, Lowering] = {}


def op(
    *names: str, ignores: Collection[str] = (), attributes_of: Callable[..., Any] | None = None
) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        LOWERINGS.update(dict.fromkeys(names, Lowering(function, ignores, attributes_of)))
        return function

    return register
