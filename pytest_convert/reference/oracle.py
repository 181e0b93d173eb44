"""The reference's answer for each case, and the checks that the test itself is sound."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from pytest_convert.arithmetic import Variant, formats
from pytest_convert.arithmetic.evaluation import Evaluation
from pytest_convert.compare.explicit import Explicit
from pytest_convert.compare.judge import Comparator
from pytest_convert.compare.likeness import Rows
from pytest_convert.compare.output import Output
from pytest_convert.compare.verdict import Verdict
from pytest_convert.core import phrases, progress
from pytest_convert.core.arrays import Array, Arrays
from pytest_convert.core.errors import UsageError
from pytest_convert.core.results import Sizes
from pytest_convert.graph import Graph
from pytest_convert.reference import Reference, Rejected, judges, rejection
from pytest_convert.reference.exercise import Exercise
from pytest_convert.reference.shared import MOST_BYTES, SharedOutputs
from pytest_convert.reference.steps import STEPS, Loop, RejectedLater, Run, Step
from pytest_convert.spec.signature import Case, Signature
from pytest_convert.spec.tensor import at, digest

_WORK_OF_A_RUN = 2.5e7
_WORK_OF_A_STEP = 5e5
_PASSED_OVER = (
    "PyTorch rejects some sizes of the dims left out of `dims`, and those were not checked"
)


class Oracle:
    def __init__(
        self,
        reference: Reference,
        signature: Signature,
        explicit: Explicit,
        generates: bool,
        shared: SharedOutputs,
        file: Graph | None = None,
        loop: Loop | None = None,
        series: str | None = None,
    ) -> None:
        """`file` is the graph under test, where the user made it and not the plugin.

        With a `loop`, a case is all its steps, and `arrays` gives the inputs of the first.
        The cells of one `series` share their outputs, as long as their model is the same.
        """
        self.reference, self.generates, self.loop = reference, generates, loop
        self.signature = signature = loop.signature if loop else signature
        self._made_ahead: dict[Case, Arrays] = {}
        self.arrays = functools.lru_cache(maxsize=2)(self._arrays)
        try:
            arrays = self.arrays(signature.example)
            self.variants = reference.variants()
            self.survey = self.variants.survey(arrays)
            answer = reference.run(arrays)
        except Rejected as error:
            raise self._explained(signature.example, error) from None
        self.notes: list[str] = []
        """What every pass of this cell should say about how it was checked."""
        self.caveats: list[str] = []
        """The same, where whoever deploys the model must read it."""
        self.overflow: Callable[[Case], Verdict | None] = lambda case: None
        """The failure that a case would have in real float16."""
        self.expected = functools.lru_cache(maxsize=2)(self._expected)
        if series is None or loop:  # Later steps have inputs that their case alone does not name.
            shared.turn_to(None)
        else:
            shared.turn_to(reference.identity(series, digest(answer)))
        shared.get("plain", arrays, lambda: answer)
        self._shared, self.explicit = shared, explicit
        self._answers = [answer]
        if generates:
            self._answers = judges.usual_answers(signature, self._first_call, answer)
        self._judges = self._calibrated(file)
        watched = len(loop.judged(1, 1)) if loop else len(answer)
        self.output_names = reference.output_names[:watched]
        """Those of one call that are judged."""
        explicit.check(self.output_names, answer)
        self.exercise = Exercise(reference.title, self.output_names, self._judges)
        self.require_repeatable(signature.example)

    @property
    def method(self) -> str:
        """Where the tolerance comes from."""
        if any(judge.criterion and not judge.unordered for judge in self._judges):
            return "criterion"
        pairs = zip(self._judges, self._answers[0], strict=True)
        is_stated = any(self.explicit.allowance(j.name, want) is not None for j, want in pairs)
        return "explicit" if is_stated else "perturbation"

    @functools.cached_property
    def rows(self) -> list[Rows]:
        """For each output of one call, how it falls into the rows of a batch."""
        return judges.rows(self.signature, self._first_call, self._answers)

    def work(self, sizes: Sizes) -> float:
        """What one input costs, in multiply-adds."""
        survey = self.survey
        fixed = _WORK_OF_A_RUN + _WORK_OF_A_STEP * survey.steps
        if sizes.keys() != self.signature.space.dims.keys():
            return fixed + survey.work
        example = max(1, self._elements(self.signature.example.sizes))
        calls = sizes[STEPS] if self.loop else 1
        return calls * (fixed + survey.work * self._elements(sizes) / example)

    def _elements(self, sizes: Sizes) -> int:
        return sum(math.prod(tensor.shape(sizes)) for tensor in self.signature.tensors)

    def time_limit(self, sizes: Sizes) -> float:
        """Far more than the slowest machine needs for one run, so that only a hang reaches it."""
        return 60 + self.work(sizes) / 2e8

    def answer(self, case: Case, run: Run) -> list[Array]:
        """What `run` makes of a case: its outputs, or those of all its steps."""
        arrays = self.arrays(case)
        return self.continued(case, Step(1, arrays, run(arrays)), run)

    def continued(self, case: Case, first: Step, run: Run) -> list[Array]:
        """The same, given the first call."""
        if self.loop is None or (expected := self.expected(case)) is None:
            return first.outputs
        return self.loop.answer(case, first, run, expected.outputs)

    def _arrays(self, case: Case) -> Arrays:
        if case in self._made_ahead:
            return self._made_ahead.pop(case)
        return self.loop.first(case) if self.loop else self.signature.arrays(case)

    @property
    def has_room(self) -> bool:
        """Whether a further input and its answer can be kept, if they are computed ahead."""
        held = sum(x.nbytes for arrays in self._made_ahead.values() for x in arrays.values())
        return held < MOST_BYTES and not self._shared.is_full

    def compute_ahead(self, case: Case) -> None:
        with contextlib.suppress(Rejected):  # `expected` meets it again, and says what it means.
            self._made_ahead[case] = self.arrays(case)
            self._run(case)

    def _expected(self, case: Case) -> Comparator | None:
        """None where the reference rejects unusual values, such as a matrix of zeros, or sizes
        that the test did not ask for."""
        try:
            arrays, outputs = self.arrays(case), self._run(case)
        except Rejected as error:
            if not case.ordinary or self._is_beyond_the_model(case):
                return None
            raise self._explained(case, error) from None
        self.exercise.see(case, arrays, outputs[: len(self.output_names) if self.loop else None])
        evaluate = functools.partial(self._evaluate, case, arrays, outputs)
        return Comparator(self._judges_of(case, outputs), arrays, outputs, evaluate, case.ordinary)

    def _judges_of(self, case: Case, outputs: Sequence[Array]) -> list[Output]:
        if self.loop is not None:
            places = enumerate(self.loop.places(case))
            return [replace(self._judges[i], index=index, step=step) for index, (i, step) in places]
        # Some models give more outputs on some inputs than on the example.
        more = map(self._judge, range(len(self._judges), len(outputs)))
        return [*self._judges[: len(outputs)], *more]

    def _explained(self, case: Case, error: Rejected) -> UsageError:
        if isinstance(error, RejectedLater):
            return UsageError(
                f"{self.reference.title} itself rejects a later step{at(case.sizes)}. Check what "
                "is carried, or lower the steps or the sizes of the state in ",
                phrases.DIMS,
                f".\n  {error}",
            )
        return rejection.explain(self.reference, self.signature, case, str(error))

    def _is_beyond_the_model(self, rejected: Case) -> bool:
        """Whether a case is rejected only for its sizes in dims that were left out of `dims`."""
        example = self.signature.example.sizes
        sizes = {**rejected.sizes, **{dim: example[dim] for dim in self.signature.space.inferred}}
        if rejected.sample is not None or sizes == rejected.sizes:
            return False
        try:
            self._run(Case.at(sizes, rejected.seed, rejected.draw))
        except Rejected:
            return False
        if _PASSED_OVER not in self.notes:
            self.notes.append(_PASSED_OVER)
        return True

    def _first_call(self, case: Case) -> list[Array]:
        arrays = self.arrays(case)
        return self._shared.get("plain", arrays, lambda: self.reference.run(arrays))

    def _run(self, case: Case) -> list[Array]:
        with progress.doing(f"{self.reference.title} is computing the reference"):
            if self.loop is None:
                return self._first_call(case)
            arrays = self.arrays(case)
            return self._shared.get(("plain", case), arrays, lambda: self._run_anew(case))

    def _run_anew(self, case: Case) -> list[Array]:
        arrays = self.arrays(case)
        first = Step(1, arrays, self.reference.run(arrays))
        return self.loop.answer(case, first, self.reference.run) if self.loop else first.outputs

    def _evaluate(
        self, case: Case, arrays: Arrays, plain: list[Array], variant: Variant
    ) -> Evaluation | None:
        def evaluate() -> Evaluation | None:
            if self.loop is None:
                return self.variants.evaluate(arrays, variant)
            return self.loop.evaluate(case, arrays, self.variants, variant, plain)

        def run() -> list[Array]:
            evaluation = evaluate()
            return evaluation.outputs if evaluation else []

        if self.survey.ranks or self.survey.coarsest in formats.HALVES:
            return evaluate()  # There is more to it than outputs.
        outputs = self._shared.get((repr(variant), self.loop and case), arrays, run)
        return Evaluation(outputs) if outputs else None

    def require_repeatable(self, case: Case) -> None:
        first = self.expected(case)
        try:
            again = first.compare_rerun(self._run_anew(case)) if first else None
        except Rejected as error:
            raise self._explained(case, error) from None
        if again and not again.ok:
            advice = " A `make` must draw from the `rng` that it is given." if self.loop else ""
            raise UsageError(
                f"{self.reference.title} gives different outputs for the same input{at(case.sizes)}"
                ", so it cannot be a reference. If it draws random numbers, ",
                phrases.Phrase("fix_random=True", "--fix-random"),
                " gives it and the graph the same ones. Or turn off its randomness in eval mode, "
                f"or pass its noise and state in as inputs.{advice}\n  {again.cause}",
            )

    def _judge(self, index: int) -> Output:
        names = self.reference.output_names
        name = names[index] if index < len(names) else str(index)
        return Output(index, name, self.reference.title, self.survey, self.explicit)

    def _calibrated(self, file: Graph | None) -> list[Output]:
        first = self._answers[0]
        found = [judges.calibrated(self._judge(i), self._answers) for i in range(len(first))]
        if self.explicit.compare is not None:
            found = [replace(judge, rows=self.rows[judge.index]) for judge in found]
        if file is not None:
            found = judges.for_file(found, first, file)
        for format in dict.fromkeys(judge.format for judge in found if judge.criterion is None):
            is_coarse = format in formats.HALVES or format == formats.QUANTIZED
            if is_coarse and all(array.dtype.name != format for array in first):
                self.notes.append(f"it computes in {format}, and was judged to that precision")
        return found
