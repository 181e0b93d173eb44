"""The inputs that a cell is checked on: what the test declared, completed from the model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from pytest_convert.errors import UsageError
from pytest_convert.graph import Graph
from pytest_convert.job import Job
from pytest_convert.reference import Reference
from pytest_convert.spec.signature import Signature


def signature_of(
    job: Job,
    inputs: Mapping[str, Any],
    samples: Sequence[Mapping[str, Any]],
    reference: Reference,
    file: Graph | None = None,
) -> Signature:
    if job.examples == 0 and not samples:
        raise UsageError("examples=0 with no `samples` would check nothing: give either")
    given = job.arguments
    signature = Signature.build(inputs, samples, given.dims, given.example, given.assume)
    signature.require_within(job.toolchain.options.memory)
    return signature
