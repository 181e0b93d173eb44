"""`try` and `bisect`, with real pip and real environments, on releases of a made-up package."""

import subprocess
import sys

import pytest

from pytest_convert.cli import main
from tests.conftest import ORT
from tests.wheels import write_wheel


@pytest.fixture
def index(project, monkeypatch):
    """Release 4 and later freeze the batch. Release 3 needs something that does not exist."""
    folder = project.pytester.mkdir("index")
    for number in range(1, 6):
        needs = "nonesuch" if number == 3 else "pytest"
        write_wheel(folder, number, f"FREEZES = {number >= 4}", needs)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(folder))
    project.write("""
        try: from layers import FREEZES
        except ImportError: FREEZES = False
        def test_it(convert_roundtrip): convert_roundtrip(Frozen() if FREEZES else Good(), **X)
    """)


def test_try_shows_a_regression_and_leaves_the_environment_alone(project, index, capsys):
    assert main(["try", "layers==5", "--", ORT]) == 1
    assert "broke: test_it.py::test_it[opset15-cpu] onnxruntime" in capsys.readouterr().out
    assert subprocess.run([sys.executable, "-c", "import layers"], capture_output=True).returncode
    installed = project.path.glob(".pytest_cache/d/convert/environments/*/lib/*/*/*.dist-info")
    assert [path.name for path in installed] == ["layers-5.dist-info"]


@pytest.mark.slow
def test_bisect_names_the_release_and_what_it_passed_over(index, capsys):
    assert main(["bisect", "layers", "2", "5", "--", ORT]) == 0
    printed = capsys.readouterr().out
    assert "layers 4 is the first release that breaks; 2 works" in printed
    assert "could not be installed: 3" in printed
