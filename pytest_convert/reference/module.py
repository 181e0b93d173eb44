"""A `torch.nn.Module` as the reference."""

from __future__ import annotations

import contextlib
import itertools
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import torch

from pytest_convert import nest
from pytest_convert.errors import UsageError, describe
from pytest_convert.reference import Rejected
from pytest_convert.reference.module_variants import ModuleVariants
from pytest_convert.spec.binding import Call
from pytest_convert.spec.tensor import Array, Arrays, digest, to_array


class ModuleReference:
    title = "PyTorch"

    def __init__(self, model: torch.nn.Module, call: Call, names: Sequence[str]) -> None:
        self.model, self.call = model, call
        self.output_names: Sequence[str] = names
        weights = itertools.chain(model.parameters(), model.buffers())
        self._device = next((weight.device for weight in weights), torch.device("cpu"))

    @contextlib.contextmanager
    def borrowed(self) -> Iterator[None]:
        """Eval mode and full precision. The model and torch are handed back as they came."""
        modules = [(module, module.training) for module in self.model.modules()]
        buffers = [
            (module, name, buffer, buffer.detach().clone())
            for module, _ in modules
            for name, buffer in module.named_buffers(recurse=False)
        ]
        cudnn, matmul, mha = torch.backends.cudnn, torch.backends.cuda.matmul, torch.backends.mha
        flags = cudnn.allow_tf32, torch.get_float32_matmul_precision(), mha.get_fastpath_enabled()
        threads = torch.get_num_threads()
        try:
            # The targets run meanwhile, and torch's threads spin while they wait for a core.
            torch.set_num_threads(max(1, min(threads, _own_cores() - 2)))
            cudnn.allow_tf32 = matmul.allow_tf32 = False
            # The fused path zeroes padded positions, and is not the one that gets exported.
            mha.set_fastpath_enabled(False)
            self.model.eval()
            with torch.random.fork_rng([self._device] if self._device.type == "cuda" else []):
                yield
        finally:
            torch.set_num_threads(threads)
            cudnn.allow_tf32 = flags[0]
            torch.set_float32_matmul_precision(flags[1])
            mha.set_fastpath_enabled(flags[2])
            for module, training in modules:
                module.training = training
            for module, name, buffer, saved in buffers:
                if buffer.shape != saved.shape or not torch.equal(buffer, saved):
                    buffer.data = saved
                setattr(module, name, buffer)

    def tensors(self, arrays: Arrays) -> dict[str, torch.Tensor]:
        """Copies, since a model may change its input in place."""
        return {
            t.name: torch.tensor(arrays[t.name], device="cpu" if t.on_cpu else self._device)
            for t in self.call.tensors
        }

    def forward(self, tensors: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        outputs = {}
        for path, leaf in nest.leaves(self.call(self.model, tensors)):
            name = ".".join(map(str, path or (0,)))
            if isinstance(leaf, (torch.Tensor, int, float)):
                outputs[name] = leaf if isinstance(leaf, torch.Tensor) else torch.tensor(leaf)
            elif leaf is not None:
                raise UsageError(
                    f"output {name} is a {type(leaf).__name__}, and only tensors can be exported. "
                    'Turn it off, as kwargs={"use_cache": False} does for a transformers decoder, '
                    "or wrap the model"
                )
        if not outputs:
            raise UsageError("`forward` returns no tensor, so there is nothing to compare")
        return outputs

    def run(self, arrays: Arrays, *watch: AbstractContextManager[Any]) -> list[Array]:
        """The outputs, computed inside each of `watch`. Raises `Rejected`."""
        outputs = self._run(self.tensors(arrays), *watch)
        names = self.output_names[: len(outputs)]
        self.output_names = [*names, *list(outputs)[len(names) :]]
        return list(outputs.values())

    def variants(self) -> ModuleVariants:
        return ModuleVariants(self)

    def weights_digest(self) -> str:
        weights = itertools.chain(self.model.parameters(), self.model.buffers())
        flat = (weight.detach().to_dense().cpu().contiguous().view(-1) for weight in weights)
        return digest(weight.view(torch.uint8).numpy() for weight in flat)

    def trained(self, arrays: Arrays) -> Arrays:
        weights = {name: w for name, w in self.model.named_parameters() if w.requires_grad}
        # cuDNN runs no backward pass through an RNN in eval mode.
        with torch.enable_grad(), torch.backends.cudnn.flags(enabled=False):
            sums = [o.sum() for o in self.forward(self.tensors(arrays)).values() if o.requires_grad]
            if not sums or not weights:
                return {}
            gradients = torch.autograd.grad(sums, list(weights.values()), allow_unused=True)
        pairs = zip(weights.items(), gradients, strict=True)
        return {name: to_array(w) for (name, w), gradient in pairs if gradient is not None}

    def _run(self, tensors: dict[str, torch.Tensor], *watch: Any) -> Arrays:
        try:
            with torch.no_grad(), warnings.catch_warnings(), contextlib.ExitStack() as stack:
                warnings.simplefilter("ignore")
                for mode in watch:
                    stack.enter_context(mode)
                outputs = self.forward(tensors)
        except UsageError:
            raise
        except Exception as error:
            raise Rejected(describe(error)) from error
        # An output may be a view of a buffer that the next run overwrites.
        return {name: to_array(tensor, f"output {name}").copy() for name, tensor in outputs.items()}


def _own_cores() -> int:
    return (os.cpu_count() or 1) // int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))
