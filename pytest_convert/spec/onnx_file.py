"""Reading the inputs that an existing `.onnx` file declares."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import onnx_ir as ir

from pytest_convert.core.errors import UsageError, describe, require_known
from pytest_convert.graph import Graph
from pytest_convert.spec.expression import Expression
from pytest_convert.spec.tensor import COMPLEX, Tensor, dtype_of, native_of


def read(path: Path) -> Graph:
    graph = Graph(path.absolute())
    try:
        outputs, data = graph.output_names, graph.data_files
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except Exception as error:
        cause = _first_cause(error)
        if isinstance(cause, NotImplementedError):  # As for a map.
            raise UsageError(
                f"{path} has a value of a type that cannot be checked ({cause}): "
                "export it with tensors alone, and so without a ZipMap"
            ) from None
        raise UsageError(f"{path} is cut short, or is no ONNX file: {describe(error)}") from None
    if not outputs or not graph.model.opset_imports:
        raise UsageError(f"{path} is empty, cut short, or no ONNX file: it has no graph and opset")
    if graph.opset is None:
        raise UsageError(f"{path} imports no opset of ONNX's default domain: add one to the file")
    folder = graph.path.parent
    for name in data:
        # A hub's cache links both the model and its data into one store beside the folder.
        homes = (folder.resolve(), graph.path.resolve().parent)
        leaves = Path(name).is_absolute() or ".." in Path(name).parts
        if leaves or not any((folder / name).resolve().is_relative_to(home) for home in homes):
            raise UsageError(f"{path} keeps weights in {name!r}, outside its own folder")
        if not (folder / name).is_file():
            raise UsageError(f"{path} keeps weights in {name!r}: put that file beside it")
    for tensor in graph.tensors():
        if isinstance(tensor, ir.ExternalTensor):
            end = (tensor.offset or 0) + tensor.nbytes
            if (folder / tensor.location).stat().st_size < end:
                raise UsageError(f"{path} keeps weights in {tensor.location!r}, which is cut short")
    return graph


def _first_cause(error: BaseException) -> BaseException:
    return _first_cause(error.__cause__) if error.__cause__ else error


def unlinked(graph: Graph, folder: Path) -> Graph:
    """The graph, or a copy in `folder` if the libraries would refuse its links."""
    if not graph.has_linked_data:
        return graph
    try:
        return graph.copy(folder / graph.path.name)
    except OSError as error:
        raise UsageError(
            f"{graph.path} has its weights behind a link, and cannot be copied to {folder} "
            f"({error.strerror}): point TMPDIR at a disk with room for it"
        ) from None


def inputs(graph: Graph, overrides: Mapping[str, Any]) -> dict[str, Tensor]:
    require_known("input", overrides, graph.input_names)
    found = {}
    for name, value in zip(graph.input_names, graph.inputs, strict=True):
        if not isinstance(value.type, ir.TensorType) or value.dtype is ir.DataType.UNDEFINED:
            raise UsageError(f"input {name!r} is not a tensor, and only tensors can be generated")
        element = value.type.dtype.numpy()
        dtype, native = dtype_of(f"input {name!r}", element), native_of(element)
        if native in COMPLEX:
            raise UsageError(
                f"input {name!r} is {native}, which no runtime here takes: "
                "export it as pairs of real numbers"
            )
        if name in overrides:
            # The graph knows the dtype, so a bare shape or `Input`'s default takes it.
            found[name] = overrides[name]
            if not isinstance(found[name], Tensor) or found[name].dtype not in (dtype, "float32"):
                raise UsageError(
                    f"input {name!r} is one {dtype} tensor in the graph: declare it so"
                )
            found[name] = replace(found[name], dtype=dtype, native=native)
        elif value.shape is None:
            raise UsageError(f"the graph gives input {name!r} no shape: declare it in `inputs`")
        else:
            found[name] = Tensor(
                name, tuple(axis(name, *a) for a in enumerate(value.shape)), dtype, native=native
            )
    return found


def require_comparable_outputs(graph: Graph) -> None:
    for value in graph.model.graph.outputs:
        held = value.type.elem_type if isinstance(value.type, ir.OptionalType) else value.type
        if isinstance(held, ir.SequenceType):
            raise UsageError(
                f"output {value.name!r} is a sequence, and only tensors of numbers can be "
                "compared: make its items outputs of their own, or join them into one tensor"
            )
        if value.dtype is ir.DataType.STRING:
            raise UsageError(
                f"output {value.name!r} holds strings, and only tensors of numbers can be "
                "compared: end the graph at the numbers that they are made from"
            )


def axis(name: str, index: int, size: int | ir.SymbolicDim) -> Expression:
    if isinstance(size, int) and size >= 0:
        return Expression.of(size)
    text = None if isinstance(size, int) else size.value
    if not text or text in ("?", "None", "-1") or text.startswith("unk__"):
        # Unnamed leading axes are one batch, as in every exporter that leaves them unnamed.
        return Expression.dim(f"{name}_{index}" if index else "batch")
    if any(sign in text for sign in "+*"):
        try:
            return Expression.of(text)
        except UsageError:
            pass
    return Expression.dim(text)
