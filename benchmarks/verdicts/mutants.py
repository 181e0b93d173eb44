"""Graphs with a planted fault, all of which should fail.

Each is checked as `convert_onnx(mutant, reference=module)` on ONNX Runtime, with the plugin's own
budget. A failure counts as a catch only if the sound graph does not fail on the same input, so
false alarms earn nothing. `screening.py` defines which mutants are kept.
"""

from __future__ import annotations

import collections
import enum
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import onnx

from benchmarks.verdicts import faults
from benchmarks.verdicts.harness import Conversion, Harness, replay_options
from benchmarks.verdicts.model import DTYPES, Model
from benchmarks.verdicts.mutations import KINDS
from benchmarks.verdicts.planting import Planter
from pytest_convert import Status, UsageError
from pytest_convert.core.results import Outcome, Stage

LEAST_CAUGHT = 0.995
TARGET = "onnxruntime"
SETTINGS = {TARGET: {"optimization": "none", "threads": 1}}
"""As in the screening. The optimizer can undo a fault: it fuses a norm whose Pow is swapped."""


class Fate(enum.Enum):
    CAUGHT = "caught"
    SURVIVED = "survived"
    USAGE_ERROR = "usage error"
    FALSE_ALARM = "false alarm"
    """It failed, but on an input on which the sound graph fails too."""


@dataclass(frozen=True)
class Verdict:
    model: str
    dtype: str
    kind: str
    description: str
    fate: Fate
    detail: str
    stage: Stage | None = None

    def __str__(self) -> str:
        return (
            f"{self.fate.value.upper()} {self.model} {self.dtype} [{self.kind}] "
            f"{self.description} ({self.detail})"
        )


def check_model(harness: Harness, model: Model, seed: int, dtypes: Sequence[str]) -> list[Verdict]:
    verdicts = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for dtype in model.dtypes:
            # A graph with a real fault would fail without the planted one.
            if dtype not in dtypes or faults.listed(model.name, dtype, TARGET):
                continue
            sound = Conversion.exported(model, dtype, folder)
            control = _Control(harness, sound)
            for index, mutant in enumerate(Planter(sound).mutants(harness.cache / "screened")):
                faulty = replace(sound, path=folder / f"mutant-{dtype}-{index}.onnx")
                onnx.save(mutant.graph, faulty.path)
                fate = _fate(harness, faulty, control, seed)
                verdicts.append(Verdict(model.name, dtype, mutant.kind, mutant.description, *fate))
    return verdicts


def _check(harness: Harness, conversion: Conversion, options: dict[str, object]) -> Outcome:
    result = harness.check(conversion, "file+module", [TARGET], options, settings=SETTINGS)
    return result.targets[TARGET]


class _Control:
    """The sound graph, checked once on each input on which a mutant failed."""

    def __init__(self, harness: Harness, sound: Conversion) -> None:
        self._harness, self._sound = harness, sound
        self._fails: dict[str, bool] = {}

    def also_fails(self, failure: Outcome) -> bool:
        options = replay_options(failure)
        if (key := str(options)) not in self._fails:
            try:
                outcome = _check(self._harness, self._sound, options)
                self._fails[key] = outcome.status is Status.FAILED
            except UsageError:  # One input may be too little evidence for a pass.
                self._fails[key] = False
        return self._fails[key]


def _fate(
    harness: Harness, faulty: Conversion, control: _Control, seed: int
) -> tuple[Fate, str, Stage | None]:
    try:
        outcome = _check(harness, faulty, {"seed": seed})
    except UsageError as error:
        return Fate.USAGE_ERROR, str(error), None
    if outcome.status is Status.PASSED:
        return Fate.SURVIVED, f"passed {outcome.examples} inputs", None
    fate = Fate.FALSE_ALARM if control.also_fails(outcome) else Fate.CAUGHT
    return fate, f"stage {outcome.stage}, draw={outcome.draw}: {outcome.cause}", outcome.stage


def _missed(verdicts: Sequence[Verdict]) -> list[Verdict]:
    return [verdict for verdict in verdicts if verdict.fate is not Fate.CAUGHT]


def progress(verdicts: Sequence[Verdict]) -> str:
    missed = _missed(verdicts)
    count = f"caught {len(verdicts) - len(missed)} of {len(verdicts)}"
    return "\n  ".join([count, *map(str, missed)])


def report(verdicts: Sequence[Verdict]) -> bool:
    """Print the score, and return whether enough were caught."""
    groups: dict[str, list[Verdict]] = {title: [] for title in (*KINDS, *DTYPES)}
    for verdict in verdicts:
        groups[verdict.kind].append(verdict)
        groups[verdict.dtype].append(verdict)
    print(f"\n{'mutants':20}{'kept':>8}", *(f"{fate.value:>12}" for fate in Fate))
    for title, group in {**groups, "all": verdicts}.items():
        counts = collections.Counter(verdict.fate for verdict in group)
        print(f"  {title:18}{len(group):8}", *(f"{counts[fate]:12}" for fate in Fate))
    missed = _missed(verdicts)
    for verdict in missed:
        print(verdict)
    if not verdicts:
        print("no mutant was kept, so there is no score")
        return False
    caught = len(verdicts) - len(missed)
    stages = collections.Counter(str(v.stage) for v in verdicts if v.fate is Fate.CAUGHT)
    print("caught at stage", ", ".join(f"{stage}: {count}" for stage, count in stages.items()))
    print(f"caught {caught} of {len(verdicts)}: {caught / len(verdicts):.2%}")
    return caught >= LEAST_CAUGHT * len(verdicts)
