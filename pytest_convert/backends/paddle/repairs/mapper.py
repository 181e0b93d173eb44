"""Extending X2Paddle's op mapper. All of this runs in the converting process."""

from __future__ import annotations

import importlib
import inspect
import math
from collections.abc import Callable
from typing import Any

KERNELS = "x2paddle_kernels"
"""The name that `remote/kernels` has beside the generated code."""
Mapping = Callable[[Any, Any], None]


class StandAside(Exception):
    """The installed X2Paddle is not built as an extension expects."""


def internal(module: str, *path: str) -> Any:
    try:
        found = importlib.import_module(f"x2paddle.{module}")
        for name in path:
            found = getattr(found, name)
    except (ImportError, AttributeError):
        raise StandAside(f"this X2Paddle has no {'.'.join([module, *path])}") from None
    return found


def extend(op: str, mapping: Mapping, when: Callable[[Any, Any], bool] | None = None) -> bool:
    """Map `op` with `mapping` where `when` holds, and as X2Paddle did elsewhere."""
    internal("decoder.onnx_decoder", "ONNXGraph", "get_input_node")
    explained = internal("op_mapper.onnx2paddle.opset_legacy", "print_mapping_info")(mapping)
    newest = internal("op_mapper.onnx2paddle.onnx_op_mapper", "ONNXOpMapper")
    create = internal("op_mapper.onnx2paddle.onnx_op_mapper", "ONNXOpMapper", "create_opset")

    def create_opset(self: Any, decoder: Any) -> Any:
        mapper = create(self, decoder)
        mapper.onnx_opset = decoder.op_set
        generic = mapper.elementwise_map if op in mapper.elementwise_ops else mapper.directly_map
        stock = getattr(mapper, op, generic)
        setattr(
            mapper,
            op,
            lambda node: explained(mapper, node) if not when or when(mapper, node) else stock(node),
        )
        return mapper

    newest.create_opset = create_opset
    return True


def operands(mapper: Any, node: Any, count: int = 0) -> list[Any]:
    """A node's inputs in ONNX's positions. X2Paddle's own list skips the omitted ones."""
    present = iter(range(len(node.inputs)))
    names = [*node.layer.input, *[""] * (count - len(node.layer.input))]
    return [
        mapper.graph.get_input_node(node, idx=next(present), copy=True) if name else None
        for name in names
    ]


def constant(operand: Any) -> Any:
    """An operand's value, if it is a weight or a Constant."""
    is_node = operand.layer_type == "Constant"
    return _tensor_attribute(operand) if is_node else getattr(operand, "weight", None)


def _tensor_attribute(node: Any) -> Any:
    """X2Paddle's own reading drops the shape, and sees only tensors stored as raw bytes."""
    import onnx

    return onnx.numpy_helper.to_array(node.layer.attribute[0].t)


def literal(value: Any) -> str:
    if isinstance(value, (list, tuple)):
        return f"[{', '.join(map(literal, value))}]"
    return (
        f"float('{value}')"
        if isinstance(value, float) and not math.isfinite(value)
        else repr(value)
    )


class _Call(str):
    """X2Paddle picks how to write a layer by words in its kernel's name, and then formats that
    name into the line. This one has no such words, and formats as a whole call."""

    code: str

    def __format__(self, _: str) -> str:
        return f"{self.code}  # "


def emit(mapper: Any, code: str, reads: list[str], writes: list[str]) -> None:
    call = _Call("call")
    call.code = code
    mapper.paddle_graph.add_layer(
        call, inputs={f"x{i}": n for i, n in enumerate(reads)}, outputs=writes
    )


def use_kernels(family: str, *ops: str, when: Callable[[Any, Any], bool] | None = None) -> bool:
    """Map each op to the function of its name in `remote/kernels/<family>.py`."""
    import paddle

    module = importlib.import_module(f"{KERNELS}.{family}")
    paddle.jit.ignore_module([module])  # They branch on static facts only, and need no rewriting.

    def mapping(mapper: Any, node: Any) -> None:
        parameters = inspect.signature(getattr(module, node.layer_type)).parameters
        known = [parameter.annotation == "Known" for parameter in parameters.values()]
        arguments, reads = [], []
        for index, operand in enumerate(operands(mapper, node)):
            value = constant(operand) if operand and any(known[index : index + 1]) else None
            if value is not None and value.ndim <= 1 and value.size <= 16:
                arguments.append(literal(value.tolist()))
            else:
                arguments.append(operand.name if operand else "None")
                reads += [operand.name] if operand else []
        outputs = [name for name in node.layer.output if name != "x2paddle_"]
        facts = {
            "result": node.out_shapes[0] or None,
            "outputs": len(outputs),
            "opset": mapper.onnx_opset,
        }
        keywords = {name: fact for name, fact in facts.items() if name in parameters}
        keywords |= node.attr_map
        if "value" in keywords and node.layer_type == "ConstantOfShape":
            fill = _tensor_attribute(node)
            keywords["value"] = fill.item(), str(fill.dtype)
        arguments += [f"{name}={literal(value)}" for name, value in keywords.items()]
        emit(
            mapper, f"{KERNELS}.{family}.{node.layer_type}({', '.join(arguments)})", reads, outputs
        )
        # Consumers read the outputs of a node that has several as `<node>_p<i>`.
        for index, name in enumerate(outputs if len(outputs) > 1 else ()):
            emit(mapper, name, [name], [f"{node.layer_name}_p{index}"])

    graph = internal("core.program", "PaddleGraph")
    generate = internal("core.program", "PaddleGraph", "gen_code")

    def gen_code(self: Any, folder: str, *rest: Any) -> None:
        generate(self, folder, *rest)
        with open(f"{folder}/x2paddle_code.py", "r+", encoding="utf-8") as file:
            code = file.read()
            file.seek(0)
            file.write(f"import {KERNELS}.{family}\n{code}")

    for op in ops:
        extend(op, mapping, when)
    graph.gen_code = gen_code
    return True
