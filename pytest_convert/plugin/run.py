"""One pytest process's state: what was asked for, and the toolchain that serves it."""

from __future__ import annotations

import contextlib
import os
import random
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from pytest_convert.core import files, imports, parsing
from pytest_convert.core.errors import SetupError, UsageError, require_known
from pytest_convert.engine.toolchain import Options, Toolchain
from pytest_convert.plugin import flags, options
from pytest_convert.plugin.heartbeat import Heartbeat
from pytest_convert.reports import destination, document, html
from pytest_convert.spec import zoo
from pytest_convert.targets import Target

RUN = pytest.StashKey["Run"]()
_FILTERS = ("keyword", "markexpr", "lf", "deselect", "ignore", "ignore_glob", "stepwise")
# Reading the baseline refuses any other file, but a report with no cells would pass for one.
_BASELINE = destination.FileKind("a baseline", lambda path: not document.is_report(path))


@contextlib.contextmanager
def usage_errors() -> Iterator[None]:
    """Stop the run with one message and no traceback."""
    try:
        yield
    except UsageError as error:
        raise pytest.UsageError(str(error)) from None


def converts(item: pytest.Item) -> bool:
    return not {"convert_roundtrip", "convert_onnx"}.isdisjoint(getattr(item, "fixturenames", ()))


class Run:
    def __init__(self, config: pytest.Config, terminal: int) -> None:
        self.config = config
        # Every xdist worker must collect the same tests and draw the same sizes.
        self._shared: dict[str, Any] = getattr(config, "workerinput", {}).get("convert", {})
        self.baseline_path = options.read_path(config, "baseline", Path)
        self.report = options.read_path(config, "json", Path)
        self.page = options.read_path(config, "html", Path)
        self._require_own_files()
        self.toolchain = Toolchain(self._options())
        self.opsets = options.read(config, "opsets", parsing.opsets)
        self.exporters = options.read(config, "exporter", parsing.exporters) or ("legacy",)
        for added in config.hook.pytest_convert_targets():
            self.toolchain.targets |= {target.name: target for target in added}
        require_known("target", self.toolchain.options.targets, self.toolchain.targets)
        self.requested = options.read(config, "device", parsing.devices)
        self.heartbeat = Heartbeat(terminal)
        self.without_cuda: list[str] = []
        if options.read(config, "paddle-python", str):
            self.toolchain.installed(self.toolchain.options.paddle_python)

    def _require_own_files(self) -> None:
        """Nothing that this run writes at its end may land on a file that is not its own."""
        destination.require_distinct(
            {
                "--convert-baseline": self.baseline_path,
                "--convert-json": self.report,
                "--convert-html": self.page,
            }
        )
        options.read_path(self.config, "json", document.FILE.require_free)
        options.read_path(self.config, "html", html.FILE.require_free)

    def _options(self) -> Options:
        given, path, baseline = options.engine_options(self.config), self.baseline_path, None
        seed = self._shared.get("seed", options.read(self.config, "seed", parsing.whole))
        if path is None and given.update_baseline:
            raise UsageError("--convert-update-baseline needs --convert-baseline=FILE")
        if given.sizes or given.draw is not None:
            if given.update_baseline:
                raise UsageError("a baseline covers every size: drop --convert-sizes to update it")
            is_replay = any(options.is_typed(self.config, name) for name in ("sizes", "draw"))
            if path is not None and not is_replay:
                raise UsageError(
                    "the configuration pins the sizes or the draw, which would turn the baseline "
                    "off: give --convert-sizes and --convert-draw only on the command line"
                )
            path = self.baseline_path = None  # A replay shows the failure, known or not.
        if path is not None:
            from pytest_convert.engine.gate.baseline import Baseline

            if given.update_baseline:
                if files.is_stream(_BASELINE.require_free(path)):
                    raise UsageError(f"{path} cannot be read back: name a file for the baseline")
                # Read what will be replaced: "absent/../file" names a file but cannot be opened.
                path = self.baseline_path = Path(os.path.realpath(path))
            elif not os.path.exists(path):
                raise UsageError(f"no baseline at {path}: write one with --convert-update-baseline")
            baseline = Baseline.read(path) if path.exists() else Baseline(seed or 0)
            if seed not in (None, baseline.seed):
                raise UsageError(
                    f"{path} holds seed {baseline.seed}, which gate runs use: drop --convert-seed"
                )
            seed = baseline.seed
        seed = random.SystemRandom().randrange(100_000) if seed is None else seed
        return replace(given, seed=seed, baseline=baseline, gpu=self._shared.get("gpu"))

    @property
    def filtered(self) -> bool:
        return any(self.config.getoption(name, None) for name in _FILTERS)

    @property
    def targets(self) -> list[Target]:
        return [self.toolchain.targets[n](self.toolchain) for n in self.toolchain.options.targets]

    @cached_property
    def devices(self) -> tuple[str, ...]:
        """The requested devices, each proved to work."""
        asked = tuple(self._shared.get("devices") or self.requested or ["cpu"])
        if self._shared or asked == ("cpu",):
            return asked
        from pytest_convert.backends.cuda import missing_for_cuda

        self.without_cuda = missing_for_cuda(self.targets)
        if self.without_cuda and "cuda" in asked:
            lines = "".join(f"\n  {line}" for line in self.without_cuda)
            raise SetupError(f"device cuda does not work here, so no test was run:{lines}")
        if "auto" in asked:
            return ("cpu",) if self.without_cuda else ("cpu", "cuda")
        return asked

    @cached_property
    def zoo(self) -> dict[str, zoo.ZooModel]:
        return zoo.discover(options.zoo_packages(self.config))

    def require_own_options(self) -> None:
        """Another plugin's --device or --opsets must not leave these tests on the defaults."""
        for short, place in flags.owners(self.config._parser).items():
            value = self.config.getoption(place, None)
            if short == "--device" and "cuda" in str(value).lower() and self.requested is None:
                raise SetupError(
                    f"--device belongs to another plugin or conftest.py here, and is {value}. "
                    "Say where conversions run with --convert-device=cuda or --convert-device=cpu"
                )
            if short == "--opsets" and value and self.opsets is None:
                raise SetupError(
                    "--opsets belongs to another plugin or conftest.py here: use --convert-opsets"
                )

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        with usage_errors():
            self.devices  # noqa: B018

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        shared = {"seed": self.toolchain.options.seed, "devices": self.devices}
        if "cuda" in self.devices:
            from pytest_convert.backends.cuda import visible_gpus

            if gpus := visible_gpus():
                index = int("0" + "".join(filter(str.isdigit, node.gateway.id))) % len(gpus)
                shared |= {"gpu": gpus[index], "gpu_index": index}
        node.workerinput["convert"] = shared

    @property
    def torch_gpu(self) -> str:
        return f"cuda:{self._shared.get('gpu_index', 0)}"

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if any(map(converts, session.items)):
            if not self._shared:
                with usage_errors():
                    self.require_own_options()
            self.start_workers()
            if not self.config.option.collectonly:
                imports.preload(["pytest_convert.plugin.caller", "pytest_convert.search.draws"])

    def start_workers(self) -> None:
        for target in () if self.config.option.collectonly else self.targets:
            with contextlib.suppress(SetupError):  # The first cell that needs it says so.
                target.require_installed()
                target.warm_up()
