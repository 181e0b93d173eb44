"""The cells of an export script: one for each file that it leaves."""

from __future__ import annotations

import fnmatch
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from pytest_convert.core import phrases
from pytest_convert.core.errors import UsageError
from pytest_convert.core.known import listed
from pytest_convert.core.results import Result
from pytest_convert.engine import roundtrip
from pytest_convert.engine.gate.baseline import Baseline
from pytest_convert.engine.job import Job
from pytest_convert.engine.subjects import Source
from pytest_convert.engine.subjects.script import ScriptFile
from pytest_convert.script.shipped import Left, Shipped
from pytest_convert.spec.arguments import BY_OUTPUT, Arguments, ModuleArguments, ScriptArguments


def check(job: Job, left: Left, baseline: Baseline | None) -> Iterator[Result]:
    stated = job.arguments
    assert isinstance(stated, ScriptArguments)
    caveats = [
        f"the script also wrote {path}, which was not checked: no one export has its inputs and "
        "outputs"
        for path in left.strangers
        if stated.files is None
    ]
    files = {
        name: ScriptFile(each, caveats) for name, each in _chosen(left.shipped, stated).items()
    }
    own = {name: _merged(file, stated, is_alone=len(files) == 1) for name, file in files.items()}
    _require_all_used(stated, own.values())
    for name, file in files.items():
        yield _checked(job, name, file, own[name], baseline)


def _checked(
    job: Job, name: str, file: ScriptFile, own: ModuleArguments, baseline: Baseline | None
) -> Result:
    try:
        return roundtrip.check(job.part(name, own), Source(file.subject), baseline)
    except UsageError:
        if file.final is not None:
            raise
    # That there is no graph is the thing to tell first, and the script's own example shows it.
    alone = replace(file.arguments, examples=0, targets=own.targets)
    return roundtrip.check(job.part(name, alone), Source(file.subject), baseline)


def _chosen(shipped: Sequence[Shipped], stated: ScriptArguments) -> dict[str, Shipped]:
    """By a name that is the same in every run, wherever the script is told to write."""
    paths = [each.path or each.export.path or Path("export") for each in shipped]
    names = [path.name for path in paths]
    if len(set(names)) < len(names):
        names = [f"{name} {number}" for number, name in enumerate(names, 1)]
    patterns = listed(stated.files) or ["*"]
    chosen: dict[str, Shipped] = {}
    for pattern in patterns:
        matching = [i for i, path in enumerate(paths) if path.match(pattern)]
        matching = matching or [i for i, name in enumerate(names) if fnmatch.fnmatch(name, pattern)]
        if not matching:
            option = phrases.Phrase("`files`", "--file")
            raise UsageError(option, f" names {pattern!r}, and the script left {', '.join(names)}")
        chosen |= {names[i]: shipped[i] for i in matching}
    return chosen


def _merged(file: ScriptFile, stated: Arguments, is_alone: bool) -> ModuleArguments:
    """The call's arguments with the test's. Of several files, each gets what it has names for."""
    given: dict[str, Any] = {each.name: getattr(stated, each.name) for each in fields(Arguments)}
    if is_alone:
        return replace(file.arguments, **given)
    inputs = file.script(file.arguments).sample.keys()
    given["inputs"] = _only(stated.inputs, inputs)
    tensors = file.script(replace(file.arguments, inputs=given["inputs"])).call.tensors
    given["dims"] = _only(stated.dims, {dim for tensor in tensors for dim in tensor.dims})
    given["samples"] = [sample for sample in stated.samples if sample.keys() == inputs]
    if stated.carry and not stated.carry.keys() <= inputs:
        given |= {"carry": {}, "steps": None}
    for name in BY_OUTPUT:
        if isinstance(given[name], Mapping):
            given[name] = _only(given[name], file.arguments.output_names)
    return replace(file.arguments, **given)


def _only(stated: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
    return {name: value for name, value in stated.items() if name in names}


def _require_all_used(stated: Arguments, merged: Collection[ModuleArguments]) -> None:
    for name in ("inputs", "dims", "carry", *BY_OUTPUT):
        if isinstance(given := getattr(stated, name), Mapping):
            used = dict.fromkeys(key for each in merged for key in getattr(each, name))
            if unused := [key for key in given if key not in used]:
                raise UsageError(f"`{name}` names {unused[0]!r}, which no exported file has")
    for number, sample in enumerate(stated.samples):
        if not any(sample is used for each in merged for used in each.samples):
            raise UsageError(f"sample {number} has the inputs of no exported file")
