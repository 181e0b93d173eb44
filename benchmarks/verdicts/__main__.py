"""How often the plugin fails a sound conversion, and how often it passes a broken one.

python -m benchmarks.verdicts                                both halves, as `make verdicts` does
python -m benchmarks.verdicts sound --seeds 1 --only norm    the models with "norm" in their names
python -m benchmarks.verdicts gate                           the upgrade gate, as `make gate` does

It exits with 1 on any false alarm, or if under 99.5% of the mutants are caught. The mutants are
always the same, and are checked at the first seed alone.
"""

from __future__ import annotations

import argparse
import functools
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch

from benchmarks.verdicts import gated, jobs, mutants, sound
from benchmarks.verdicts.harness import ROUTES
from benchmarks.verdicts.model import DTYPES
from benchmarks.verdicts.models import MODELS

HALVES = ("sound", "mutants")
PARTS = (*HALVES, "gate")


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help=" or ".join(PARTS))
    parser.add_argument("--seeds", type=int, default=5, help="how many, for the sound half")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", default="", metavar="SUBSTRING[,..]", help="of models' names")
    parser.add_argument("--dtype", choices=DTYPES, help="this one alone")
    parser.add_argument("--route", choices=ROUTES, help="this one for every sound cell")
    parser.add_argument("--past", choices=gated.PASTS, help="this one for every gated graph")
    parser.add_argument("--on-gpu", choices=sound.ON_GPU, help="for the sound half")
    parser.add_argument("--jobs", type=int, default=1, help="processes")
    options = parser.parse_args(argv)
    if not set(options.parts) <= set(PARTS):
        parser.error(f"a part is {' or '.join(PARTS)}")
    if min(options.seeds, options.jobs) < 1:
        parser.error("--seeds and --jobs must be at least 1")
    if options.on_gpu and not torch.cuda.is_available():
        parser.error("--on-gpu needs a torch that sees a GPU")
    if options.on_gpu == "reference" and options.route == "file":
        parser.error("the route `file` has no module to put on the GPU")
    parts = options.only.split(",")
    options.names = [name for name in MODELS if any(part in name for part in parts)]
    if not options.names:
        parser.error(f"no model's name contains {options.only!r}")
    return options


def gather(
    task: Callable[..., list[Any]],
    progress: Callable[[list[Any]], str],
    options: argparse.Namespace,
) -> list[Any]:
    """Run `task` on each model, with a line of progress for each."""
    started, gathered = time.monotonic(), []
    finished = jobs.each_model(task, options.names, options.jobs)
    for count, (name, seconds, found) in enumerate(finished, 1):
        print(f"[{count}/{len(options.names)}] {name} {seconds:.1f} s: {progress(found)}")
        gathered += found
    print(f"took {time.monotonic() - started:.0f} s")
    return gathered


def main(argv: Sequence[str] | None = None) -> int:
    options = parse(argv)
    parts = options.parts or HALVES
    dtypes = [options.dtype] if options.dtype else DTYPES
    met = True
    if "sound" in parts:
        seeds = range(options.first_seed, options.first_seed + options.seeds)
        routes = [options.route] if options.route else ROUTES
        if options.on_gpu == "reference":
            routes = [route for route in routes if "module" in route]
        given = {"seeds": seeds, "dtypes": dtypes, "routes": routes, "on_gpu": options.on_gpu}
        task = functools.partial(sound.check_model, **given)
        met &= sound.report(gather(task, sound.progress, options))
    if "mutants" in parts:
        task = functools.partial(mutants.check_model, seed=options.first_seed, dtypes=dtypes)
        met &= mutants.report(gather(task, mutants.progress, options))
    if "gate" in parts:
        given = {"seed": options.first_seed, "dtypes": dtypes, "past": options.past}
        task = functools.partial(gated.check_model, **given)
        met &= gated.report(gather(task, gated.progress, options))
    return 0 if met else 1


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    sys.exit(main())
