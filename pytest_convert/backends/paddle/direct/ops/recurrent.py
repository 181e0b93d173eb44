"""RNN, GRU and LSTM: by Paddle's kernel in the forms that it has, and else by a loop."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import paddle

from pytest_convert.backends.paddle.direct import sizes
from pytest_convert.backends.paddle.direct import tensors as t
from pytest_convert.backends.paddle.direct.dtypes import (
    INT64,
)
from pytest_convert.backends.paddle.direct.ops import activations as functions
from pytest_convert.backends.paddle.direct.ops.gather import reverse_sequence
from pytest_convert.backends.paddle.direct.refusal import Invalid, Unsupported
from pytest_convert.backends.paddle.direct.registry import op
from pytest_convert.backends.paddle.direct.sizes import Size
from pytest_convert.backends.paddle.direct.tensors import Tensor

Activation = Callable[[Tensor], Tensor]
_ACTIVATIONS: dict[str, tuple[Callable[..., Tensor], int]] = {
    "relu": (functions.relu, 0),
    "tanh": (t.tanh, 0),
    "sigmoid": (t.sigmoid, 0),
    "softsign": (functions.softsign, 0),
    "softplus": (functions.softplus, 0),
    "elu": (functions.elu, 1),
    "leakyrelu": (functions.leaky_relu, 1),
    "thresholdedrelu": (functions.thresholded_relu, 1),
    "hardsigmoid": (functions.hard_sigmoid, 2),
    "affine": (lambda x, alpha=1.0, beta=0.0: x * alpha + beta, 2),
    "scaledtanh": (lambda x, alpha, beta: t.tanh(x * beta) * alpha, 2),
}
"""Each with how many of `alpha` and `beta` it takes."""
_USUAL = {"RNN": ["tanh"], "GRU": ["sigmoid", "tanh"], "LSTM": ["sigmoid", "tanh", "tanh"]}
_PADDLES_GATES = {"RNN": [0], "GRU": [1, 0, 2], "LSTM": [0, 2, 3, 1]}
"""Where each of Paddle's gates stands in ONNX's order: r, z, h of zrh, and i, f, c, o of iofc."""


@dataclass(frozen=True)
class _Cell:
    """One direction's weights and activations."""

    kind: str
    weight: Tensor
    recurrence: Tensor
    biases: Sequence[Tensor]
    """That of the input, and that of the state."""
    peepholes: Tensor | None
    activations: Sequence[Activation]
    linear_before_reset: int
    input_forget: int

    def step(self, given: Tensor, state: Sequence[Tensor]) -> list[Tensor]:
        """`given` is the input's share of the gates."""
        hidden, size = state[0], state[0].dims[-1]
        carried = t.matmul(hidden, self.recurrence, flip_b=True) + self.biases[1]
        if self.kind == "RNN":
            return [self.activations[0](given + carried)]
        if self.kind == "LSTM":
            return self._lstm_step(t.split(given + carried, 1, [size] * 4), state[1])
        gate, candidate = self.activations
        update, reset = map(gate, t.split(given + carried, 1, [size] * 2))
        if self.linear_before_reset:
            past = reset * t.narrow(carried, 1, 2 * size, size)
        else:
            matrix, bias = (
                t.narrow(it, 0, 2 * size, size) for it in (self.recurrence, self.biases[1])
            )
            past = t.matmul(reset * hidden, matrix, flip_b=True) + bias
        return [
            (1 - update) * candidate(t.narrow(given, 1, 2 * size, size) + past) + update * hidden
        ]

    def _lstm_step(self, gates: Sequence[Tensor], memory: Tensor) -> list[Tensor]:
        gate, candidate, squash = self.activations
        admit, emit, forget, new = gates
        peepholes = self.peepholes and t.split(self.peepholes, 0, [memory.dims[-1]] * 3)
        if peepholes:
            admit, forget = admit + peepholes[0] * memory, forget + peepholes[2] * memory
        admit = gate(admit)
        memory = (1 - admit if self.input_forget else gate(forget)) * memory + admit * candidate(
            new
        )
        if peepholes:
            emit = emit + peepholes[1] * memory
        return [gate(emit) * squash(memory), memory]

    def paddles_weights(self) -> list[Tensor]:
        order, size = _PADDLES_GATES[self.kind], self.recurrence.dims[-1]
        rows = t.flatten(t.along(t.constant(order), 0, 2) * size + t.arange(size))
        return [t.take(each, rows) for each in (self.weight, self.recurrence, *self.biases)]


