"""What a long cell says of itself, in a log and on a terminal."""

import contextlib
import fcntl
import os
import pty
import re
import struct
import termios

import pytest
import torch

from pytest_convert.core import heartbeat, progress
from pytest_convert.core.heartbeat import Heartbeat
from tests.engine import Lambda


@pytest.fixture(autouse=True)
def at_once(monkeypatch):
    monkeypatch.setattr(heartbeat, "LIVE_PAUSES", (0, 0.001))
    monkeypatch.setattr(heartbeat, "LOG_PAUSES", (0, 0.001))
    monkeypatch.setenv("TERM", "xterm")


@pytest.fixture
def said(monkeypatch):
    """Every step that is begun, after those that it is part of."""
    lines, doing = [], progress.doing

    @contextlib.contextmanager
    def noted(*step):
        with doing(*step):
            lines.append(": ".join(progress._STEPS.get()))
            yield

    monkeypatch.setattr(progress, "doing", noted)
    with progress.watched():
        yield lines


def shown(ends, step, wanted, is_alone=True):
    """All that is written, once `wanted` has been."""
    reader, writer = ends
    text = b""
    with Heartbeat(writer, "a cell", is_alone).beating(), progress.doing(step):
        while wanted.encode() not in text:
            text += os.read(reader, 1 << 16)
    os.close(writer)
    with contextlib.suppress(OSError):  # A closed terminal raises where a pipe ends.
        while more := os.read(reader, 1 << 16):
            text += more
    os.close(reader)
    return text.decode()


def test_a_log_gets_whole_lines_with_no_control_characters():
    text = shown(os.pipe(), "exporting \033[2J", "exporting")
    assert re.search(r"^a cell: still running after \d+ s: exporting \\x1b\[2J$", text, re.M)
    assert "\033" not in text


def test_a_terminal_gets_one_line_that_fits_and_is_cleared():
    ends = pty.openpty()
    fcntl.ioctl(ends[1], termios.TIOCSWINSZ, struct.pack("4H", 24, 40, 0, 0))
    text = shown(ends, f"input 2 of 9: {'x' * 99}: run 3 of 48", "run 3 of 48")
    *lines, last = re.findall("\033\\[K(.*?)\0338", text)
    assert "\n" not in text
    assert max(map(len, lines)) < 40
    assert any(re.fullmatch(r"\d+ s: input 2 of 9.*run 3 of 48", line) for line in lines)
    assert last == ""


def test_a_terminal_that_others_write_to_gets_whole_lines():
    assert "\033" not in shown(pty.openpty(), "exporting", "exporting", is_alone=False)


def test_a_cell_says_what_it_does_and_how_far_along_it_is(paddle, said):
    paddle(torch.nn.Linear(2, 2), inputs={"x": ("n", 2)}, dims={"n": (1, 9)}, examples=5)
    text = "\n".join(said)
    assert "exporting" in said
    assert "converting for Paddle, attempt 1 of 1" in said
    assert "Paddle is loading the model" in said
    assert re.search(r"^input 1 of 5 at n=\d: Paddle is planning its graph", text, re.M)
    assert re.search(r"^input 5 of 5 at n=\d: Paddle is running$", text, re.M)


def test_a_failing_cell_says_that_it_measures_noise_and_shrinks(ort, said):
    frozen = Lambda(lambda x: x.tanh() * (1.0001 if x.shape[0] > 6 else 1))
    ort(frozen, inputs={"x": ("n", 2)}, dims={"n": (1, 9)})
    text = "\n".join(said)
    assert re.search(r"^input \d+ of \d+ at n=\d: measuring noise, run 2 of at most 48", text, re.M)
    assert re.search(r"^shrinking onnxruntime's failure: \d+% of its budget spent", text, re.M)
    assert "diagnosing onnxruntime's failure: finding the tool at fault" in said


def test_a_model_in_steps_counts_them(ort, said):
    given = {"inputs": {"x": (2,), "h": (2,)}, "output_names": ["next"], "carry": {"h": "next"}}
    ort(Lambda(lambda x, h: (x + h).tanh()), steps=6, examples=3, **given)
    assert any(line.endswith("step 5 of 6: ONNX Runtime is running") for line in said)
