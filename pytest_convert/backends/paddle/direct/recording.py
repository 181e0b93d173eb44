"""Making the noted calls, so that Paddle records them, and saving the program with its weights."""

from __future__ import annotations

import re
import shutil
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import paddle
from paddle import static

from pytest_convert.backends.paddle.direct import onednn, releases, sizes
from pytest_convert.backends.paddle.direct.program import Block, Call, Constant, Operand, Result
from pytest_convert.core.arrays import Array

_LARGEST_LITERAL = 1 << 24
"""Paddle takes the number that fills a tensor through a float, which is exact up to here."""
_LONGEST_NAME = 100
_UNUSED = Constant((1,), "float32", lambda: np.zeros(1, np.float32), "unused")
"""Paddle cannot save a model that has no parameter."""


class CallFailed(Exception):
    """Paddle's API raised an error, which is this one's cause."""

    def __init__(self, node: Any) -> None:
        self.node = node


def save(block: Block, inputs: Sequence[tuple[str, str]], folder: Path, to_train: bool) -> None:
    """Write `model.*` in the folder. `inputs` has the name and the dtype of each argument."""
    paddle.enable_static()
    main, recorder = static.Program(), _Recorder(block)
    with static.program_guard(main, static.Program()), static.scope_guard(static.Scope()):
        feeds = [
            static.data(name, _static_shape(argument), dtype)
            for (name, dtype), argument in zip(inputs, block.arguments, strict=True)
        ]
        parameters = recorder.declare_constants()
        fetches = recorder.record(block, *feeds)
        releases.drop_own_checks(main)
        # Paddle would hold three copies of all the weights while it saves them. So it saves
        # stand-ins, and the real ones are then written one at a time.
        for name in parameters:
            _fill(static.global_scope().var(name).get_tensor(), np.zeros(1, np.float32))
        executor = static.Executor(paddle.CPUPlace())
        static.save_inference_model(
            str(folder / "model"), feeds, fetches, executor, program=main, skip_prune_program=True
        )
        if to_train and not releases.IS_PADDLE_2:
            _save_to_train(main, feeds, fetches, folder / "model.json")
    _write_parameters(parameters, folder / "model.pdiparams")


def _save_to_train(main: Any, feeds: Sequence[Any], fetches: Sequence[Any], path: Path) -> None:
    """Paddle 3 saves an RNN in a mode that has no backward pass, and loads it in that mode."""
    program = static.normalize_program(main, feeds, fetches, skip_prune_program=True)
    for block in program.blocks:
        for op in block.ops:
            if op.name() == "pd_op.rnn":
                op.set_bool_attr("is_test", False)
    paddle.save(program, str(path))


def _write_parameters(parameters: Mapping[str, Constant], path: Path) -> None:
    """The file is Paddle's binary form of each tensor, one after another in the order of names."""
    one = path.with_suffix(".part")
    with path.open("wb") as file:
        for name in sorted(parameters):
            _save_tensor(parameters[name].load(), one)
            with one.open("rb") as part:
                shutil.copyfileobj(part, file)
            one.unlink()


def _save_tensor(array: Array, path: Path) -> None:
    scope = static.Scope()
    tensor = scope.var("tensor").get_tensor()
    _fill(tensor, array)
    paddle.save(tensor, str(path), use_binary_format=True)


def _fill(tensor: Any, array: Array) -> None:
    tensor.set(np.asarray(array, order="C"), paddle.CPUPlace(), zero_copy=True)


def _static_shape(operand: Operand) -> list[int]:
    return [size if sizes.fixed(size) else -1 for size in operand.dims]


