"""A model that is run step after step, with some outputs fed back as inputs.

The number of steps is one more dim, `steps`, so that it is searched, shrunk and replayed like any
other. A case's answer is the outputs of all its steps in a row. The reference, each run with noise
and each target go through the same `Loop`, and each carries its own state.

What a step is fed does not depend on how many steps follow it. So a failure at step 40 of 64 is
also one of 40 steps.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from pytest_convert.arithmetic import Variant
from pytest_convert.arithmetic.evaluation import Evaluation
from pytest_convert.core import progress
from pytest_convert.core.arrays import Array, Arrays
from pytest_convert.core.errors import StageError, UsageError
from pytest_convert.reference import Rejected, Variants
from pytest_convert.spec.signature import Case, Signature

STEPS = "steps"
_EXAMPLE_STEPS = 3
"""Most sizes and values are tried for this many steps: enough to feed a state back twice."""
_SEEDS_OF_A_STEP = 1000
"""More than there are runs with noise, so that no two steps share theirs."""

Run = Callable[[Arrays], list[Array]]


class RejectedLater(Rejected):
    """The reference takes a case's first step, and not a later one."""


@dataclass(frozen=True)
class Step:
    number: int
    """Counting from 1."""
    inputs: Arrays
    outputs: list[Array]


class Loop:
    """Says what each step is fed, and which of its outputs are judged."""

    carry: Mapping[str, str]
    """Each input that an output of the step before feeds, with that output."""
    decodes = False
    """Whether each step's answer is scores, of which the highest is the next token."""

    def __init__(self, signature: Signature, steps: int, count: int) -> None:
        """`signature` describes a case without its steps, and a step has `count` outputs."""
        self.signature, self._count = _with_steps(signature, steps), count

    def first(self, case: Case) -> Arrays:
        """The inputs of the first step."""
        return self.signature.arrays(at_step(case, 1))

    def first_in(self, target: str, case: Case) -> Arrays | None:
        """The same, where a target computes some of them itself."""
        return None

    def first_varied(self, case: Case, variant: Variant) -> Arrays | None:
        """The same, where they come from a model that has rounding noise too."""
        return None

    def after(self, case: Case, step: Step, expected: Sequence[Array] | None) -> Arrays:
        """The inputs of the next step. `expected` is None for the reference's own run."""
        raise NotImplementedError

    def judged(self, number: int, steps: int) -> Sequence[int]:
        """Which outputs of a step are in the answer."""
        raise NotImplementedError

    def places(self, case: Case) -> list[tuple[int, int]]:
        """For each array in a case's answer, which output it is, and of which step."""
        steps = case.sizes[STEPS]
        return [(i, number) for number in range(1, steps + 1) for i in self.judged(number, steps)]

    def steps(
        self, case: Case, first: Step, run: Run, expected: Sequence[Array] | None = None
    ) -> Iterator[Step]:
        """`first`, and each step that follows it."""
        step = first
        yield step
        for number in range(2, case.sizes[STEPS] + 1):
            inputs = self.after(case, step, expected)
            try:
                with progress.doing(f"step {number} of {case.sizes[STEPS]}"):
                    step = Step(number, inputs, run(inputs))
            except StageError as error:
                error.cause = f"at step {number}: {error.cause}"
                raise
            except Rejected as error:
                raise RejectedLater(f"at step {number}: {error}") from error
            yield step

    def answer(
        self, case: Case, first: Step, run: Run, expected: Sequence[Array] | None = None
    ) -> list[Array]:
        answer = []
        for step in self.steps(case, first, run, expected):
            if len(step.outputs) != self._count:
                return []  # It has no state to go on with, and fails for its count of outputs.
            answer += [step.outputs[i] for i in self.judged(step.number, case.sizes[STEPS])]
        return answer

    def evaluate(
        self, case: Case, first: Arrays, variants: Variants, variant: Variant, expected: list[Array]
    ) -> Evaluation | None:
        """All the steps as one legal evaluation, so that the state carries its noise along."""
        runs: list[Evaluation] = []

        def run(arrays: Arrays) -> list[Array]:
            seed = None if variant.seed is None else variant.seed + _SEEDS_OF_A_STEP * len(runs)
            before = sum(len(each.rankings) for each in runs)  # A step numbers its own from 0.
            choices = {n - before: each for n, each in variant.choices.items() if n >= before}
            evaluation = variants.evaluate(arrays, replace(variant, seed=seed, choices=choices))
            if evaluation is None:
                raise Rejected("it cannot be run that way")
            runs.append(replace(evaluation, outputs=[]))
            return evaluation.outputs

        try:
            first = self.first_varied(case, variant) or first
            outputs = self.answer(case, Step(1, first, run(first)), run, expected)
        except Rejected:
            return None
        rankings = [ranking for each in runs for ranking in each.rankings]
        switches = [switch for each in runs for switch in each.switches]
        return Evaluation(outputs, rankings, any(each.overflowed for each in runs), switches)


def at_step(case: Case, number: int) -> Case:
    return Case.at({**case.sizes, STEPS: number}, case.seed, case.draw, case.sample)


def _with_steps(signature: Signature, steps: int) -> Signature:
    if STEPS in signature.space.dims:
        raise UsageError(f"the dim {STEPS!r} counts the steps here: give yours another name")
    space = replace(signature.space, dims={**signature.space.dims, STEPS: range(1, steps + 1)})
    samples = tuple(replace(s, sizes={**s.sizes, STEPS: steps}) for s in signature.samples)
    is_sample = signature.example.sample is not None
    example = at_step(signature.example, steps if is_sample else min(steps, _EXAMPLE_STEPS))
    return replace(signature, space=space, samples=samples, example=example)
