"""The reference's answer for each case, and the checks that the test itself is sound."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Hashable, Iterator

from pytest_convert.compare import tolerance
from pytest_convert.compare.judge import FEW, Calibration, Expected
from pytest_convert.errors import UsageError
from pytest_convert.exercise import Exercise
from pytest_convert.graph import Graph
from pytest_convert.job import Job
from pytest_convert.reference import Reference, Rejected, rejection
from pytest_convert.reference.shared import SharedOutputs
from pytest_convert.results import Sizes
from pytest_convert.spec.signature import Case, Signature
from pytest_convert.spec.tensor import Array, Arrays, at, digest
from pytest_convert.spec.values import ordinary_draw

_WORK_OF_A_RUN = 2.5e7
_WORK_OF_A_STEP = 5e5


class Oracle:
    def __init__(
        self,
        reference: Reference,
        signature: Signature,
        explicit: tolerance.Explicit,
        generates: bool,
        shared: SharedOutputs,
        family: Hashable | None = None,
    ) -> None:
        self.reference, self.signature, self.generates = reference, signature, generates
        self.arrays = functools.lru_cache(maxsize=2)(signature.arrays)
        arrays = self.arrays(signature.example)
        try:
            survey = reference.variants().survey(arrays)
            answer = reference.run(arrays)
        except Rejected as error:
            raise rejection.explain(reference, signature, signature.example, str(error)) from None
        explicit.check(reference.output_names)
        self._elements = max(1, sum(array.size for array in arrays.values()))
        self.exercise = Exercise(reference, signature, generates)
        self.notes: list[str] = []
        """What every pass of this cell should say about how it was checked."""
        self.expected = functools.lru_cache(maxsize=2)(self._expected)
        # The same test, the same weights and the same answer on the example: the same model.
        shared.turn_to((family, reference.weights_digest(), digest(answer)) if family else object())
        shared.get("plain", arrays, lambda: answer)
        self._shared = shared
        self.calibration = Calibration(
            survey, self._typical(), bool(self._precise(arrays)), explicit
        )
        self.require_repeatable(signature.example)

    @classmethod
    def of(
        cls, job: Job, reference: Reference, signature: Signature, file: Graph | None = None
    ) -> Oracle:
        explicit = tolerance.Explicit(job.arguments.atol, job.arguments.rtol)
        cell, shared = job.cell, job.toolchain.shared_outputs
        family = cell.family and (cell.family, cell.name, cell.device)
        return cls(reference, signature, explicit, job.examples != 0, shared, family)

    @property
    def method(self) -> str:
        """Where the tolerance comes from."""
        if self.calibration.explicit != tolerance.Explicit():
            return "explicit"
        return "float64" if self.calibration.precise else "perturbation"

    def work(self, sizes: Sizes) -> float:
        """What one input costs, in multiply-adds."""
        survey = self.calibration.survey
        fixed = _WORK_OF_A_RUN + _WORK_OF_A_STEP * survey.steps
        if sizes.keys() != self.signature.space.dims.keys():
            return fixed + survey.work
        elements = sum(math.prod(tensor.shape(sizes)) for tensor in self.signature.tensors)
        return fixed + survey.work * elements / self._elements

    def time_limit(self, sizes: Sizes) -> float:
        """Far more than the slowest machine needs for one run, so that only a hang reaches it."""
        return 60 + self.work(sizes) / 2e8

    def _expected(self, case: Case) -> Expected | None:
        """None where the reference rejects unusual values, such as a matrix of zeros."""
        arrays = self.arrays(case)
        try:
            outputs = self._run(arrays)
        except Rejected as error:
            if not case.ordinary:
                return None
            raise rejection.explain(self.reference, self.signature, case, str(error)) from None
        self.exercise.see(case, arrays, outputs)
        reruns = self._reruns(arrays)
        return Expected(self.reference, self.calibration, arrays, outputs, case.ordinary, reruns)

    def _run(self, arrays: Arrays) -> list[Array]:
        return self._shared.get("plain", arrays, lambda: self.reference.run(arrays))

    def _precise(self, arrays: Arrays) -> list[Array]:
        return self._shared.get(
            "precise", arrays, lambda: self.reference.variants().precise(arrays) or []
        )

    def _perturbed(self, arrays: Arrays, number: int) -> list[Array]:
        perturbed = self.reference.variants().perturbed
        return self._shared.get(number, arrays, lambda: perturbed(arrays, number) or [])

    def _reruns(self, arrays: Arrays) -> Iterator[list[Array]]:
        """The runs that measure noise, each made only when a close call asks for it."""
        if self.calibration.precise:
            yield self._precise(arrays)
        for number in itertools.count():
            yield self._perturbed(arrays, number)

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

    def _typical(self) -> list[float]:
        """Each output's usual scale, since one small output may be near zero by chance."""
        sizes = self.signature.example.sizes
        drawn = [Case.at(sizes, draw=ordinary_draw(turn)) for turn in range(8)]
        scales = [0.0] * len(self.reference.output_names)
        for case in drawn if self.generates else self.signature.sample_cases[:8]:
            try:
                outputs = self._run(self.signature.arrays(case))
            except Rejected:
                continue
            floats = [(i, o) for i, o in enumerate(outputs[: len(scales)]) if o.dtype.kind == "f"]
            for index, output in floats:
                scales[index] = max(scales[index], tolerance.typical_scale(output))
            if all(output.size >= FEW for _, output in floats):
                break
        return scales
