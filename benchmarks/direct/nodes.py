"""Single nodes: ONNX's operator tests, and more of the drawn ones than the tests take."""

from __future__ import annotations

import collections
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pytest_convert.engine.toolchain import Toolchain
from tests.direct import drawing, families, kit, operators

_LEAST_PASSED = 0.95
_SEEDS = range(1000, 1150)


def _count(toolchain: Toolchain, title: str, rows: Iterable[Any]) -> collections.Counter[str]:
    counts: collections.Counter[str] = collections.Counter()
    for batch in kit.batches(rows):
        with tempfile.TemporaryDirectory() as scratch:
            found = kit.verdicts(toolchain, Path(scratch, "case"), batch)
        for (case, _), (verdict, why) in zip(batch, found, strict=True):
            counts[verdict] += 1
            if why:
                print(f"  {case.name} is {verdict}: {why}")
    print(f"{title}: {dict(counts)}, of {counts.total()}")
    return counts


def _is_right_in_onnxruntime(case: kit.Case) -> bool:
    try:
        return kit.fault(case, drawing.in_onnxruntime(case.model, case.inputs)) is None
    except Exception:
        return False


def operator_tests(toolchain: Toolchain) -> bool:
    cases = list(filter(_is_right_in_onnxruntime, operators.cases().values()))
    counts = [
        _count(toolchain, f"operator tests, {form}", [(case, form) for case in cases])
        for form in kit.FORMS
    ]
    return all(it["passed"] >= _LEAST_PASSED * len(cases) and not it["wrong"] for it in counts)


def more_seeds(toolchain: Toolchain) -> bool:
    rows = [row for family in families.FAMILIES.values() for row in drawing.rows(family, _SEEDS)]
    return _count(toolchain, "drawn graphs", rows).keys() == {"passed"}
