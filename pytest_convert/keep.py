"""A cell's files: where they are, and their copies under --convert-keep."""

from __future__ import annotations

import shutil
from collections.abc import Mapping
from dataclasses import replace

from pytest_convert import files
from pytest_convert.errors import UsageError
from pytest_convert.graph import Graph
from pytest_convert.job import Job
from pytest_convert.results import Result
from pytest_convert.search.trial import Trial
from pytest_convert.subject import Subject


def artifacts(job: Job, subject: Subject, trials: Mapping[str, Trial], result: Result) -> Result:
    if not isinstance(subject.graph, Graph):
        return result
    paths = {"onnx": subject.graph.path}
    for name, trial in trials.items():
        if trial.session.target.converts:
            paths[name] = trial.session.artifact.path.parent
    if job.kept is None:
        return replace(result, artifacts=paths)
    try:
        with files.building(job.kept) as folder:
            subject.graph.copy(folder / "model.onnx")
            for made in job.cell.folder.iterdir():
                if made.name in trials or made.name.startswith("reproducer-"):
                    shutil.copytree(made, folder / made.name)
    except OSError as error:
        raise UsageError(f"--convert-keep cannot write {job.kept}: {error}") from None
    paths |= {name: job.kept / name for name in paths.keys() - subject.artifacts.keys()}
    return replace(result, artifacts={**paths, "onnx": job.kept / "model.onnx"})