def recurrent(
    kind: str,
    x: Tensor,
    weight: Tensor,
    recurrence: Tensor,
    bias: Tensor | None = None,
    lengths: Tensor | None = None,
    hidden: Tensor | None = None,
    memory: Tensor | None = None,
    peepholes: Tensor | None = None,
    *,
    direction: Literal["forward", "reverse", "bidirectional"],
    hidden_size: int | None = None,
    layout: Literal[0, 1] = 0,
    activations: Sequence[str] = (),
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    clip: float | None = None,
    linear_before_reset: int = 0,
    input_forget: int = 0,
) -> list[Tensor]:
    if x.rank != 3:
        raise Invalid("it needs a tensor of rank 3")
    backwards = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}[direction]
    size, each = hidden_size or recurrence.dims[-1], len(_USUAL[kind])
    rows = size * len(_PADDLES_GATES[kind])
    names = [name.lower() for name in activations][: each * len(backwards)] or _USUAL[kind] * len(
        backwards
    )
    chosen = list(_activations(names, activation_alpha, activation_beta, clip))
    bias = bias or t.full([len(backwards), 2 * rows], 0, x.dtype)
    cells = [
        _Cell(
            kind,
            t.select(weight, 0, index),
            t.reshape(t.select(recurrence, 0, index), [rows, size]),
            t.split(t.select(bias, 0, index), 0, [rows, rows]),
            peepholes and t.select(peepholes, 0, index),
            chosen[index * each :][:each],
            linear_before_reset,
            input_forget,
        )
        for index in range(len(backwards))
    ]
    x = t.move_axis(x, layout, 0)
    lengths = lengths and t.reshape(lengths, [x.dims[1]])
    dims = [len(backwards), x.dims[1], size]
    state = [
        t.full(dims, 0, x.dtype)
        if given is None
        else t.reshape(t.move_axis(given, layout, 0), dims)
        for given in ([hidden, memory] if kind == "LSTM" else [hidden])
    ]

    mode = kind if names == _USUAL[kind] * len(backwards) else None
    if kind == "RNN" and set(names) in ({"tanh"}, {"relu"}):
        mode = f"RNN_{names[0].upper()}"
    is_usual = clip is None and peepholes is None and not input_forget and direction != "reverse"
    has_sizes = sizes.fixed(size, weight.dims[-1]) and not sizes.often_empty(x.dims)
    if mode and is_usual and has_sizes and (kind != "GRU" or linear_before_reset):
        steps, *state = _by_kernel(mode, x, cells, state, lengths)
    else:
        runs = [
            _by_loop(x, cell, [t.select(it, 0, index) for it in state], lengths, backwards[index])
            for index, cell in enumerate(cells)
        ]
        steps = t.stack([run[0] for run in runs], 1)
        state = [t.stack(parts) for parts in zip(*(run[1:] for run in runs), strict=True)]
    if lengths is not None:  # A sequence with no steps has no last state.
        state = [t.where(t.along(lengths > 0, 1, 3), it, 0) for it in state]
    if layout:
        return [t.move_axis(steps, 2, 0), *(t.move_axis(it, 1, 0) for it in state)]
    return [steps, *state]


for _kind in _USUAL:
    op(_kind)(functools.partial(recurrent, _kind))


