import contextlib
import json
import warnings
from dataclasses import replace

import pytest
import torch

# pytester forgets the modules that an in-process run imported, and these cannot be imported twice.
import pytest_convert.export
import pytest_convert.plugin.caller
import pytest_convert.plugin.seeding
import pytest_convert.search.draws  # noqa: F401
from pytest_convert.core.config import Config
from pytest_convert.core.known import listed
from pytest_convert.engine.toolchain import Toolchain
from pytest_convert.workers.pool import Pool
from tests import engine

ORT = "--convert-targets=onnxruntime"


@pytest.fixture(scope="session")
def shared_toolchain():
    with contextlib.closing(Toolchain(Config())) as toolchain:
        yield toolchain


@pytest.fixture
def warm_workers(shared_toolchain, monkeypatch):
    """Runs in this process fork their workers from the session's servers, and import nothing.

    It is for tests that are not about workers: the servers keep their first folder and environment.
    """
    python = shared_toolchain.pool.python
    monkeypatch.setattr(Pool, "python", lambda self, *arguments: python(*arguments))


@pytest.fixture
def check(shared_toolchain, tmp_path):
    """Runs one cell on the real frameworks and returns its result. `options` are the run's."""

    def check(source, options=None, **given):
        named = listed(given.get("targets")) or Config.targets
        shared_toolchain.config = replace(Config(seed=1, targets=named), **(options or {}))
        return engine.check(shared_toolchain, tmp_path, source, **given)

    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield check


@pytest.fixture
def ort(check):
    """The same, for ONNX Runtime's outcome alone."""
    return lambda *args, **given: check(*args, targets="onnxruntime", **given).targets[
        "onnxruntime"
    ]


@pytest.fixture
def paddle(check):
    return lambda *args, **given: check(*args, targets="paddle", **given).targets["paddle"]


class Project:
    """A user's project, with a few models ready to be tested."""

    PRELUDE = """\
import pytest, torch
from pytest_convert import Dim, Input

class Good(torch.nn.Module):
    def forward(self, x):
        return x.tanh()

class Frozen(torch.nn.Module):
    def forward(self, x):
        return x.reshape(int(x.shape[0]), -1).tanh()

class Unsupported(torch.nn.Module):
    def forward(self, x):
        return x.tan()

X = {"inputs": {"x": ("batch", 4)}, "dims": {"batch": (1, 6)}, "examples": 8}
"""

    def __init__(self, pytester):
        self.pytester, self.path = pytester, pytester.path

    def write(self, source, name="test_it"):
        import textwrap

        return self.pytester.makepyfile(**{name: self.PRELUDE + textwrap.dedent(source)})

    def run(self, *args, process=False):
        run = self.pytester.runpytest_subprocess if process else self.pytester.runpytest_inprocess
        return run("--convert-json=report.json", *args)

    @property
    def report(self):
        return json.loads((self.path / "report.json").read_text())

    @property
    def statuses(self):
        return [
            {target: outcome["status"] for target, outcome in cell["targets"].items()}
            for cell in self.report["cells"]
        ]


@pytest.fixture(scope="session")
def warm_exporter(tmp_path_factory):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        torch.onnx.export(
            torch.nn.Tanh(), (torch.ones(1),), tmp_path_factory.mktemp("warm") / "m", dynamo=False
        )


@pytest.fixture(scope="session")
def warm_dynamo():
    """The same for the dynamo exporter, which takes seconds to import."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(torch.nn.Tanh(), (torch.ones(1),), dynamo=True, verbose=False)


@pytest.fixture
def project(pytester, warm_exporter, monkeypatch):
    for name in ("CI", "GITHUB_ACTIONS", "GITHUB_STEP_SUMMARY"):
        monkeypatch.delenv(name, raising=False)
    return Project(pytester)
