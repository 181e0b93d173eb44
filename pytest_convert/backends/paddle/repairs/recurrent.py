"""RNN, GRU and LSTM as Paddle's own layers. No rewrite can say them: X2Paddle has no Loop."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pytest_convert.backends.paddle.repairs.base import Extension, nodes
from pytest_convert.backends.paddle.repairs.mapper import emit, extend, operands

if TYPE_CHECKING:
    import onnx_ir as ir

# Where each of Paddle's gates stands in ONNX's order: r, z, h of zrh; i, f, c, o of iofc.
_GATES = {"RNN": [0], "GRU": [1, 0, 2], "LSTM": [0, 2, 3, 1]}
_LAYERS = {"RNN": "SimpleRNN", "GRU": "GRU", "LSTM": "LSTM"}


def _plain(node: ir.Node) -> bool:
    """Whether the node is one that Paddle's layer computes: what `torch.nn` exports."""
    given = {name: attribute.value for name, attribute in node.attributes.items()}
    activations = {name.lower() for name in given.pop("activations", [])}
    return (
        given.pop("direction", "forward") != "reverse"
        and given.pop("linear_before_reset", 0) == (node.op_type == "GRU")
        and not any(value for name, value in given.items() if name != "hidden_size")
        and activations in ((set(), {"tanh"}, {"relu"}) if node.op_type == "RNN" else (set(),))
        and all(value.is_initializer() for value in node.inputs[1:4] if value is not None)
        and not any(node.inputs[7:])  # An LSTM's peepholes.
    )


def _applies(op: str) -> Callable[[ir.Model], bool]:
    def applies(model: ir.Model) -> bool:
        found = nodes(model, op)
        return bool(found) and all(map(_plain, found))

    return applies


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
    shape = f"[{directions}, {x.name}.shape[1], {hidden}]"
    for state, name in zip(initial, states, strict=True):
        if state:
            emit(mapper, f"paddle.reshape({state.name}, {shape})", [x.name, state.name], [name])
        else:
            emit(mapper, f"paddle.zeros({shape}, '{r.weight.dtype}')", [x.name], [name])
    inputs = {"x": x.name, "states": states if op == "LSTM" else states[0]}
    relu = b"relu" in (name.lower() for name in node.get_attr("activations", []))
    if lengths:
        inputs["lengths"] = lengths.name
    add(
        f"paddle.nn.{_LAYERS[op]}",
        inputs=inputs,
        outputs=[layer, *results],
        input_size=w.weight.shape[2],
        hidden_size=hidden,
        direction=repr("bidirectional" if directions == 2 else "forward"),
        time_major=True,
        **({"activation": "'relu'"} if relu else {}),
    )
    steps = {"inputs": {"x": results[0]}, "outputs": [results[0]]}
    add("paddle.reshape", **steps, shape=[0, 0, directions, hidden])
    add("paddle.transpose", **steps, perm=[0, 2, 1, 3])
    for result, name in zip(results, node.layer.output, strict=False):
        emit(mapper, result, [result], [name])


GRU = Extension(
    "gru",
    "X2Paddle has no mapping for GRU.",
    applies=_applies("GRU"),
    patch=lambda: extend("GRU", _map),
    certain=True,
)
RNN = Extension(
    "rnn",
    "X2Paddle has no mapping for RNN.",
    applies=_applies("RNN"),
    patch=lambda: extend("RNN", _map),
    certain=True,
)
LSTM_LENGTHS = Extension(
    "lstm-lengths",
    "X2Paddle's LSTM drops `sequence_lens`, and needs a bias and a state of known shape.",
    applies=_applies("LSTM"),
    patch=lambda: extend("LSTM", _map),
)