def _activations(
    names: Sequence[str], alphas: Sequence[float], betas: Sequence[float], clip: float | None
) -> Iterator[Activation]:
    """Each takes the next of the alphas and betas, if it has such a parameter."""
    given = {"alpha": list(alphas), "beta": list(betas)}
    for name in names:
        if name not in _ACTIVATIONS:
            raise Unsupported(f"the activation {name!r} is not converted")
        function, count = _ACTIVATIONS[name]
        settings = {key: left.pop(0) for key, left in list(given.items())[:count] if left}
        yield functools.partial(_clipped, functools.partial(function, **settings), clip)


def _clipped(activation: Activation, clip: float | None, x: Tensor) -> Tensor:
    return activation(x if clip is None else t.clamp(x, -clip, clip))


def _by_loop(
    x: Tensor, cell: _Cell, state: Sequence[Tensor], lengths: Tensor | None, backwards: bool
) -> list[Tensor]:
    count, batch = x.dims[:2]
    ends = t.expand(t.from_sizes(count), [batch]) if lengths is None else t.cast(lengths, INT64)
    turned = functools.partial(reverse_sequence, lengths=ends, batch_axis=1, time_axis=0)
    given = t.matmul(turned(x) if backwards else x, cell.weight, flip_b=True) + cell.biases[0]

    def step(number: Size, before: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        after = [
            t.reshape(it, before[0].dims) for it in cell.step(t.select(given, 0, number), before)
        ]
        if lengths is None:
            return after, after[:1]
        is_running = t.along(ends > number, 0, 2)
        kept = [t.where(is_running, new, old) for new, old in zip(after, before, strict=True)]
        return [t.reshape(it, before[0].dims) for it in kept], [t.where(is_running, after[0], 0)]

    last, (steps,) = t.repeat(count, state, step)
    return [turned(steps) if backwards else steps, *last]


def _by_kernel(
    mode: str, x: Tensor, cells: Sequence[_Cell], state: Sequence[Tensor], lengths: Tensor | None
) -> list[Tensor]:
    parts = [cell.paddles_weights() for cell in cells]
    weights = [it for part in parts for it in part[:2]] + [it for part in parts for it in part[2:]]
    (count, batch, _), size = x.dims, state[0].dims[-1]
    settings = {
        "dropout_prob": 0.0,
        "is_bidirec": len(cells) == 2,
        "input_size": cells[0].weight.dims[-1],
        "hidden_size": size,
        "num_layers": 1,
        "mode": mode,
        "seed": 0,
        "is_test": False,
    }
    outputs = [(x.dtype, [count, batch, len(cells) * size]), *((x.dtype, it.dims) for it in state)]
    steps, *last = t.emit_many(outputs, _rnn, x, state, weights, lengths, **settings)
    return [t.move_axis(t.reshape(steps, [count, batch, len(cells), size]), 2, 1), *last]


def _rnn(x: Any, state: list[Any], weights: list[Any], lengths: Any, **settings: Any) -> list[Any]:
    """The op behind `paddle.nn.LSTM` and its kin, which take no weights but their own."""
    if not isinstance(x, paddle.static.Variable):
        no_dropout = paddle.full([1], 0, "uint8")
        steps, _, last = paddle._C_ops.rnn(
            x, state, weights, lengths, no_dropout, *settings.values()
        )
        return [steps, *last]
    helper = paddle.base.layer_helper.LayerHelper("rnn")
    steps, *last = (helper.create_variable_for_type_inference(x.dtype) for _ in [x, *state])
    reserve, no_dropout = (helper.create_variable_for_type_inference("uint8") for _ in range(2))
    inputs = {"Input": x, "WeightList": weights, "PreState": state, "SequenceLength": lengths}
    outputs = {"Out": steps, "State": last, "Reserve": reserve, "DropoutState": no_dropout}
    helper.append_op(type="rnn", inputs=inputs, outputs=outputs, attrs=settings)
    return [steps, *last]
