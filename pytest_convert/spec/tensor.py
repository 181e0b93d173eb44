"""One declared input tensor, checked."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from pytest_convert.core import nest, phrases
from pytest_convert.core.arrays import Array
from pytest_convert.core.errors import UsageError, describe
from pytest_convert.core.plain import plain
from pytest_convert.core.results import Sizes, format_sizes
from pytest_convert.spec import Input, Make
from pytest_convert.spec.expression import Expression

Bound = Expression | float | None

COMPLEX = {"complex64": "float32", "complex128": "float64"}
"""A complex number is held as a last axis of two real ones, as the exported graph holds it."""
_HELD_AS = {"bfloat16": "float32", **COMPLEX}


@dataclass(frozen=True)
class Tensor(nest.Leaf):
    name: str
    axes: tuple[Expression, ...]
    dtype: np.dtype[Any]
    low: Bound = None
    high: Bound = None
    make: Make | None = None
    on_cpu: bool = False
    """Stays on the CPU beside a model on the GPU, as packed sequences' lengths must."""
    stated: bool = False
    """Whether the test declared it, as opposed to giving an example or a file."""
    native: str | None = None
    """The model's own dtype, where the arrays hold it in another: bfloat16, or a complex one."""

    @classmethod
    def declared(cls, name: str, declared: Any) -> Tensor:
        if is_shape(declared):
            declared = Input(declared)
        shape: Any = plain(declared.shape) if isinstance(declared, Input) else None
        if not is_shape(shape):
            raise UsageError(
                f'input {name!r} must be a shape such as ("batch", 768), or an Input with one. '
                "Pass example tensors in `args` or `samples`, and other values in `kwargs`"
            )
        if declared.make is not None and not callable(declared.make):
            raise UsageError(
                f"`make` of input {name!r} must be a function, not {declared.make!r:.80}"
            )
        native = native_of(declared.dtype)
        shape = (*shape, 2) if native in COMPLEX else shape
        return cls(
            name,
            tuple(Expression.of(axis) for axis in shape),
            dtype_of(name, declared.dtype),
            _bound(declared.low),
            _bound(declared.high),
            declared.make,
            stated=True,
            native=native,
        )

    @classmethod
    def like(cls, name: str, value: Any, dynamic: Any = ()) -> Tensor:
        """An example tensor with its entry of `dynamic_axes`. Integers take its bounds."""
        array = to_array(value, f"input {name!r}")
        native = native_of(getattr(value, "dtype", None))
        if not isinstance(dynamic, Mapping):
            dynamic = {axis: f"{name}_dynamic_axes_{i + 1}" for i, axis in enumerate(dynamic)}
        axes = [Expression.of(size) for size in array.shape]
        rank = array.ndim - 1 if native in COMPLEX else array.ndim
        for axis, dim in dynamic.items():
            if axis not in range(rank):
                raise UsageError(
                    f"`dynamic_axes` names axis {axis!r} of {name!r}, whose shape is {array.shape}"
                )
            axes[axis] = Expression.dim(dim)
        if array.dtype.kind in "iu" and array.size:
            return cls(name, tuple(axes), array.dtype, int(array.min()), int(array.max()))
        return cls(name, tuple(axes), dtype_of(name, array.dtype), native=native)

    @classmethod
    def all_like(cls, samples: Sequence[Mapping[str, Any]]) -> dict[str, Tensor]:
        """Inputs with the fixed shapes of the first sample, for a test that declares none."""
        first = samples[0] if samples and isinstance(samples[0], Mapping) else {}
        return {name: cls.like(name, value) for name, value in first.items()}

    @property
    def dims(self) -> list[str]:
        parts = (*self.axes, self.low, self.high)
        return [dim for part in parts if isinstance(part, Expression) for dim in part.dims]

    @property
    def open(self) -> bool:
        """Whether the test left its values to be inferred from the model."""
        if self.make is not None:
            return False
        is_bare = self.low is None and self.high is None
        return not self.stated or (is_bare and self.dtype.kind in "iu")

    @property
    def scalable(self) -> bool:
        """Whether it is a generated float that nothing limits on one side or on both."""
        return self.dtype.kind == "f" and self.make is None and None in (self.low, self.high)

    def shape(self, sizes: Sizes) -> tuple[int, ...]:
        shape = tuple(axis(sizes) for axis in self.axes)
        if min(shape, default=0) < 0:
            raise UsageError(
                f"input {self.name!r} has the shape {shape}{at(sizes)}: name a dynamic axis with "
                "a string, and keep it at 0 or more with `dims` or `assume`"
            )
        return shape

    def bounds(self, sizes: Sizes) -> tuple[float | None, float | None]:
        low, high = (b(sizes) if isinstance(b, Expression) else b for b in (self.low, self.high))
        if self.dtype.kind in "iu":
            if low is None or high is None:
                most = min(999, np.iinfo(self.dtype).max)
                raise UsageError(
                    f"integer input {self.name!r} needs bounds: ",
                    phrases.Phrase(
                        f'declare it as Input(shape, dtype="{self.dtype}", low=0, high={most}), '
                        "or give it a `make`",
                        f"give --range {self.name}=LOW:HIGH, or --mask {self.name}",
                    ),
                )
            low, high, limits = math.ceil(low), math.floor(high), np.iinfo(self.dtype)
            if low < limits.min or high > limits.max:
                raise UsageError(f"input {self.name!r}: {self.dtype} cannot hold {low} to {high}")
        if low is not None and high is not None and low > high:
            raise UsageError(
                f"input {self.name!r} has an empty range, {low} to {high}{at(sizes)}: "
                "give low <= high, or leave these sizes out with `dims` or `assume`"
            )
        return low, high

    def cast(self, value: Any, origin: str) -> Array:
        """A user's array or tensor in this input's dtype, if that keeps its meaning."""
        array = to_array(value, f"input {self.name!r} in {origin}")
        with np.errstate(invalid="ignore"):
            cast = array.astype(self.dtype, order="C")
        if self.dtype.kind != "f" and not np.array_equal(cast, array):
            raise UsageError(f"{origin} gives input {self.name!r} values that are not {self.dtype}")
        return self.rounded(cast)

    def rounded(self, array: Array) -> Array:
        """The array, rounded to values that the model's own dtype holds."""
        if self.native != "bfloat16":
            return array
        import onnx_ir as ir

        return array.astype(ir.DataType.BFLOAT16.numpy()).astype(self.dtype)


