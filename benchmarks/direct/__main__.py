from __future__ import annotations

import contextlib
import sys

from benchmarks.direct import architectures, nodes, one_op, pretrained, speed, survey
from pytest_convert.core.config import Config
from pytest_convert.engine.toolchain import Toolchain

SETS = {
    "operators": nodes.operator_tests,
    "families": nodes.more_seeds,
    "one-op": lambda toolchain: survey.run(toolchain, "one-op models", one_op.cells()),
    "architectures": lambda toolchain: survey.run(
        toolchain, "architectures", architectures.cells()
    ),
    "speed": speed.measure,
    "pretrained": pretrained.hand_over,
}

with contextlib.closing(Toolchain(Config(diagnosis=False))) as toolchain:
    met = [SETS[name](toolchain) for name in sys.argv[1:] or SETS]
sys.exit(not all(met))