class _Recorder:
    def __init__(self, main: Block) -> None:
        self._values: dict[Operand, Any] = {}
        self._needed: set[Call] = set()
        self._constants: dict[Constant, None] = {}
        pending = list(main.results)
        while pending:
            operand = pending.pop()
            if isinstance(operand, Constant):
                self._constants[operand] = None
            elif operand.call is not None and operand.call not in self._needed:
                self._needed.add(operand.call)
                pending += operand.call.operands()
        self._readers: dict[Operand, list[Call | None]] = defaultdict(list)
        self._note_readers(main)
        self._copies = onednn.Copies()

    def _note_readers(self, block: Block) -> None:
        own: set[Operand] = set()
        for call in block.calls:
            if call not in self._needed:
                continue
            for inner in call.args:
                if isinstance(inner, Block):
                    self._note_readers(inner)
            for operand in dict.fromkeys(call.operands()):
                self._readers[operand].append(call)
                if operand not in own:  # It is read again at each step, if this is a loop's body.
                    self._readers[operand].append(None)
            own.update(call.results)
        for operand in block.results:
            self._readers[operand].append(None)

    def declare_constants(self) -> dict[str, Constant]:
        """Returns those that became parameters, by name."""
        parameters: dict[str, Constant] = {}
        if all(map(_is_literal, self._constants)):
            self._constants[_UNUSED] = None
        for constant in self._constants:
            shape = list(constant.dims)
            if _is_literal(constant):
                self._values[constant] = _literal(constant)
                continue
            name = re.sub(r"[^\w.]", "_", constant.name, flags=re.ASCII)[-_LONGEST_NAME:]
            # A loaded layer lists them by name, and an optimizer takes the type of the first one
            # for its learning rate. An integer would make that 0.
            kind = "trainable" if constant.trainable else "untrainable"
            name = f"{kind}.{name}.w_{len(parameters)}"
            attributes = paddle.ParamAttr(
                name, paddle.nn.initializer.Constant(), trainable=constant.trainable
            )
            self._values[constant] = static.create_parameter(shape, constant.dtype, attr=attributes)
            parameters[name] = constant
        return parameters

    def record(self, block: Block, *arguments: Any) -> list[Any]:
        self._values.update(zip(block.arguments, arguments, strict=True))
        for argument in block.arguments:
            _declare_shape(self._values[argument], argument)
        made_here: set[Operand] = set()
        for call in block.calls:
            if call in self._needed:
                self._make(call)
                made_here.update(call.results)
        # Paddle takes each result of a block to be a tensor of its own, made in that block. It
        # would merge two copies of one tensor, so a second copy is made of the first.
        latest: dict[Operand, Any] = {}
        results = []
        for operand in block.results:
            value = latest.get(operand, self._values[operand])
            if operand in latest or operand not in made_here:
                value = _copy(value, operand)
            latest[operand] = value
            results.append(value)
        return results

    def _make(self, call: Call) -> None:
        keywords = {name: self._resolved(value) for name, value in call.kwargs.items()}
        try:
            made = call.function(*self._resolved(call.args), **keywords)
        except CallFailed:
            raise
        except Exception as error:
            raise CallFailed(call.node) from error
        values = made if isinstance(made, (list, tuple)) else [made]
        for result, value in zip(call.results, values, strict=True):
            _declare_shape(value, result)
            if self._copies.needed(result, value, self._readers[result]):
                value = _copy(value, result)
            self._values[result] = value

    def _resolved(self, argument: Any) -> Any:
        if isinstance(argument, (Constant, Result)):
            return self._values[argument]
        if isinstance(argument, Block):
            return lambda *arguments: self.record(argument, *arguments)
        if isinstance(argument, (list, tuple)):
            return [self._resolved(each) for each in argument]
        return argument


def _copy(value: Any, operand: Operand) -> Any:
    if not sizes.often_empty(operand.dims):
        return paddle.assign(value)
    copy = paddle.tile(value, [1])  # `assign` leaves an empty tensor without memory.
    _declare_shape(copy, operand)
    return copy


def _declare_shape(value: Any, operand: Operand) -> None:
    """Paddle's own inference loses sizes that its API then asks for, and gets a few wrong."""
    shape = _static_shape(operand)
    if list(value.shape) == shape:
        return
    if isinstance(value, static.Variable):
        value.desc.set_shape(shape)
    else:
        value.set_type(paddle.pir.create_shaped_type(value.type(), shape))


def _literal(constant: Constant) -> Any:
    if 0 in constant.dims:  # Paddle loses an empty tensor that it folds, and folds no random one.
        return paddle.cast(paddle.rand(constant.dims, "float64"), constant.dtype)
    return paddle.full(constant.dims, constant.load().item(), constant.dtype)


def _is_literal(constant: Constant) -> bool:
    if 0 in constant.dims:
        return True
    if sizes.product(constant.dims) != 1 or constant.dtype not in ("int32", "int64", "bool"):
        return False
    return bool(abs(constant.load().item()) <= _LARGEST_LITERAL)
