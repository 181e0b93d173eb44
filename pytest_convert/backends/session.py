"""One artifact, loaded in a worker."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from pytest_convert.backends.artifact import Artifact, Settings
from pytest_convert.backends.op_record import OpRecord
from pytest_convert.backends.target import Target
from pytest_convert.core import naming, progress, stopwatch, typed_json
from pytest_convert.core.errors import StageError
from pytest_convert.core.plain import is_json
from pytest_convert.core.results import Placement, Stage
from pytest_convert.workers.worker import Launcher, RemoteError, Worker

if TYPE_CHECKING:
    from pytest_convert.core.arrays import Array, Arrays

_PLANNING = 50
"""A first run may take this many times as long as the load did, on top of its own limit.

A runtime may plan a graph's execution in its first run, and take minutes over a deep one.
"""


def _in_order(wanted: Sequence[str], theirs: Sequence[str]) -> list[int]:
    """Where each of the graph's outputs is among a runtime's, followed by any others."""
    # A runtime that keeps its outputs by name gives only once what the graph lists twice.
    if sorted(set(wanted)) == sorted(theirs):
        return [theirs.index(name) for name in wanted]
    order = naming.arrange(wanted, [(name,) for name in theirs])
    return order + [index for index in range(len(theirs)) if index not in order]


def _narrowed(output: Array, dtype: str) -> Array:
    """It stays as it is if the narrower type cannot hold it, so that it fails."""
    narrow = output.astype(dtype)
    return narrow if (narrow.astype(output.dtype) == output).all() else output


@dataclass(frozen=True)
class _Loaded:
    """What a worker says of the model that it has loaded."""

    inputs: list[str]
    outputs: list[str] = field(default_factory=list)
    used: dict[str, Any] = field(default_factory=dict)


class Session:
    """Loads on first use, and again after a crash. Failures raise `StageError`."""

    def __init__(
        self,
        target: Target,
        artifact: Artifact,
        device: str,
        settings: Settings,
        launcher: Launcher | None = None,
    ) -> None:
        self.target, self.artifact, self.device = target, artifact, device
        self.settings = {**artifact.settings, **settings}
        self.placement: Placement | None = None
        """Where its ops ran, once it has passed on an accelerator."""
        self.used: Settings = {}
        """What its runtime says that it ran with, once it has loaded."""
        self._launcher = launcher or target.launcher(device)
        self._host = target.host
        self._worker: Worker | None = None
        self._inputs: list[str] | None = None
        self.order: list[int] = []
        """Where each of the graph's outputs is among the runtime's, if that names them."""
        self._running = False
        self._refusal: StageError | None = None
        """Why it could not be loaded ahead, until its first use is told."""
        self._started = self._first_run = 0.0

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def loaded(self) -> bool:
        return self._worker is not None and self._worker.alive

    def start(self) -> None:
        """Begin to load, so that several sessions can load at once."""
        if self._running:  # Its answer would be taken for the next input's.
            self.close()
        if not self.loaded and self._refusal is None:
            self._worker, self._inputs = self._launcher.worker(), None
            self._started = time.monotonic()
            self._worker.send(
                Stage.LOAD,
                self._host.slow_timeout,
                "pytest_convert.backends.serve:load",
                (),
                runtime=self.target.runtime,
                path=str(self.artifact.path.absolute()),
                device=self.device,
                settings=dict(self.settings),
            )

    def load(self) -> None:
        """Wait until the model is loaded."""
        self._load()

    def load_ahead(self) -> None:
        """The same, but a failure is left for the first use to raise."""
        try:
            self._load()
        except StageError as error:
            self._refusal = error

    def _load(self) -> tuple[Worker, list[str]]:
        """The worker, and the names of the inputs that its model wants."""
        if refusal := self._refusal:
            self._refusal = None
            raise refusal
        self.start()
        assert self._worker is not None
        if self._inputs is None:
            try:
                with self._explained(Stage.LOAD), self._waiting("is loading the model"):
                    loaded = self._described(self._worker.receive(Stage.LOAD)[0])
            except BaseException:
                self.close()
                raise
            self._inputs, self.used = loaded.inputs, loaded.used
            self.order = _in_order(self.artifact.outputs, loaded.outputs)
            loading = time.monotonic() - self._started
            self._first_run = min(_PLANNING * loading, self._host.slow_timeout)
        return self._worker, self._inputs

    def _described(self, reply: object) -> _Loaded:
        try:
            loaded = typed_json.convert(reply, _Loaded)
        except typed_json.Damaged as error:
            raise self.target.mistake(f"its runtime's answer to `load`: {error}") from None
        if not is_json(loaded.used):
            raise self.target.mistake(f"its runtime's `used` must be finite: {loaded.used}")
        return loaded

    def submit(self, arrays: Arrays, timeout: float | None = None) -> None:
        """Start a run."""
        self._send("pytest_convert.backends.serve:run", arrays, timeout)

    def ask(self, method: str, arrays: Arrays) -> Any:
        """Call another method of the runtime on an input, for a JSON answer."""
        self._send("pytest_convert.backends.serve:ask", arrays, None, method=method)
        return self._receive()[0]

    def time(self, arrays: Arrays, seconds: float) -> list[float]:
        """How long each run of an input takes, over about that many seconds.

        A Python worker times its runtime alone. Any other is timed from here, with its messages.
        """
        if self.target.command() is not None:
            return stopwatch.durations(lambda: self.run(arrays), seconds)
        self._send("pytest_convert.backends.serve:time", arrays, None, seconds=seconds)
        return list(self._receive()[0])

    def watch(self, arrays: Arrays) -> list[OpRecord] | None:
        """Run an input, for the ops that it takes. None if the runtime cannot tell."""
        self._send("pytest_convert.backends.serve:watch", arrays, None)
        told = self._receive()[0]
        return None if told is None else [OpRecord(**record) for record in told]

    def _send(self, function: str, arrays: Arrays, timeout: float | None, **more: object) -> None:
        worker, inputs = self._load()
        # A tool may drop an input that the graph never reads, but may not want a new one.
        names = [self.artifact.renamed.get(name, name) for name in inputs]
        if strangers := [name for name in names if name not in arrays]:
            cause = f"the model wants the inputs {strangers}, which are not among {list(arrays)}"
            raise StageError(Stage.LOAD, cause)
        timeout = self._host.timeout or (timeout or self._host.slow_timeout) + self._first_run
        self._running = True
        types = self.artifact.input_types
        feeds = [arrays[n].astype(types.get(n, arrays[n].dtype), copy=False) for n in names]
        worker.send(Stage.RUN, timeout, function, feeds, names=inputs, **more)

    def collect(self) -> list[Array]:
        outputs = self._receive()[1]
        if len(outputs) == len(set(self.order)):
            outputs = [outputs[index] for index in self.order]
        types = self.artifact.output_types
        return [_narrowed(y, types[i]) if i in types else y for i, y in enumerate(outputs)]

    def _receive(self) -> tuple[Any, list[Array]]:
        assert self._worker is not None
        doing = "is running"
        if self._first_run:
            doing = "is planning its graph and running it for the first time"
        self._running, self._first_run = False, 0.0
        with self._explained(Stage.RUN), self._waiting(doing):
            return self._worker.receive(Stage.RUN)

    def _waiting(self, doing: str) -> contextlib.AbstractContextManager[None]:
        return progress.doing(f"{self.target.title} {doing}")

    def run(self, arrays: Arrays, timeout: float | None = None) -> list[Array]:
        self.submit(arrays, timeout)
        return self.collect()

    def unload(self, timeout: float) -> None:
        """Free the model. A runtime that has corrupted its heap may crash only now."""
        if self._worker is not None and self.loaded and not self._running:
            with self._explained(Stage.RUN):
                self._worker.call(
                    Stage.RUN,
                    self._host.timeout or timeout,
                    "pytest_convert.backends.serve:unload",
                )
        self.close()

    def close(self) -> None:
        self._running = False
        if self._worker is not None:
            self._worker.close()

    @contextlib.contextmanager
    def _explained(self, stage: Stage) -> Iterator[None]:
        try:
            yield
        except RemoteError as error:
            raise self.target.failure(stage, error) from None
