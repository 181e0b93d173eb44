"""One artifact, loaded in a worker."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from pytest_convert.errors import StageError
from pytest_convert.results import Stage
from pytest_convert.targets.base import Artifact, Settings, Target
from pytest_convert.workers.client import ForkServer, RemoteError, Worker

if TYPE_CHECKING:
    from pytest_convert.spec.tensor import Array, Arrays


class Session:
    """Loads on first use, and again after a crash. Failures raise `StageError`."""

    def __init__(
        self,
        target: Target,
        artifact: Artifact,
        device: str,
        settings: Settings,
        server: ForkServer | None = None,
    ) -> None:
        self.target, self.artifact, self.device = target, artifact, device
        self.settings = {**artifact.settings, **settings}
        self._server = server or target.server(device)
        self._options = target.toolchain.options
        self._worker: Worker | None = None
        self._inputs: list[str] = []

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def loaded(self) -> bool:
        return self._worker is not None and self._worker.alive

    def load(self) -> Worker:
        if self._worker is None or not self.loaded:
            self._worker = self._server.fork()
            try:
                with self._explained(Stage.LOAD):
                    self._inputs = self._worker.call(
                        Stage.LOAD,
                        self._options.patience,
                        "session.load",
                        runtime=self.target.runtime,
                        path=str(self.artifact.path),
                        device=self.device,
                        settings=dict(self.settings),
                    )
            except BaseException:
                self.close()
                raise
        return self._worker

    def submit(self, arrays: Arrays, limit: float | None = None) -> None:
        """Start a run."""
        self._send("session.run", arrays, limit)

    def ask(self, method: str, arrays: Arrays) -> Any:
        """Call another method of the runtime on an input, for a JSON answer."""
        worker = self._send("session.ask", arrays, None, method=method)
        with self._explained(Stage.RUN):
            return worker.receive(Stage.RUN)[0]

    def _send(self, function: str, arrays: Arrays, limit: float | None, **more: str) -> Worker:
        worker = self.load()
        # A tool may drop an input that the graph never reads, but may not want a new one.
        names = [self.artifact.renamed.get(name, name) for name in self._inputs]
        if strangers := [name for name in names if name not in arrays]:
            cause = f"the model wants the inputs {strangers}, which are not among {list(arrays)}"
            raise StageError(Stage.LOAD, cause)
        limit = self._options.timeout or limit or self._options.patience
        feeds = [arrays[name] for name in names]
        worker.send(Stage.RUN, limit, function, feeds, names=self._inputs, **more)
        return worker

    def collect(self) -> list[Array]:
        assert self._worker is not None
        with self._explained(Stage.RUN):
            return self._worker.receive(Stage.RUN)[1]

    def run(self, arrays: Arrays, limit: float | None = None) -> list[Array]:
        self.submit(arrays, limit)
        return self.collect()

    def unload(self, limit: float) -> None:
        """Free the model. A runtime that has corrupted its heap may crash only now."""
        if self._worker is not None and self.loaded:
            with self._explained(Stage.RUN):
                self._worker.call(Stage.RUN, self._options.timeout or limit, "session.unload")
        self.close()

    def close(self) -> None:
        if self._worker is not None:
            self._worker.close()

    @contextlib.contextmanager
    def _explained(self, stage: Stage) -> Iterator[None]:
        try:
            yield
        except RemoteError as error:
            error.raise_if_setup(self.target.python)
            raise StageError(stage, self.target.explain(*error.chain[0])) from None
