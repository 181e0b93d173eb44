"""Faults to plant in real artifacts."""

import numpy as np
import onnx_ir as ir

from pytest_convert.backends.paddle.base import X2PaddleTarget
from pytest_convert.export import Exporter
from pytest_convert.graph import Graph


def in_export(monkeypatch, damage):
    """Damage the ONNX file, which every target then gets."""
    export = Exporter.__call__

    def damaged(self, arrays, path, *watch):
        graph, caught = export(self, arrays, path, *watch)
        damage(model := graph.editable())
        return Graph.save(model, path), caught

    monkeypatch.setattr(Exporter, "__call__", damaged)


def in_conversion(monkeypatch, damage):
    """Damage what a converter is given, as a wrong mapping would."""
    prepare = X2PaddleTarget.prepare

    def damaged(target, graph, folder, repairs):
        damage(model := graph.editable())
        path = folder.with_name(f"{folder.name}-damaged.onnx")
        return prepare(target, Graph.save(model, path), folder, repairs)

    monkeypatch.setattr(X2PaddleTarget, "prepare", damaged)


def wrong_weight(model, name=None, factor=1.01):
    for value in model.graph.initializers.values():
        if name in (None, value.name):
            value.const_value = ir.tensor(
                value.const_value.numpy() * factor, value.const_value.dtype
            )


def swapped_outputs(model):
    outputs = model.graph.outputs
    outputs[0], outputs[1] = outputs[1], outputs[0]


def dropped_output(model):
    if len(model.graph.outputs) > 1:
        model.graph.outputs.pop()


def _behind(model, value, op, constant):
    """Put `op(value, constant)` in the place of `value`."""
    operand = ir.val("planted", const_value=ir.tensor(constant))
    model.graph.register_initializer(operand)
    node = ir.node(op, [None, operand], name="planted_node")
    after = node.outputs[0]
    after.type, after.shape, after.name = value.type, value.shape, f"{value.name}_planted"
    value.replace_all_uses_with(after, replace_graph_outputs=True)
    node.replace_input_with(0, value)
    if value.producer():
        model.graph.insert_after(value.producer(), node)
    else:
        model.graph.insert_before(model.graph[0], node)


def frozen_batch(model, shape=(2, 768)):
    _behind(model, model.graph.inputs[0], "Reshape", np.array(shape))


def wrong_node(model, name):
    for node in [node for node in model.graph if node.name == name]:
        _behind(model, node.outputs[0], "Mul", np.float32([1.02]))
