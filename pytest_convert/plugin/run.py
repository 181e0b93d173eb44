"""One pytest process's state: what was asked for, and the toolchain that serves it."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pytest_convert.backends import registry
from pytest_convert.core import files, imports, options
from pytest_convert.core.config import Config
from pytest_convert.core.errors import SetupError, UsageError
from pytest_convert.core.heartbeat import Heartbeat
from pytest_convert.engine.toolchain import Toolchain
from pytest_convert.plugin import flags, internals
from pytest_convert.reports import destination, document, html
from pytest_convert.spec import zoo

if TYPE_CHECKING:
    from pytest_convert.engine.gate.baseline import Baseline

RUN = pytest.StashKey["Run"]()
CHECKS = frozenset(["convert_roundtrip", "convert_onnx", "convert_exports"])
"""The fixtures that check something."""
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
    return not CHECKS.isdisjoint(getattr(item, "fixturenames", ()))


class Run:
    def __init__(self, config: pytest.Config, terminal: int) -> None:
        self.config = config
        # Every xdist worker must collect the same tests and draw the same sizes.
        self._shared: dict[str, Any] = getattr(config, "workerinput", {}).get("convert", {})
        self._source = functools.partial(flags.given, config)
        self.baseline_path = options.BASELINE.read(self._source)
        self.report = options.JSON.read(self._source)
        self.page = options.HTML.read(self._source)
        self._require_own_files()
        cache = internals.cache_folder(config, "convert")
        asked = options.read_config(self._source, registry.options(), cache)
        seed = self._shared.get("seed", options.SEED.read(self._source))
        self.baseline = self._baseline(asked, seed)
        self.toolchain = self._toolchain(asked, self.baseline.seed if self.baseline else seed)
        self.opsets = options.OPSETS.read(self._source)
        self.exporters = options.EXPORTER.read(self._source) or ("legacy",)
        self.requested = options.DEVICE.read(self._source)
        self._terminal = terminal
        self.without_cuda: list[str] = []
        # Now, so that an interpreter that cannot run stops the run with one message.
        self.toolchain.versions  # noqa: B018

    def _require_own_files(self) -> None:
        """Nothing that this run writes at its end may land on a file that is not its own."""
        destination.require_distinct(
            {
                "--convert-baseline": self.baseline_path,
                "--convert-json": self.report,
                "--convert-html": self.page,
            }
        )
        for option, kind in ((options.JSON, document.FILE), (options.HTML, html.FILE)):
            if given := self._source(option.name):
                with given.blamed():
                    kind.require_free(given.path)

    def _toolchain(self, asked: Config, seed: int | None) -> Toolchain:
        if seed is None:
            seed = options.fresh_seed()
        added = [target for each in self.config.hook.pytest_convert_targets() for target in each]
        return Toolchain(replace(asked, seed=seed, gpu=self._shared.get("gpu")), added)

    def _baseline(self, asked: Config, seed: int | None) -> Baseline | None:
        path = self.baseline_path
        if path is None:
            if asked.update_baseline:
                raise UsageError("--convert-update-baseline needs --convert-baseline=FILE")
            return None
        if asked.sizes or asked.draw is not None:
            if asked.update_baseline:
                raise UsageError("a baseline covers every size: drop --convert-sizes to update it")
            if not any(flags.is_typed(self.config, name) for name in ("sizes", "draw")):
                raise UsageError(
                    "the configuration pins the sizes or the draw, which would turn the baseline "
                    "off: give --convert-sizes and --convert-draw only on the command line"
                )
            self.baseline_path = None  # A replay shows the failure, known or not.
            return None
        from pytest_convert.engine.gate.baseline import Baseline

        if asked.update_baseline:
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
        return baseline

    def heartbeat(self, item: pytest.Item) -> Heartbeat:
        """Other xdist workers, a test's own prints and a live log all write to the terminal too."""
        config = self.config
        has_live_log = config.pluginmanager.hasplugin("logging") and (
            config.getini("log_cli") or config.getoption("log_cli_level")
        )
        is_captured = config.getoption("capture") in ("fd", "sys")
        is_alone = is_captured and not has_live_log and not self._shared
        return Heartbeat(self._terminal, item.nodeid, is_alone)

    @property
    def filtered(self) -> bool:
        return any(self.config.getoption(name, None) for name in _FILTERS)

    @cached_property
    def devices(self) -> tuple[str, ...]:
        """The requested devices, each proved to work."""
        asked = tuple(self._shared.get("devices") or self.requested or ["cpu"])
        if self._shared or asked == ("cpu",):
            return asked
        from pytest_convert.backends.cuda import missing_for_cuda

        self.without_cuda = missing_for_cuda(self.toolchain.selected)
        if self.without_cuda and "cuda" in asked:
            lines = "".join(f"\n  {line}" for line in self.without_cuda)
            raise SetupError(f"device cuda does not work here, so no test was run:{lines}")
        if "auto" in asked:
            return ("cpu",) if self.without_cuda else ("cpu", "cuda")
        return asked

    @cached_property
    def zoo(self) -> dict[str, zoo.ZooModel]:
        packages = flags.ZOO.read(self._source)
        return zoo.discover(["models_zoo"] if packages is None else packages)

    def require_own_options(self) -> None:
        """Another plugin's --device or --opsets must not leave these tests on the defaults."""
        for short, place in flags.owners(internals.parser_of(self.config)).items():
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
        shared = {"seed": self.toolchain.config.seed, "devices": self.devices}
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
        if self.config.option.collectonly:
            return
        for target in self.toolchain.selected:
            with contextlib.suppress(UsageError):  # The first cell that needs it says so.
                target.require_installed()
                target.warm_up()
