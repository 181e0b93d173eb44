"""From a fixture's arguments to a `Subject`: of a module, a file or a script's export."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from pytest_convert.engine.job import Job
from pytest_convert.engine.subject import Subject
from pytest_convert.spec.arguments import FileArguments

Opened = contextlib.AbstractContextManager[Subject]


@dataclass(frozen=True)
class Source:
    """A source that knows how it becomes a subject."""

    open: Callable[[Job], Opened]


@contextlib.contextmanager
def of(job: Job, source: object) -> Iterator[Subject]:
    """`source` may also be a module or an ONNX file's path. A module is handed back at the end."""
    if isinstance(source, Source):
        opened = source.open(job)
    elif isinstance(job.arguments, FileArguments):
        from pytest_convert.engine.subjects import file

        opened = file.subject(job, source, job.arguments)
    else:
        from pytest_convert.engine.subjects import module

        opened = module.subject(job, source)
    with opened as subject:
        yield subject
