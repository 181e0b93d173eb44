"""A cell's oracle, from its reference and what the test states."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pytest_convert.compare.explicit import Explicit
from pytest_convert.core import nest, progress
from pytest_convert.core.errors import UsageError
from pytest_convert.dataflow.domain import signature_of
from pytest_convert.engine.job import Job
from pytest_convert.graph import Graph
from pytest_convert.reference import Reference
from pytest_convert.reference.carry import Carry
from pytest_convert.reference.onnx_graph import GraphReference
from pytest_convert.reference.oracle import Oracle
from pytest_convert.reference.steps import STEPS, Loop
from pytest_convert.spec.hints import Hints
from pytest_convert.spec.signature import Signature
from pytest_convert.spec.tensor import Tensor

_DEFAULT_STEPS = 32


@dataclass(frozen=True)
class Oracles:
    """Makes the oracle, and makes it again once a rewrite has changed the graph's types."""

    job: Job
    reference: Reference
    generation: Callable[[Signature], Loop] | None = None

    def signature(
        self,
        inputs: Mapping[str, Any],
        samples: Sequence[Mapping[str, Any]],
        file: Graph | None = None,
        hints: Hints | None = None,
    ) -> Signature:
        """The inputs of one call: those that are given, completed from the model."""
        job = self.job
        if job.arguments.carry:
            inputs = nest.replace(dict(inputs), Tensor, _from_the_first_step)
        declared = replace(job.arguments, examples=job.examples)
        with progress.doing("working out the inputs"):
            return signature_of(declared, job.config, inputs, samples, self.reference, file, hints)

    def make(self, call: Signature, file: Graph | None = None) -> Oracle:
        """`file` is the graph under test, unless that is just as the plugin exported it."""
        job, reference, arguments = self.job, self.reference, self.job.arguments
        explicit = Explicit(arguments.atol, arguments.rtol, arguments.compare)
        generates = job.examples != 0
        self._watch_state(call)
        shared, loop = job.toolchain.shared_outputs, self._loop(call)
        with progress.doing(f"running {reference.title} on the example"):
            return Oracle(reference, call, explicit, generates, shared, file, loop, job.cell.series)

    def _watch_state(self, call: Signature) -> None:
        if isinstance(self.reference, GraphReference):
            return
        from pytest_convert.reference.carried import CarriedState
        from pytest_convert.reference.module import ModuleReference

        assert isinstance(self.reference, ModuleReference)
        state = CarriedState(self.reference, call, self.job.examples != 0)
        self.reference.on_change = state.check

    def _loop(self, call: Signature) -> Loop | None:
        carry, steps = self.job.arguments.carry, self.job.arguments.steps
        if self.generation is not None:
            return self.generation(call)
        if carry:
            return Carry(self.reference, call, carry, steps or _DEFAULT_STEPS)
        if steps is not None:
            raise UsageError(
                'steps need `carry`, which says what each step hands to the next, as in {"h0": '
                '"hn"}. Only a generative model of transformers, given without `args`, needs none'
            )
        return None


def _from_the_first_step(tensor: Tensor) -> Tensor:
    """A `make` may read the step's number, also before the dim that counts steps is added."""
    make = tensor.make
    if make is None:
        return tensor
    return replace(tensor, make=lambda rng, sizes, earlier: make(rng, {STEPS: 1, **sizes}, earlier))
