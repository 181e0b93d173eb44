"""How many of the corpus's faults are found and explained, beside two simpler checks.

python -m benchmarks.corpus              one seed, with diagnosis and reproducers
python -m benchmarks.corpus --seeds 20   the search alone, at each of 20 seeds
"""

from __future__ import annotations

import argparse
import collections
import contextlib
import random
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pytest_convert import Status
from pytest_convert.backends.session import Session
from pytest_convert.core.config import Config
from pytest_convert.core.errors import StageError
from pytest_convert.engine import subjects
from pytest_convert.engine.job import Cell, Job
from pytest_convert.engine.toolchain import Toolchain
from pytest_convert.graph import Graph
from pytest_convert.spec.arguments import ModuleArguments
from pytest_convert.spec.signature import Case
from tests import engine
from tests.cases import CASES, CONTROLS, FAULTS, CorpusCase


def simple_checks(toolchain: Toolchain, folder: Path, case: CorpusCase) -> tuple[bool, bool]:
    """Whether `allclose(atol=1e-4, rtol=1e-3)` objects at the example, and at 25 random sizes."""
    arguments = ModuleArguments.of(case.arguments)
    scratch = Path(tempfile.mkdtemp(dir=folder))
    job = Job(toolchain, Cell(case.name, None, case.opset, "cpu", scratch), arguments)
    with subjects.of(job, case.build()) as subject:
        signature, rng = subject.oracle.signature, random.Random(case.name)
        drawn = [{n: rng.choice(v) for n, v in signature.space.dims.items()} for _ in range(25)]

        def objects(name: str, cases: list[Case]) -> bool:
            target = job.target(name, subject.ranges)
            assert isinstance(subject.graph, Graph)
            try:
                artifact = target.prepare(subject.graph, job.scratch(), job.repairs(target))
                with Session(target, artifact, "cpu", {}) as session:
                    for arrays in map(signature.arrays, cases):
                        pairs = zip(
                            session.run(arrays), subject.oracle.reference.run(arrays), strict=True
                        )
                        if not all(
                            a.shape == b.shape and np.allclose(a, b, 1e-3, 1e-4, True)
                            for a, b in pairs
                        ):
                            return True
            except StageError:
                return True
            return False

        names = ["onnxruntime", "paddle"] if case.control else [case.target]
        at_random = [Case.at(sizes, draw=7 * turn) for turn, sizes in enumerate(drawn)]
        return (
            any(objects(name, [signature.example]) for name in names),
            any(objects(name, at_random) for name in names),
        )


def shows_fault(reproducer: str) -> bool:
    script = Path(reproducer, "reproduce.py")
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    lines = done.stderr.strip().splitlines()
    print(f"    reproducer exits {done.returncode}: {''.join(lines[-1:])[:110]}")
    # An error in the script's own lines would fail too, and show nothing.
    return done.returncode != 0 and not any(
        w in done.stderr for w in ("ModuleNotFound", "feeds[name]")
    )


def one_seed(toolchain: Toolchain, folder: Path) -> bool:
    toolchain.config = replace(toolchain.config, keep=folder / "kept")
    count: collections.Counter[str] = collections.Counter()
    for case in CASES.values():
        result = engine.check(
            toolchain, folder, case.build(), opset=case.opset, id=case.name, **case.arguments
        )
        outcome, kind = result.targets[case.target], "alarms" if case.control else "found"
        marks: dict[str, Any] = {
            kind: not result.ok if case.control else outcome.status is Status.FAILED
        }
        print(case.name)
        if case.label:
            marks |= {
                "tool": outcome.tool == case.label["tool"],
                "place": case.is_placed_by(outcome),
            }
            if case.label["sizes_alone"]:
                marks["smallest"] = outcome.sizes == case.truth[case.target]["smallest"]
            if missed := [name for name, met in marks.items() if not met]:
                print(f"    MISSED {missed}")
        for reproducer in {o.reproducer for o in result.targets.values() if o.reproducer}:
            count.update(written=1, shown=shows_fault(reproducer))
        marks[f"{kind} example"], marks[f"{kind} random"] = simple_checks(toolchain, folder, case)
        count.update({name: int(met) for name, met in marks.items()})

    sized = sum(case.label["sizes_alone"] for case in FAULTS)
    print(f"\n{'':32}{'plugin':>8}{'example only':>14}{'25 random sizes':>17}")
    for title, key in (
        (f"faults found, of {len(FAULTS)}", "found"),
        (f"false alarms, of {len(CONTROLS)}", "alarms"),
    ):
        print(f"{title:32}{count[key]:8}{count[f'{key} example']:14}{count[f'{key} random']:17}")
    targets = {
        f"right tool blamed, of {len(FAULTS)}": (count["tool"], len(FAULTS)),
        f"smallest sizes reached, of {sized}": (count["smallest"], sized),
        f"right node or line, of {len(FAULTS)}": (count["place"], 33),
        f"reproducers that show it, of {count['written']}": (count["shown"], count["written"]),
    }
    for title, (reached, _) in targets.items():
        print(f"{title:32}{reached:8}")
    met = all(reached >= target for reached, target in targets.values())
    return met and count["found"] == len(FAULTS) and not count["alarms"]


def sweep(toolchain: Toolchain, folder: Path, seeds: int) -> bool:
    wrong: dict[str, list[int]] = collections.defaultdict(list)
    for seed in range(seeds):
        toolchain.config = replace(toolchain.config, seed=seed, diagnosis=False)
        for case in CASES.values():
            # Each seed has an id of its own, so that no earlier failure is remembered.
            given = {"opset": case.opset, "id": f"{case.name}-{seed}", **case.arguments}
            targets = None if case.control else case.target
            if (
                engine.check(toolchain, folder, case.build(), targets=targets, **given).ok
                != case.control
            ):
                wrong[case.name].append(seed)
        print(f"seed {seed}: wrong so far: {dict(wrong) or 'none'}")
    missed = sum(len(wrong[case.name]) for case in FAULTS)
    alarms = sum(len(wrong[case.name]) for case in CONTROLS)
    print(
        f"missed {missed} of {len(FAULTS) * seeds};",
        f"false alarms {alarms} of {len(CONTROLS) * seeds}",
    )
    return not alarms and all(len(wrong[case.name]) <= seeds // 20 for case in FAULTS)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int)
    seeds = parser.parse_args().seeds
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with contextlib.closing(Toolchain(Config(cache=folder / "cache"))) as toolchain:
            return not (sweep(toolchain, folder, seeds) if seeds else one_seed(toolchain, folder))


if __name__ == "__main__":
    sys.exit(main())
