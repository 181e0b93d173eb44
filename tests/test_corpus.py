"""Every fault in the corpus is found, blamed and placed, and no control raises an alarm."""

import pytest

from pytest_convert import Status
from tests.cases import CONTROLS, FAULTS


@pytest.mark.parametrize("case", FAULTS, ids=lambda case: case.name)
def test_fault(check, case):
    result = check(case.build(), opset=case.opset, **case.arguments)

    outcome, truth = result.targets[case.target], case.truth[case.target]
    assert outcome.status is Status.FAILED
    stages = (
        [case.label["stage"]] if "stage" in case.label else truth.get("stages", [truth["outcome"]])
    )
    assert outcome.stage in stages
    assert outcome.tool == case.label["tool"]
    assert case.is_placed_by(outcome), outcome.message
    assert not [clue for clue in outcome.clues if clue.startswith("could not")]
    if case.label["sizes_alone"]:
        assert outcome.sizes == truth["smallest"]
    if case.target == "paddle":
        assert result.targets["onnxruntime"].status is Status.PASSED
        assert outcome.fixed_by
    elif outcome.stage != "run":  # Paddle may get right a node that ONNX Runtime throws on.
        assert result.targets["paddle"].fixed_by == ()


@pytest.mark.parametrize("case", CONTROLS, ids=lambda case: case.name)
def test_control(check, case):
    result = check(case.build(), opset=case.opset, **case.arguments)

    assert [outcome.message for outcome in result.targets.values()] == [None, None]