def declare(inputs: Mapping[str, Any]) -> dict[str, Any]:
    """The `inputs` argument, with a `Tensor` for each shape or `Input`."""

    def walk(name: str, declared: Any) -> Any:
        children = nest.children(declared)
        if children is None or is_shape(declared) or nest.is_dataclass(declared):
            return Tensor.declared(name, declared)
        if not isinstance(declared, Mapping):  # A named tuple's inputs are numbered too.
            children = [(index, child) for index, (_, child) in enumerate(children)]
        return nest.rebuilt(declared, [walk(f"{name}_{key}", child) for key, child in children])

    return {name: walk(name, declared) for name, declared in inputs.items()}


def at(sizes: Sizes) -> str:
    return f" at {format_sizes(sizes)}" if sizes else ""


def is_shape(value: Any) -> bool:
    return isinstance(value, (tuple, list)) and not any(
        isinstance(item, (tuple, list, Mapping, Input)) for item in value
    )


def to_array(value: Any, name: str = "a tensor") -> Array:
    if hasattr(value, "detach") and hasattr(value, "layout"):
        dtype_of(name, value.dtype)
        if str(value.layout) != "torch.strided" or value.is_meta:
            raise UsageError(f"{name} is sparse or holds no data: make it a dense tensor")
        tensor = value.detach().cpu()
        if native_of(tensor.dtype) == "bfloat16":
            tensor = tensor.float()
        value = tensor.numpy(force=True)
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise UsageError(f"{name} is no array: {describe(error)}") from None
    if array.dtype.kind == "c":
        return np.stack([array.real, array.imag], axis=-1)
    if array.dtype.name == "bfloat16":
        return array.astype(np.float32)
    if array.dtype.kind not in "biuf":
        raise UsageError(f"{name} must hold numbers, not {value!r:.80}")
    return array


def native_of(dtype: Any) -> str | None:
    """The name of a dtype that arrays hold in another."""
    name = dtype.__name__ if isinstance(dtype, type) else str(dtype).removeprefix("torch.")
    return name if name in _HELD_AS else None


def dtype_of(name: str, dtype: Any) -> np.dtype[Any]:
    """The dtype of the arrays that hold values of `dtype`."""
    if (native := native_of(dtype)) is not None:
        return np.dtype(_HELD_AS[native])
    text = str(dtype)
    try:
        if text.startswith("torch."):
            dtype = text.removeprefix("torch.")
        found: np.dtype[Any] = np.dtype(dtype)
        if found.kind in "biuf" and found.itemsize <= 8 and found.isbuiltin == 1:
            return found
    except (TypeError, ValueError, SyntaxError):
        pass
    raise UsageError(
        f"{name}: cannot check dtype {text}. "
        "Use a float of 16 to 64 bits, a complex or an integer type, or bool"
    )


def _bound(given: object) -> Bound:
    value = plain(given)
    if isinstance(value, float) and math.isnan(value):
        raise UsageError("a bound cannot be NaN: leave it out, or give a number")
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, Real):
        return float(value) if math.isfinite(value) else None
    return Expression.of(value)


def digest(arrays: Iterable[Array]) -> str:
    total = hashlib.sha256()
    for array in arrays:
        total.update(f"{array.dtype}{array.shape}".encode())
        total.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return total.hexdigest()[:16]
