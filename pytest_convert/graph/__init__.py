"""An ONNX file, whose graph is loaded when it is first needed."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import onnx_ir as ir

from pytest_convert.core import files
from pytest_convert.core.errors import UsageError

_ONE_FILE_LIMIT = 32 << 20
"""More weights than this go in a file of their own, which is far quicker to write and to load."""
_INLINE = 1 << 16
"""Shape inference reads small tensors, and cannot read them from another file."""
_LONGEST_SHAPE = 8
"""An integer constant of up to this many elements may be a shape, or the pads of an image."""


@dataclass(frozen=True)
class Graph:
    path: Path

    @classmethod
    def save(cls, model: ir.Model, path: Path) -> Graph:
        path.parent.mkdir(parents=True, exist_ok=True)
        tensors = list(_tensors(model))
        apart = sum(tensor.nbytes for tensor in tensors) > _ONE_FILE_LIMIT or any(
            isinstance(tensor, ir.ExternalTensor) for tensor in tensors
        )
        data = f"{path.name}.data" if apart else None
        try:
            ir.save(model, path, external_data=data, size_threshold_bytes=_INLINE)
        except ir.serde.SerdeError as error:
            cause: BaseException = error
            while cause.__cause__ is not None:
                cause = cause.__cause__
            if not isinstance(cause, UnicodeDecodeError):
                raise
            # Protobuf reads such text, and then refuses to write it.
            raise UsageError(
                f"the graph holds text that is not UTF-8, {cause.object[:60]!r}: export it again"
            ) from None
        return cls(path)

    def editable(self) -> ir.Model:
        """A copy that the caller may change. It shares the weights' memory."""
        model = self.model.clone()
        # onnx-ir 0.1.14 drops the types of what nodes compute, even of the graph's outputs.
        for old, new in zip(self.model.graph.all_nodes(), model.graph.all_nodes(), strict=True):
            for value, copy in zip(old.outputs, new.outputs, strict=True):
                if copy.type is None:
                    copy.type, copy.shape = value.type, value.shape
        return model

    @cached_property
    def model(self) -> ir.Model:
        model = ir.load(self.path, format="protobuf")
        model.graph.sort()  # ONNX Runtime takes nodes in any order.
        model.meta["spells_default_domain"] = "ai.onnx" in model.opset_imports
        for imports in [model.opset_imports, *(f.opset_imports for f in model.functions.values())]:
            spelled = list(imports.items())
            imports.clear()
            imports.update(("" if name == "ai.onnx" else name, number) for name, number in spelled)
        return model

    @property
    def opset(self) -> int | None:
        return self.model.opset_imports.get("")

    @property
    def inputs(self) -> list[ir.Value]:
        """The inputs that must be fed. Old files list their weights as inputs too."""
        return [value for value in self.model.graph.inputs if not value.is_initializer()]

    @property
    def input_names(self) -> list[str]:
        return [value.name or "" for value in self.inputs]

    @property
    def output_names(self) -> list[str]:
        return [value.name or "" for value in self.model.graph.outputs]

    def tensors(self) -> Iterator[ir.TensorProtocol]:
        """Every weight and constant, those of subgraphs and functions too."""
        return _tensors(self.model)

    @cached_property
    def data_files(self) -> list[str]:
        return sorted({str(t.location) for t in self.tensors() if isinstance(t, ir.ExternalTensor)})

    @property
    def has_linked_data(self) -> bool:
        """onnx and onnx-ir refuse to read external data behind a symbolic or a hard link."""
        folder = self.path.parent.resolve()
        data = [folder / name for name in self.data_files]
        if data and self.path.is_symlink():
            return True
        return any(path.resolve() != path or path.stat().st_nlink > 1 for path in data)

    @property
    def size(self) -> int:
        """In bytes, on disk."""
        return sum(
            (self.path.parent / n).stat().st_size for n in [self.path.name, *self.data_files]
        )

    @cached_property
    def digest(self) -> str:
        return files.digest([self.path, *(self.path.parent / name for name in self.data_files)])

    def copy(self, path: Path) -> Graph:
        shutil.copyfile(self.path, path)
        for name in self.data_files:
            (path.parent / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self.path.parent / name, path.parent / name)
        return Graph(path)

    def numbers(self) -> set[int]:
        """The whole numbers in the graph that could be sizes: faults tend to sit beside them."""
        found: set[int] = set()
        for tensor in self.tensors():
            found.update(tensor.shape.numpy())
            if tensor.size <= _LONGEST_SHAPE and tensor.dtype in (
                ir.DataType.INT64,
                ir.DataType.INT32,
            ):
                found.update(tensor.numpy().ravel().tolist())
        for attribute in _attributes(self.model):
            if attribute.type is ir.AttributeType.INTS and attribute.name != "perm":
                found.update(attribute.value)
        return {abs(number) for number in found}


def _attributes(model: ir.Model) -> Iterator[ir.Attr]:
    graphs: list[ir.Graph | ir.Function] = [model.graph, *model.functions.values()]
    nodes = (node for graph in graphs for node in ir.traversal.RecursiveGraphIterator(graph))
    return (a for node in nodes for a in node.attributes.values() if not a.is_ref())


def _tensors(model: ir.Model) -> Iterator[ir.TensorProtocol]:
    for graph in model.graphs():
        yield from (v.const_value for v in graph.initializers.values() if v.const_value is not None)
    yield from (a.value for a in _attributes(model) if a.type is ir.AttributeType.TENSOR)
