"""The reference's answer for each case, and the checks that the test itself is sound."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Hashable
from dataclasses import replace

from pytest_convert.arithmetic import Variant, formats
from pytest_convert.arithmetic.evaluation import Evaluation
from pytest_convert.compare import tolerance
from pytest_convert.compare.explicit import Explicit
from pytest_convert.compare.judge import Comparator
from pytest_convert.compare.output import Output
from pytest_convert.core.arrays import Array, Arrays
from pytest_convert.core.errors import UsageError
from pytest_convert.core.results import Sizes
from pytest_convert.graph import Graph
from pytest_convert.reference import Reference, Rejected, rejection
from pytest_convert.reference.exercise import Exercise
from pytest_convert.reference.graph_variants import precisions
from pytest_convert.reference.shared import SharedOutputs
from pytest_convert.spec.signature import Case, Signature
from pytest_convert.spec.tensor import at, digest
from pytest_convert.spec.values import ordinary_draw

_WORK_OF_A_RUN = 2.5e7
_WORK_OF_A_STEP = 5e5
_USUAL_DRAWS = 4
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
        family: Hashable | None = None,
        file: Graph | None = None,
    ) -> None:
        """`file` is the graph under test, where the user made it and not the plugin."""
        self.reference, self.signature, self.generates = reference, signature, generates
        self.arrays = functools.lru_cache(maxsize=2)(signature.arrays)
        arrays = self.arrays(signature.example)
        try:
            self.variants = reference.variants()
            survey = self.variants.survey(arrays)
            answer = reference.run(arrays)
        except Rejected as error:
            raise rejection.explain(reference, signature, signature.example, str(error)) from None
        explicit.check(reference.output_names)
        self._elements = max(1, sum(array.size for array in arrays.values()))
        self.notes: list[str] = []
        """What every pass of this cell should say about how it was checked."""
        self.expected = functools.lru_cache(maxsize=2)(self._expected)
        # The same test, the same weights and the same answer on the example: the same model.
        shared.turn_to((family, reference.weights_digest(), digest(answer)) if family else object())
        shared.get("plain", arrays, lambda: answer)
        self._shared = shared
        self.survey, self._explicit = survey, explicit
        self._judges = self._calibrated(answer, file)
        self.exercise = Exercise(reference, self._judges)
        self.require_repeatable(signature.example)

    @property
    def method(self) -> str:
        """Where the tolerance comes from."""
        return "perturbation" if self._explicit == Explicit() else "explicit"

    def work(self, sizes: Sizes) -> float:
        """What one input costs, in multiply-adds."""
        survey = self.survey
        fixed = _WORK_OF_A_RUN + _WORK_OF_A_STEP * survey.steps
        if sizes.keys() != self.signature.space.dims.keys():
            return fixed + survey.work
        elements = sum(math.prod(tensor.shape(sizes)) for tensor in self.signature.tensors)
        return fixed + survey.work * elements / self._elements

    def time_limit(self, sizes: Sizes) -> float:
        """Far more than the slowest machine needs for one run, so that only a hang reaches it."""
        return 60 + self.work(sizes) / 2e8

    def _expected(self, case: Case) -> Comparator | None:
        """None where the reference rejects unusual values, such as a matrix of zeros, or sizes
        that the test did not ask for."""
        arrays = self.arrays(case)
        try:
            outputs = self._run(arrays)
        except Rejected as error:
            if not case.ordinary or self._is_beyond_the_model(case):
                return None
            raise rejection.explain(self.reference, self.signature, case, str(error)) from None
        self.exercise.see(case, arrays, outputs)
        evaluate = functools.partial(self._evaluate, arrays)
        # Some models give more outputs on some inputs than on the example.
        judges = self._judges[: len(outputs)]
        judges += map(self._judge, range(len(judges), len(outputs)))
        return Comparator(judges, arrays, outputs, evaluate)

    def _is_beyond_the_model(self, rejected: Case) -> bool:
        """Whether a case is rejected only for its sizes in dims that were left out of `dims`."""
        example = self.signature.example.sizes
        sizes = {**rejected.sizes, **{dim: example[dim] for dim in self.signature.space.inferred}}
        if rejected.sample is not None or sizes == rejected.sizes:
            return False
        try:
            self._run(self.signature.arrays(Case.at(sizes, rejected.seed, rejected.draw)))
        except Rejected:
            return False
        if _PASSED_OVER not in self.notes:
            self.notes.append(_PASSED_OVER)
        return True

    def _run(self, arrays: Arrays) -> list[Array]:
        return self._shared.get("plain", arrays, lambda: self.reference.run(arrays))

    def _evaluate(self, arrays: Arrays, variant: Variant) -> Evaluation | None:
        survey = self.survey
        if survey.ranks or survey.coarsest in formats.HALVES:  # There is more to it than outputs.
            return self.variants.evaluate(arrays, variant)

        def run() -> list[Array]:
            evaluation = self.variants.evaluate(arrays, variant)
            return evaluation.outputs if evaluation else []

        outputs = self._shared.get(repr(variant), arrays, run)
        return Evaluation(outputs) if outputs else None

    def require_repeatable(self, case: Case) -> None:
        first = self.expected(case)
        try:
            again = first.compare_rerun(self.reference.run(first.arrays)) if first else None
        except Rejected as error:
            raise rejection.explain(self.reference, self.signature, case, str(error)) from None
        if again and not again.ok:
            raise UsageError(
                f"{self.reference.title} gives different outputs for the same input{at(case.sizes)}"
                ", so it cannot be a reference. Turn off its randomness in eval mode, or pass its "
                f"noise and state in as inputs.\n  {again.cause}"
            )

    def _judge(self, index: int) -> Output:
        names = self.reference.output_names
        name = names[index] if index < len(names) else str(index)
        return Output(index, name, self.reference.title, self.survey, self._explicit)

    def _calibrated(self, answer: list[Array], file: Graph | None) -> list[Output]:
        """A judge for each output, which knows its usual scale and the file's precision."""
        answers, own = self._usual_answers(answer), self.survey.coarsest
        in_file = dict(enumerate(precisions(file) if file else []))
        judges = []
        for index in range(len(answer)):
            usual = tolerance.profile([each[index] for each in answers if index < len(each)])
            judge = replace(self._judge(index), usual=usual)
            theirs = in_file.get(index)
            if theirs in formats.HALVES and formats.coarsest([theirs, own]) != own:
                judge = replace(judge, narrow=theirs)
            judges.append(judge)
        for format in dict.fromkeys(judge.format for judge in judges):
            is_coarse = format in formats.HALVES or format == formats.QUANTIZED
            if is_coarse and all(array.dtype.name != format for array in answer):
                self.notes.append(f"it computes in {format}, and was judged to that precision")
        return judges

    def _usual_answers(self, answer: list[Array]) -> list[list[Array]]:
        """A few ordinary answers, where one holds too few values to show each column's scale."""
        answers = [answer]
        if self.generates and any(map(tolerance.has_thin_slices, answer)):
            for turn in range(1, _USUAL_DRAWS):
                case = Case.at(self.signature.example.sizes, draw=ordinary_draw(turn))
                with contextlib.suppress(Rejected):
                    answers.append(self._run(self.signature.arrays(case)))
        return answers
