"""GRU and LSTM as Paddle's own layers. No rewrite can say them: X2Paddle has no Loop."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pytest_convert.repairs.base import Repair, nodes
from pytest_convert.repairs.mapper import extend, operands

if TYPE_CHECKING:
    import onnx_ir as ir

# Where each of Paddle's gates stands in ONNX's order: r, z, h of zrh; i, f, c, o of iofc.
_GATES = {"GRU": [1, 0, 2], "LSTM": [0, 2, 3, 1]}
_PLAIN = {"hidden_size", "direction", "linear_before_reset"}


def _plain(node: ir.Node) -> bool:
    """Whether the node is one that Paddle's layer computes: what `torch.nn` exports."""
    weights = [value for value in node.inputs[1:4] if value is not None]
    return (
        set(node.attributes) <= _PLAIN
        and node.attributes.get_string("direction", "forward") != "reverse"
        and (node.op_type == "LSTM" or node.attributes.get_int("linear_before_reset", 0) == 1)
        and all(value.is_initializer() for value in weights)
        and len(node.inputs) == (7 if node.op_type == "LSTM" else 6)
        and all(node.inputs[5:])
    )


def _gru_applies(model: ir.Model) -> bool:
    found = nodes(model, "GRU")
    return bool(found) and all(map(_plain, found))


def _lstm_applies(model: ir.Model) -> bool:
    found = nodes(model, "LSTM")
    return any(any(node.inputs[4:5]) for node in found) and all(map(_plain, found))


def _map(mapper: Any, node: Any) -> None:
    import numpy as np
    from x2paddle.core.util import name_generator

    op, add = node.layer_type, mapper.paddle_graph.add_layer
    x, w, r, b, lengths, *initial = operands(mapper, node, 7 if op == "LSTM" else 6)
    directions, rows, hidden = r.weight.shape
    bias = b.weight if b else np.zeros((directions, 2 * rows), r.weight.dtype)
    layer = name_generator(op.lower(), mapper.nn_name2id)
    parts = {"weight_ih": w.weight, "weight_hh": r.weight}
    parts |= {"bias_ih": bias[:, :rows], "bias_hh": bias[:, rows:]}
    for direction, suffix in enumerate(["", "_reverse"][:directions]):
        for part, weight in parts.items():
            gates = np.split(weight[direction], len(_GATES[op]))
            mapper.weights[f"{layer}.{part}_l0{suffix}"] = np.concatenate(
                [gates[i] for i in _GATES[op]]
            )

    # Consumers read `<node>_p<i>`, and graph outputs the tensor's own name: define both.
    results = [f"{node.layer_name}_p{i}" for i in range(1 + len(initial))]
    # Paddle wants the batch of the input and of the state to be both static or both dynamic.
    states = tuple(f"{layer}_state{i}" for i in range(len(initial)))
    for state, name in zip(initial, states, strict=True):
        shape = f"[{directions}, {x.name}.shape[1], {hidden}]"
        add("paddle.reshape", inputs={"x": state.name}, outputs=[name], shape=shape)
    inputs = {"x": x.name, "states": states if op == "LSTM" else states[0]}
    if lengths:
        inputs["lengths"] = lengths.name
    add(
        f"paddle.nn.{op}",
        inputs=inputs,
        outputs=[layer, *results],
        input_size=w.weight.shape[2],
        hidden_size=hidden,
        direction=repr("bidirectional" if directions == 2 else "forward"),
        time_major=True,
    )
    steps = {"inputs": {"x": results[0]}, "outputs": [results[0]]}
    add("paddle.reshape", **steps, shape=[0, 0, directions, hidden])
    add("paddle.transpose", **steps, perm=[0, 2, 1, 3])
    for result, name in zip(results, node.layer.output, strict=False):
        add("paddle.assign", inputs={"x": result}, outputs=[name])


GRU = Repair(
    "gru",
    "X2Paddle has no mapping for GRU.",
    applies=_gru_applies,
    patch=lambda: extend("GRU", _map),
)
LSTM_LENGTHS = Repair(
    "lstm-lengths",
    "X2Paddle's LSTM drops `sequence_lens`, so a packed sequence runs on through its padding.",
    applies=_lstm_applies,
    patch=lambda: extend("LSTM", _map),
)
