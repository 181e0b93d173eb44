"""Whether the model responded to its inputs, and the search for an input that makes it.

An output has *moved* once two inputs of the same sizes gave it values that differ by more than
rounding. If the course held no such pair, the reference alone is run on further inputs, and the
targets then have to pass the pair that is found. An output that still has not moved is a usage
error, unless the model's dataflow shows that it does not depend on the inputs' values. The same
goes for a dormant part of an output: some input must wake it, and the targets must pass on that.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from functools import cached_property

from pytest_convert import dataflow
from pytest_convert.compare import lossy
from pytest_convert.core import phrases
from pytest_convert.core.errors import UsageError
from pytest_convert.core.results import Sizes
from pytest_convert.dataflow import through_graph
from pytest_convert.dataflow.flow import Flow
from pytest_convert.graph import Graph
from pytest_convert.reference import Rejected
from pytest_convert.reference.oracle import Oracle
from pytest_convert.search import dormant, suspects
from pytest_convert.search.plan import BUDGET, work_of
from pytest_convert.spec.criteria import spelled
from pytest_convert.spec.signature import Case
from pytest_convert.spec.tensor import digest
from pytest_convert.spec.values import banded_draw, ordinary_draw, scaled_draws

_FEWEST_TRIES = 24
"""Even a heavy model gets each scale and each style of values."""
_ROUNDS = 12
"""Of the styles of values, at each of the sizes that are searched."""
_QUICK_TRIES = 2
"""These settle nearly every model, and cost less than following its dataflow."""


class Response:
    def __init__(self, oracle: Oracle, graph: Graph | None, seed: int) -> None:
        """`graph` is the model as it was exported or given, before any simplifier."""
        self._oracle, self._graph, self._seed = oracle, graph, seed
        self._exercise, self._signature = oracle.exercise, oracle.signature
        self._outputs = range(len(oracle.output_names))

    @cached_property
    def witnesses(self) -> list[Case]:
        """The inputs that show each output moving. Ask once a target has passed the course."""
        if not self._oracle.generates:
            return []
        self._search()
        pairs = (self._movers(index) or () for index in self._outputs)
        wakers = filter(None, (waker for _, waker in self._dormant))
        return list(dict.fromkeys([*itertools.chain(*pairs), *wakers]))

    def caveats(self) -> Iterator[str]:
        """For each criterion that cannot tell one ordinary input's answer from another's."""
        oracle, example = self._oracle, self._signature.example
        if oracle.method != "criterion" or not oracle.generates:
            return
        draws = (ordinary_draw(turn) for turn in range(_QUICK_TRIES + 1))
        found = (oracle.expected(Case(example.point, self._seed, draw)) for draw in draws)
        answers = [expected for expected in found if expected]
        if len(answers) < 2:
            return
        for judge in answers[0].judges[: len(self._outputs)]:
            if judge.criterion is None or judge.unordered or not self._movers(judge.index):
                continue
            want, *others = (expected.outputs[judge.index] for expected in answers)
            if all(lossy.judge(judge, want, other, is_ordinary=True).ok for other in others):
                yield (
                    f"{spelled(judge.criterion)} says little of output {judge.name}, since it "
                    "also accepts the answers to other inputs: tighten it, or give `samples`"
                )

    def complaint(self) -> phrases.Message | None:
        """Why a pass would mean nothing, if it would."""
        title, names = self._oracle.reference.title, self._oracle.reference.output_names
        stuck = self._stuck() if self._oracle.generates else self._stuck_on_samples()
        if ignored := self._ignored():
            return (
                f"the graph ignores input {ignored[0]!r}, which {title} reads, so a pass would "
                "mean nothing. Tracing keeps only the branch that the example takes: export on an "
                "input that the model responds to, in `args` or `samples`, and replace a branch "
                "on values with torch.where. If the input is meant to be constant, declare it in "
                "`inputs` with `low` equal to `high`",
            )
        if stuck:
            return (
                f"output {names[stuck[0]]} of {title} depends on the inputs, but none of them "
                "changed it by more than rounding, so a pass would mean nothing. Give inputs that "
                "the model responds to: ",
                phrases.RESPONSIVE_INPUTS,
                ". If its weights are random, load trained ones, or return the scores instead of "
                "the decision",
            )
        for part, waker in self._dormant:
            if waker is None:
                op = next(iter(part.switches.values())).op
                return (
                    f"a part of output {names[part.output]} of {title} is switched off on every "
                    f"input, since the model's `{op}` always gives the same answer, so a pass "
                    "would say nothing of that part. Give inputs that the model responds to: ",
                    phrases.RESPONSIVE_INPUTS,
                )
        return None

    @cached_property
    def _dormant(self) -> list[tuple[dormant.Dormant, Case | None]]:
        """Each dormant part, with an input that wakes it if one can be found."""
        if not self._oracle.survey.has_idle_switch:
            return []
        self._search()
        moved_by: dict[tuple[Case, Case], list[int]] = {}
        for index in self._outputs:
            if pair := self._movers(index):
                moved_by.setdefault(pair, []).append(index)
        parts = [p for moved in moved_by.items() for p in dormant.find(self._oracle, *moved)]
        wakers: list[Case | None] = [None] * len(parts)
        for case in itertools.chain(self._ours(), self._within_budget()):
            if None not in wakers:
                break
            if run := dormant.watch(self._oracle, case):
                for place, part in enumerate(parts):
                    if wakers[place] is None and part.is_awake(run):
                        wakers[place] = case
        return list(zip(parts, wakers, strict=True))

    def _ours(self) -> list[Case]:
        # The oracle also runs cases under a seed of its own, which no replay of this run would.
        return [c for c in self._exercise.answers if c.sample is not None or c.seed == self._seed]

    def _movers(self, index: int) -> tuple[Case, Case] | None:
        return self._exercise.movers(index, self._ours())

    def _still(self) -> list[int]:
        return [index for index in self._outputs if self._movers(index) is None]

    def _stuck(self) -> list[int]:
        """The outputs that should have moved, and have not."""
        return [index for index in self._still() if self._sources(index) & self._variable]

    def _stuck_on_samples(self) -> list[int]:
        """With `examples=0`, the outputs that the samples leave at what any input would give."""
        answers = [self._exercise.answers.get(case) for case in self._signature.sample_cases]
        differ = len({digest(sample.arrays.values()) for sample in self._signature.samples}) > 1
        same = [i for i in self._outputs if len({answer[i] for answer in answers if answer}) == 1]
        doubtful = [index for index in same if differ or self._exercise.is_filler(index)]
        doubtful = [index for index in doubtful if self._sources(index)]
        # Two photos may well be of one class, but they do not get the very same scores.
        if differ and (floats := [index for index in doubtful if index in self._exercise.floats]):
            return floats
        if not doubtful or not self._search():
            return []
        return [index for index in self._stuck() if index in doubtful]

    def _sources(self, index: int) -> set[str]:
        """The inputs whose values an output depends on."""
        flow = self._flow
        if flow.outputs is None or index >= len(flow.outputs):
            return set(self._variable)
        # What a model returns when a branch finds nothing is computed from no input at all.
        steering = flow.steering if self._exercise.is_filler(index) else set()
        return steering | flow.outputs[index]

    def _ignored(self) -> list[str]:
        if self._graph is None:
            return []
        unused = self._variable - through_graph.inputs_read(self._graph)
        return sorted(unused & self._flow.read) if unused else []

    @property
    def _variable(self) -> set[str]:
        """The inputs that the test did not declare constant."""
        found = set(self._exercise.varied)
        for tensor in self._signature.tensors:
            is_constant = tensor.stated and tensor.low is not None and tensor.low == tensor.high
            if tensor.make is None and not is_constant:
                found.add(tensor.name)
        return found

    @cached_property
    def _flow(self) -> Flow:
        arrays = self._oracle.arrays(self._signature.example)
        return dataflow.follow(self._oracle.reference, self._graph, arrays)

    def _search(self) -> bool:
        """Run the reference until no output is stuck. Returns whether it took any input."""
        answered = False
        for count, case in enumerate(self._within_budget()):
            if not self._still() or (count >= _QUICK_TRIES and not self._stuck()):
                break
            answered |= self._answer(case)
        return answered

    def _within_budget(self) -> Iterator[Case]:
        spent = 0.0
        for count, case in enumerate(self._further()):
            if count >= _FEWEST_TRIES and spent > BUDGET:
                return
            spent += work_of(self._oracle, case.sizes)
            yield case

    def _answer(self, case: Case) -> bool:
        try:
            arrays = self._oracle.arrays(case)
            outputs = self._oracle.reference.run(arrays)
        except (Rejected, UsageError):  # With `examples=0`, an input may have no bounds.
            return False
        self._exercise.see(case, arrays, outputs[: len(self._outputs)])
        return True

    def _further(self) -> Iterator[Case]:
        """Other values at the example's sizes, at the largest, and at all that have been run."""
        space, example = self._signature.space, self._signature.example.sizes
        scales = list(scaled_draws(len(self._signature.scalable)))
        styles = range(1, ordinary_draw(_ROUNDS))
        bands = map(banded_draw, styles)
        draws = [0, ordinary_draw(1), *suspects.interleave(scales, bands, styles)]

        def at(sizes: Sizes | None) -> list[Case]:
            return [] if sizes is None else [Case.at(sizes, self._seed, draw) for draw in draws]

        known = list(self._exercise.answers)
        samples = [Case(case.point, self._seed) for case in known if case.sample is not None]
        twins = [Case(case.point, self._seed, ordinary_draw(1)) for case in known]
        near = at(space.nearest(example) if self._oracle.generates else example)
        far = at(space.nearest(space.highest)) if self._oracle.generates else []
        cases = itertools.chain(
            near[:_QUICK_TRIES],
            samples,
            near[:_FEWEST_TRIES],
            suspects.interleave(twins, near, far),
        )
        return (case for case in cases if case not in self._exercise.answers)
