"""X2Paddle misreads what stands around a graph's nodes: its opset, and its outputs."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pytest_convert.backends.repair import Repair

if TYPE_CHECKING:
    import onnx_ir as ir


def _is_misread(model: ir.Model) -> bool:
    is_spelled = bool(model.meta.get("spells_default_domain"))
    return is_spelled or next(iter(model.opset_imports), "") != ""


def _default_domain_first(model: ir.Model) -> None:
    """A loaded model already has "" wherever its file has `ai.onnx`."""
    imports = model.opset_imports
    for domain in [domain for domain in imports if domain]:
        imports[domain] = imports.pop(domain)


OPSET_IMPORT = Repair(
    "opset-import",
    "X2Paddle takes the first of `opset_import` for the opset, and refuses nodes of `ai.onnx`.",
    applies=_is_misread,
    rewrite=_default_domain_first,
)


def _compute_outputs(model: ir.Model) -> None:
    import onnx_ir as ir

    graph = model.graph
    taken = set(ir.convenience.create_value_mapping(graph))
    for index, value in enumerate(graph.outputs):
        if value.producer() is None:
            name = f"{value.name}_out"
            while name in taken:
                name += "_"
            taken.add(name)
            copy = ir.Value(name=name, type=value.type, shape=value.shape)
            graph.append(ir.node("Identity", [value], outputs=[copy]))
            graph.outputs[index] = copy


BARE_OUTPUTS = Repair(
    "bare-outputs",
    "X2Paddle fails on an output that no node computes, such as an input that is handed back.",
    applies=lambda model: any(value.producer() is None for value in model.graph.outputs),
    rewrite=_compute_outputs,
)
