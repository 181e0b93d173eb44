"""The loop of a generative model: the prompt, and then step after step on the reference's tokens.

Only each step's scores are judged. A wrong cache shows in the next step's, and what a cache holds
under the padding is never read.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pytest_convert.arithmetic import Variant
from pytest_convert.core.arrays import Array, Arrays
from pytest_convert.core.errors import UsageError
from pytest_convert.reference import Reference, Rejected
from pytest_convert.reference.steps import Loop, Run, Step, at_step
from pytest_convert.spec.signature import Case, Signature, tensors_of

PAST, ENCODED = "past", "encoded"
"""The names of the decoder's nests of keys and values."""


def positions(mask: Array) -> Array:
    """Each token's place among those of its row that are no padding."""
    return np.asarray(np.maximum(mask.cumsum(-1) - 1, 0))


class Generation(Loop):
    decodes = True

    def __init__(
        self, prompts: Signature, steps: int, call: Signature, outputs: Sequence[str]
    ) -> None:
        """`call` and `outputs` are those of the decoder's graph: the scores, and then the cache."""
        super().__init__(prompts, steps, len(outputs))
        self._call, self._past = call, tensors_of(call.inputs[PAST])
        self.carry = {
            tensor.name: name for tensor, name in zip(self._past, outputs[1:], strict=True)
        }

    def first(self, case: Case) -> Arrays:
        prompt = super().first(case)
        return {
            **prompt,
            "position_ids": positions(prompt["attention_mask"]),
            **self._empty(prompt),
        }

    def judged(self, number: int, steps: int) -> Sequence[int]:
        return [0]

    def after(self, case: Case, step: Step, expected: Sequence[Array] | None) -> Arrays:
        scores, *cache = step.outputs
        if expected is not None:
            scores = expected[step.number - 1]
        past = {
            t.name: array.astype(t.dtype, copy=False)
            for t, array in zip(self._past, cache, strict=True)
        }
        token = scores.argmax(-1)[:, None].astype(np.int64)
        return {**step.inputs, **past, "input_ids": token, **self._moved_on(step.inputs)}

    def _moved_on(self, inputs: Arrays) -> Arrays:
        mask = np.pad(inputs["attention_mask"], [(0, 0), (0, 1)], constant_values=1)
        return {"attention_mask": mask, "position_ids": positions(mask)[:, -1:]}

    def _empty(self, prompt: Arrays) -> Arrays:
        sizes = {"batch": len(next(iter(prompt.values()))), "past": 0}
        return {tensor.name: np.zeros(tensor.shape(sizes), tensor.dtype) for tensor in self._past}


@dataclass(frozen=True)
class Encoding:
    """The ways to run the encoder, whose results the decoder reads at every step."""

    reference: Reference
    targets: Mapping[str, Run]
    """Each target's own encoder, if that has passed."""
    start: int
    """The token that the decoder is fed first."""


class CrossGeneration(Generation):
    def __init__(
        self,
        prompts: Signature,
        steps: int,
        call: Signature,
        outputs: Sequence[str],
        encoding: Encoding,
    ) -> None:
        super().__init__(prompts, steps, call, outputs)
        self._encoding = encoding

    def first(self, case: Case) -> Arrays:
        try:
            return self._encoded_by(self._encoding.reference.run, case)
        except Rejected as error:
            raise UsageError(f"PyTorch itself rejects the encoder's input.\n  {error}") from None

    def first_in(self, target: str, case: Case) -> Arrays | None:
        run = self._encoding.targets.get(target)
        return None if run is None else self._encoded_by(run, case)

    def first_varied(self, case: Case, variant: Variant) -> Arrays | None:
        def run(arrays: Arrays) -> list[Array]:
            evaluation = self._encoding.reference.variants().evaluate(arrays, variant)
            if evaluation is None:
                raise Rejected("the encoder cannot be run that way")
            return evaluation.outputs

        return self._encoded_by(run, case)

    def _encoded_by(self, run: Callable[[Arrays], list[Array]], case: Case) -> Arrays:
        prompt = self.signature.arrays(at_step(case, 1))
        encoded = zip(tensors_of(self._call.inputs[ENCODED]), run(prompt), strict=True)
        arrays = {tensor.name: array.astype(tensor.dtype, copy=False) for tensor, array in encoded}
        if "attention_mask" in prompt:
            arrays["attention_mask"] = prompt["attention_mask"]
        token = np.full((len(next(iter(prompt.values()))), 1), self._encoding.start, np.int64)
        return {"input_ids": token, **self._empty(prompt), **arrays}

    def _moved_on(self, inputs: Arrays) -> Arrays:
        return {}
