"""A `torch.nn.Module` as the reference."""

from __future__ import annotations

import contextlib
import itertools
import os
import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import torch

from pytest_convert.core import naming, nest
from pytest_convert.core.arrays import Array, Arrays
from pytest_convert.core.errors import UsageError, describe
from pytest_convert.reference import Rejected, identity
from pytest_convert.reference.input_devices import InputDevices
from pytest_convert.reference.module_variants import ModuleVariants
from pytest_convert.reference.precision import full_float32
from pytest_convert.reference.state import Snapshot
from pytest_convert.spec.binding import Call
from pytest_convert.spec.tensor import Tensor, digest, to_array

_CORES_FOR_TARGETS = 2
"""The targets run meanwhile, and torch's threads spin while they wait for a core."""


class ModuleReference:
    """Runs a module. Each run starts from the state that it came in, and leaves nothing in it."""

    title = "PyTorch"

    def __init__(
        self, model: torch.nn.Module, call: Call, names: Sequence[str], by_name: bool = False
    ) -> None:
        """`names` are a graph's outputs. They take the model's in order, or else `by_name`."""
        self.model, self.call = model, call
        self.output_names: Sequence[str] = names
        self.returned: Sequence[nest.Path] = ()
        """Where each output lies in what `forward` returns, as the first run showed."""
        self.compared: Sequence[nest.Path] = ()
        """Those of them that the graph has, in the graph's order."""
        self.in_bfloat16: Sequence[bool] = ()
        """Which of those are bfloat16, which arrays hold as float32."""
        self.on_change: Callable[[Arrays, Sequence[str]], None] = lambda arrays, changed: None
        """Told of each plain run that changed the model, once the changes are undone."""
        self.around: Callable[[], AbstractContextManager[Any]] = contextlib.nullcontext
        """What each run, but no export, takes place in."""
        self._by_name = by_name
        self._places: dict[nest.Path, str] = {}
        """What an output is called where the graph gives it no name."""
        self._snapshot: Snapshot | None = None
        weights = itertools.chain(model.parameters(), model.buffers())
        self._device = next((weight.device for weight in weights), torch.device("cpu"))
        self._devices = InputDevices(call.tensors, self._device)

    @contextlib.contextmanager
    def borrowed(self) -> Iterator[None]:
        """Put the model in eval mode and torch in full precision, and restore both afterwards."""
        as_it_came = Snapshot(self.model)
        mha = torch.backends.mha
        fast_path, threads = mha.get_fastpath_enabled(), torch.get_num_threads()
        try:
            torch.set_num_threads(max(1, min(threads, _own_cores() - _CORES_FOR_TARGETS)))
            # The fused path zeroes padded positions, and is not the one that gets exported.
            mha.set_fastpath_enabled(False)
            # What `torch.export` made has no modes: it stays in the one that it was made in.
            with contextlib.suppress(NotImplementedError):
                self.model.eval()
            self._snapshot = Snapshot(self.model, as_it_came)
            gpus = [self._device] if self._device.type == "cuda" else []
            with full_float32(), torch.random.fork_rng(gpus):
                yield
        finally:
            torch.set_num_threads(threads)
            mha.set_fastpath_enabled(fast_path)
            self._snapshot = None
            as_it_came.restore(thorough=True)

    @contextlib.contextmanager
    def restoring(self, thorough: bool = False) -> Iterator[Snapshot]:
        """Undoes whatever the block does to the model."""
        snapshot = self._snapshot or Snapshot(self.model)
        try:
            yield snapshot
        finally:
            snapshot.restore(thorough)

    def tensors(self, arrays: Arrays) -> dict[str, torch.Tensor]:
        """The inputs as tensors. They are copies, since a model may change its input in place."""
        tensors = {}
        for declared in self.call.tensors:
            # A graph's input may be narrower than the model's.
            array = arrays[declared.name].astype(declared.dtype, copy=False)
            tensor = torch.tensor(array, device=self._devices.of(declared.name))
            tensors[declared.name] = _native(tensor, declared.native)
        return tensors

    def forward(self, tensors: Mapping[str, torch.Tensor]) -> dict[nest.Path, torch.Tensor]:
        outputs, result = {}, self.call(self.model, tensors)
        fields = nest.leaves(result, torch_fields=True)
        for (place, _), (path, leaf) in zip(nest.leaves(result), fields, strict=True):
            self._places[path] = naming.dotted(place)
            if isinstance(leaf, (torch.Tensor, int, float)):
                outputs[path] = leaf if isinstance(leaf, torch.Tensor) else torch.tensor(leaf)
            elif leaf is not None:
                raise UsageError(
                    f"output {naming.dotted(path)} is a {type(leaf).__name__}, and only tensors "
                    "can be exported. "
                    'Turn it off, as kwargs={"use_cache": False} does for a transformers decoder, '
                    "or wrap the model"
                )
        if not outputs:
            raise UsageError("`forward` returns no tensor, so there is nothing to compare")
        return outputs

    def run(self, arrays: Arrays, *watch: AbstractContextManager[Any]) -> list[Array]:
        """The outputs, computed inside each of `watch`. Raises `Rejected`."""
        snapshot = self._snapshot or Snapshot(self.model)
        is_first = not self.returned

        def attempt() -> list[Array]:
            try:
                return self.run_on(arrays)
            except Rejected:
                snapshot.restore(thorough=is_first)
                raise

        if watch and is_first and self._device.type != "cpu":
            self.run(arrays)  # A watcher serves for one attempt, so the inputs are placed first.
        try:
            outputs = self.run_on(arrays, *watch) if watch else self._devices.find(attempt)
        finally:
            changed = snapshot.restore(thorough=is_first)
        if changed and not watch:
            self.on_change(arrays, changed)
        return outputs

    def run_on(self, arrays: Arrays, *watch: AbstractContextManager[Any]) -> list[Array]:
        """Like `run`, but it goes on from the model's present state, and undoes nothing."""
        tensors = self.tensors(arrays)
        try:
            with torch.no_grad(), warnings.catch_warnings(), contextlib.ExitStack() as stack:
                warnings.simplefilter("ignore")
                for mode in (self.around(), *watch):
                    stack.enter_context(mode)
                outputs = self.forward(tensors)
        except UsageError:
            raise
        except Exception as error:
            raise Rejected(describe(error)) from error
        # An output may be a view of a buffer that is about to be restored.
        return [
            to_array(tensor, f"output {naming.dotted(path)}").copy()
            for path, tensor in self._arranged(outputs).items()
        ]

    def _arranged(self, outputs: dict[nest.Path, torch.Tensor]) -> dict[nest.Path, torch.Tensor]:
        """The outputs that the graph has, in its order."""
        if not self.returned:
            self.returned = self.compared = paths = list(outputs)
            if self._by_name:
                self.compared = [paths[i] for i in naming.arrange(self.output_names, paths)]
            self.in_bfloat16 = [outputs[path].dtype is torch.bfloat16 for path in self.compared]
            names = self.output_names[: len(self.compared)]
            self.output_names = [*names, *(self._places[p] for p in self.compared[len(names) :])]
        known = {path: outputs[path] for path in self.compared if path in outputs}
        return known | {path: out for path, out in outputs.items() if path not in self.returned}

    def variants(self) -> ModuleVariants:
        return ModuleVariants(self.model, self.run)

    def identity(self, *more: object) -> Hashable:
        # How an input's values are drawn is left out, since outputs are kept by those values.
        call = nest.replace(vars(self.call), Tensor, lambda it: (it.name, it.dtype, it.native))
        return identity.of(self.model, call, self.compared, self.around, *more)

    def weights_digest(self) -> str:
        weights = itertools.chain(self.model.parameters(), self.model.buffers())
        flat = (weight.detach().to_dense().cpu().contiguous().view(-1) for weight in weights)
        return digest(weight.view(torch.uint8).numpy() for weight in flat)

    def trained(self, arrays: Arrays) -> Arrays:
        weights = {name: w for name, w in self.model.named_parameters() if w.requires_grad}
        # cuDNN runs no backward pass through an RNN in eval mode.
        with self.restoring(), torch.enable_grad(), torch.backends.cudnn.flags(enabled=False):
            outputs = self._arranged(self.forward(self.tensors(arrays)))
            sums = [output.sum() for output in outputs.values() if output.requires_grad]
            if not sums or not weights:
                return {}
            gradients = torch.autograd.grad(sums, list(weights.values()), allow_unused=True)
        pairs = zip(weights.items(), gradients, strict=True)
        return {name: to_array(w) for (name, w), gradient in pairs if gradient is not None}


def _native(held: torch.Tensor, dtype: str | None) -> torch.Tensor:
    if dtype is None:
        return held
    return held.bfloat16() if dtype == "bfloat16" else torch.complex(held[..., 0], held[..., 1])


def _own_cores() -> int:
    return (os.cpu_count() or 1) // int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))
