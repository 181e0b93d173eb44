"""The cells of a generative model of `transformers`: any encoder, and then its decoder."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from pytest_convert.backends.session import Session
from pytest_convert.core.arrays import Array, Arrays
from pytest_convert.core.results import Result
from pytest_convert.engine import roundtrip
from pytest_convert.engine.gate.baseline import Baseline
from pytest_convert.engine.job import Job
from pytest_convert.engine.subject import Subject
from pytest_convert.engine.subjects import Source, module
from pytest_convert.pretrained.generation import CrossGeneration, Encoding, Generation
from pytest_convert.pretrained.layout import Layout
from pytest_convert.search.trial import Trial
from pytest_convert.spec import binding
from pytest_convert.spec.signature import Signature


def check(job: Job, model: Any, baseline: Baseline | None) -> Iterator[Result]:
    layout = Layout.of(model, job.module_arguments)
    if layout.encoder is None:
        loop = functools.partial(Generation, layout.prompts, layout.steps)
        yield roundtrip.check(job, Source(functools.partial(_decoder, layout, loop)), baseline)
        return
    part = job.part("encoder", layout.encoder_arguments)
    first, trials = roundtrip.checked(part, layout.encoder, baseline)
    yield first

    call = binding.bind(layout.encoder, layout.prompts.inputs, {})
    reference = module.reference_of(job.arguments, layout.encoder, call, ())
    with contextlib.ExitStack() as stack:
        stack.enter_context(reference.borrowed())
        passed = {name: trial for name, trial in trials.items() if not trial.failed}
        own = {
            name: functools.partial(_encode, trial, stack.enter_context(trial.session))
            for name, trial in passed.items()
        }
        encoding = Encoding(reference, own, layout.start)
        cross = functools.partial(CrossGeneration, layout.prompts, layout.steps, encoding=encoding)
        source = Source(functools.partial(_decoder, layout, cross))
        result = roundtrip.check(job.part("decoder", job.arguments), source, baseline)
    also = {f"encoder-{name}": path for name, path in first.artifacts.items()}
    yield replace(result, artifacts={**result.artifacts, **also})


def _encode(trial: Trial, session: Session, prompt: Arrays) -> list[Array]:
    tensors = trial.oracle.signature.tensors
    return session.run({t.name: prompt[t.name].astype(t.dtype, copy=False) for t in tensors})


@contextlib.contextmanager
def _decoder(layout: Layout, loop: Any, job: Job) -> Iterator[Subject]:
    job = replace(job, arguments=layout.decoder_arguments)
    inputs: Mapping[str, Any] = layout.decoder_inputs
    outputs: Sequence[str] = layout.decoder_arguments.output_names
    bound = module.Bound(binding.bind(layout.decoder, inputs, {}), inputs)

    def generation(call: Signature) -> Any:
        return loop(call, outputs)

    with module.opened(job, layout.decoder, bound, module.exported, generation) as subject:
        yield subject
