"""Paddle in dynamic-graph mode: the `Layer` that X2Paddle generates, for training on."""

from __future__ import annotations

import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_convert.backends.paddle.inference import Paddle
from pytest_convert.backends.paddle.repairs.mapper import KERNELS
from pytest_convert.core.errors import StageError
from pytest_convert.core.results import Stage

if TYPE_CHECKING:
    from pytest_convert.backends.session import Session
    from pytest_convert.engine.subject import Subject

_FILES = ("x2paddle_code.py", "model.pdparams")


class PaddleDygraph(Paddle):
    name = "paddle-dygraph"
    title = "Paddle (dynamic graph)"
    runtime = "pytest_convert.backends.paddle.remote.paddle_layer:Layer"
    settings = {}
    relaxations = ()
    watching = {
        "GLOG_vmodule": "api*=6,kernel_factory=3",
        "GLOG_minloglevel": "0",
        "GLOG_logtostderr": "1",
    }

    def can_do_without_inference(self, made: Path) -> bool:
        return all((made / name).exists() for name in _FILES)

    def collect(self, made: Path, folder: Path) -> str | None:
        if not self.can_do_without_inference(made):
            return None
        folder.mkdir(parents=True)
        code = (made / _FILES[0]).read_text(encoding="utf-8")
        # Its `main` loads the weights from the folder that it was generated in.
        code = code.replace(
            f"r'{made / _FILES[1]}'", f"__file__[:-{len(_FILES[0])}] + {_FILES[1]!r}"
        )
        (folder / _FILES[0]).write_text(code, encoding="utf-8")
        for name in (_FILES[1], *[KERNELS] * (KERNELS in code)):
            shutil.move(made / name, folder / name)
        return _FILES[0]

    def audit(self, session: Session, subject: Subject) -> list[str]:
        """Each parameter that PyTorch would train must get a gradient in Paddle too.

        Names do not survive the trip, so a parameter is recognised by its values.
        """
        from pytest_convert.backends.paddle.remote.marks import mark, same
        from pytest_convert.graph import Graph

        oracle = subject.oracle
        arrays = oracle.signature.arrays(oracle.signature.example)
        assert isinstance(subject.graph, Graph)
        weights = subject.graph.model.graph.initializers.values()
        exported = [mark(value.const_value.numpy()) for value in weights if value.const_value]
        arrived = session.ask("gradients", arrays)
        lost, folded = [], []
        for name, values in oracle.reference.trained(arrays).items():
            ours = mark(values)
            reached = [has_gradient for theirs, has_gradient in arrived if same(ours, theirs)]
            if not any(reached):
                lost += [name] * bool(reached or any(same(ours, theirs) for theirs in exported))
                folded += [name] * (name not in lost)
        if arrived and not any(has_gradient for _, has_gradient in arrived):
            lost = lost or ["any of its weights"]
        if lost:
            raise StageError(
                Stage.CONVERT, f"a backward pass in Paddle does not reach {_some(lost)}"
            )
        return [f"the export folded {_some(folded)} into other weights"] if folded else []


def _some(names: list[str]) -> str:
    return ", ".join(names[:4]) + f" and {len(names) - 4} more" * (len(names) > 4)
