"""python -m benchmarks.shipping [precision] [generation] [slowdown]"""

import contextlib
import sys

from benchmarks.shipping import generation, precision, slowdown
from pytest_convert.core.config import Config
from pytest_convert.engine.toolchain import Toolchain

PARTS = {"precision": precision.run, "generation": generation.run, "slowdown": slowdown.run}

met = []
with contextlib.closing(Toolchain(Config(seed=0))) as toolchain:
    for name in sys.argv[1:] or PARTS:
        print(f"== {name}", flush=True)
        met.append(PARTS[name](toolchain))
sys.exit(not all(met))
