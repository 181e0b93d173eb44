"""Proving that CUDA works, since runtimes fall back to the CPU without a word."""

from __future__ import annotations

import contextlib
import functools
import os
import subprocess
from collections.abc import Iterable, Sequence

from pytest_convert.backends.target import Target
from pytest_convert.core.errors import SetupError, StageError, UsageError
from pytest_convert.core.results import Stage
from pytest_convert.workers.log import with_complaints
from pytest_convert.workers.worker import RemoteError


def missing_for_cuda(targets: Iterable[Target]) -> list[str]:
    """What keeps each target off the GPU; empty when all of them can use it."""
    missing = []
    for target in targets:
        try:
            target.require_installed()
            _probe(target)
        except (UsageError, StageError) as error:
            missing.append(f"{target.name}: {error}")
    return missing


def _probe(target: Target) -> None:
    with contextlib.closing(target.launcher("cuda").worker()) as worker:
        call = functools.partial(worker.call, Stage.LOAD, target.host.slow_timeout)
        try:
            is_python = target.command() is None
            if is_python and (clashing := call("pytest_convert.backends.cudnn:clashing")):
                raise SetupError(_clash(target.python, clashing))
            call("pytest_convert.backends.serve:probe_cuda", runtime=target.runtime)
        except RemoteError as error:
            cause = target.explain(*error.chain[0])
            raise SetupError(with_complaints(cause, error.log)) from None


def _clash(python: str, packages: Sequence[str]) -> str:
    return (
        f"{' and '.join(packages)} are both installed for {python}, and one has overwritten the "
        "other's cuDNN. That happens when torch is built for another CUDA major than the runtime. "
        "Make a new environment whose torch is for the runtime's CUDA major, or for the CPU alone"
    )


def visible_gpus() -> list[str]:
    """The GPUs that this process may use, as `CUDA_VISIBLE_DEVICES` would name each."""
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        return [gpu for gpu in os.environ["CUDA_VISIBLE_DEVICES"].split(",") if gpu]
    try:
        command = ["nvidia-smi", "--query-gpu=index", "--format=csv,noheader"]
        listed = subprocess.run(command, capture_output=True, check=True, text=True, timeout=60)
    except (OSError, subprocess.SubprocessError):
        return []
    return listed.stdout.split()
