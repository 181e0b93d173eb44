"""The cells of one call of a fixture. Most calls have one."""

from __future__ import annotations

from collections.abc import Iterator

from pytest_convert.core.results import Result
from pytest_convert.engine import roundtrip
from pytest_convert.engine.gate.baseline import Baseline
from pytest_convert.engine.job import Job
from pytest_convert.pretrained.declaration import generates
from pytest_convert.spec.arguments import ModuleArguments, ScriptArguments


def check(job: Job, source: object, baseline: Baseline | None = None) -> Iterator[Result]:
    """`source` is a module, the path of an ONNX file, or an export script."""
    arguments = job.arguments
    if isinstance(arguments, ScriptArguments):
        from pytest_convert.engine import scripts
        from pytest_convert.script import running

        job.cell.progress("running the script")
        with running.run(source, arguments.argv) as left:
            yield from scripts.check(job, left, baseline)
    elif isinstance(arguments, ModuleArguments) and generates(source, arguments):
        from pytest_convert.engine import generative

        yield from generative.check(job, source, baseline)
    else:
        yield roundtrip.check(job, source, baseline)
