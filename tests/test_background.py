"""Targets are converted and loaded while the reference works ahead."""

import contextlib
import sys
import threading

import pytest
import torch

from pytest_convert import Stage, Status
from pytest_convert.backends.artifact import Artifact
from pytest_convert.backends.onnxruntime.target import OnnxRuntime
from pytest_convert.core import background
from pytest_convert.core.errors import UsageError
from pytest_convert.reference import oracle, shared
from pytest_convert.search.course import Course
from pytest_convert.workers.forked import ForkServer
from tests.engine import Lambda

GIVEN = {"inputs": {"x": ("n", 2)}, "dims": {"n": (1, 40)}, "examples": 12}
LONG = 60


@pytest.fixture
def held_back(monkeypatch):
    """ONNX Runtime's artifact is ready only once the reference has stopped working ahead."""
    is_done, work_ahead, prepare = threading.Event(), Course.work_ahead, OnnxRuntime.prepare

    def working(*args, **kwargs):
        try:
            work_ahead(*args, **kwargs)
        finally:
            is_done.set()

    def preparing(*args):
        assert is_done.wait(LONG)
        return prepare(*args)

    monkeypatch.setattr(Course, "work_ahead", working)
    monkeypatch.setattr(OnnxRuntime, "prepare", preparing)
    return is_done


def test_each_answer_is_computed_once_and_before_the_target_is_ready(ort, held_back):
    late = []

    def model(x):
        if held_back.is_set():
            late.append(x.shape)
        return x.tanh()

    outcome = ort(Lambda(model), **GIVEN)
    assert outcome.examples == 12
    assert outcome.status is Status.PASSED
    assert len(late) <= 3  # The runs that measure how much of the tolerance was used.


@pytest.mark.parametrize("room", [0, 300, 1 << 20])
def test_a_fault_is_found_however_far_ahead_the_reference_got(ort, held_back, monkeypatch, room):
    monkeypatch.setattr(shared, "MOST_BYTES", room)
    monkeypatch.setattr(oracle, "MOST_BYTES", room)
    outcome = ort(Lambda(lambda x: x * (2 if x.shape[0] > 30 else 1)), **GIVEN)
    assert outcome.sizes == {"n": 31}


def test_a_size_that_the_reference_rejects_ahead_is_still_a_usage_error(ort, held_back):
    with pytest.raises(UsageError, match="n=40"):
        ort(Lambda(lambda x: x + torch.ones(39, 2)[: len(x)]), **GIVEN)


def test_a_model_that_cannot_be_loaded_is_not_loaded_twice_to_learn_that(
    ort, monkeypatch, tmp_path
):
    (damaged := tmp_path / "damaged.onnx").write_text("no model")
    monkeypatch.setattr(OnnxRuntime, "prepare", lambda *_: Artifact(damaged))
    forks, fork = [], ForkServer.worker
    monkeypatch.setattr(ForkServer, "worker", lambda self: forks.append(1) or fork(self))
    outcome = ort(torch.nn.Tanh(), {"diagnosis": False}, **GIVEN)
    assert outcome.stage is Stage.LOAD
    assert len(forks) == 2  # The second shows that the failure repeats.


@pytest.mark.parametrize("is_forked", [True, False])
def test_cancelling_a_task_ends_the_call_that_it_waits_for(shared_toolchain, is_forked):
    host = shared_toolchain.host
    if is_forked:
        worker = host.python(sys.executable, ()).worker()
    else:
        worker = host.command(["sleep", str(LONG)]).worker()
    is_waiting = threading.Event()

    def wait():
        with contextlib.closing(worker):
            is_waiting.set()
            worker._timeout = LONG
            worker.receive(Stage.CONVERT)

    task = background.Task(wait)
    assert is_waiting.wait(LONG)
    task.close()
    assert task.done
    assert not worker.alive
