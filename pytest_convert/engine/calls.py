"""The cells of one call of a fixture. Most calls have one."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from pytest_convert.core import progress
from pytest_convert.core.results import Result
from pytest_convert.engine import roundtrip
from pytest_convert.engine.gate.baseline import Baseline
from pytest_convert.engine.job import Job
from pytest_convert.pretrained import declaration
from pytest_convert.spec.arguments import ModuleArguments, ScriptArguments

_WIDENED = "the model is in bfloat16, and a float32 copy of it was exported and checked"


def check(job: Job, source: object, baseline: Baseline | None = None) -> Iterator[Result]:
    """`source` is a module, the path of an ONNX file, or an export script."""
    arguments = job.arguments
    if isinstance(arguments, ScriptArguments):
        from pytest_convert.engine import scripts
        from pytest_convert.script import running

        with contextlib.ExitStack() as stack:
            with job.watched(may_print=True), progress.doing("running the script"):
                left = stack.enter_context(running.run(source, arguments.argv))
            yield from scripts.check(job, left, baseline)
        return
    if isinstance(arguments, ModuleArguments):
        if (wide := declaration.widened(source, arguments)) is not None:
            source, job = wide, replace(job, cell=replace(job.cell, caveats=[_WIDENED]))
        if declaration.generates(source, arguments):
            from pytest_convert.engine import generative

            yield from generative.check(job, source, baseline)
            return
    yield roundtrip.check(job, source, baseline)
