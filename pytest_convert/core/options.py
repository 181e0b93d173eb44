"""The one table of options. pytest spells each `--convert-NAME`, and the command `--NAME`."""

from __future__ import annotations

import contextlib
import math
import os
import random
import shutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from pytest_convert.core import parsing
from pytest_convert.core.config import DEFAULT_TARGETS, Config
from pytest_convert.core.errors import UsageError, describe

T = TypeVar("T", covariant=True)
DEFAULT_OPSET = 15
DEFAULT_MAX_SLOWDOWN = 1.25


@dataclass(frozen=True)
class Given:
    """An option's value as a user wrote it. TOML also has numbers, lists, tables and booleans."""

    value: object
    origin: str
    """The option or the ini key, for an error to name."""
    folder: Path
    """What a relative path starts from: the working folder, or the ini file's."""

    @contextlib.contextmanager
    def blamed(self) -> Iterator[None]:
        """Name the option in a usage error."""
        try:
            yield
        except UsageError as error:
            raise UsageError(f"{self.origin}: ", *error.message) from None

    @property
    def text(self) -> str:
        """The value as it would be typed on the command line."""
        return _as_text(self.value).strip()

    @property
    def path(self) -> Path:
        if not isinstance(self.value, str):
            raise UsageError(f"give one path, in quotes, not {self.value!r}")
        try:
            path = self.folder / os.path.expanduser(self.text)
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                path.stat()
        except (OSError, ValueError) as error:  # Too long, a loop of links, or a null byte.
            raise UsageError(f"cannot use the path {self.text!r:.80}: {describe(error)}") from None
        return path

    @property
    def program(self) -> str:
        # Not resolved: a virtual environment's python is a link, and works only under its own name.
        path = self.path
        if os.sep in self.text:
            return str(path)
        return shutil.which(self.text) or self.text


Source = Callable[[str], Given | None]
"""A front end's way to find what was given for an option, by its name."""


@dataclass(frozen=True)
class Option(Generic[T]):
    name: str
    metavar: str | None
    """None for a flag that takes no value."""
    help: str
    parse: Callable[[Given], T]
    in_command: bool = True
    """Whether `pytest-convert check` and `convert` take it too."""
    replayed: bool = True
    """Whether a failure's replay line repeats it as it was typed."""

    def read(self, source: Source) -> T | None:
        given = source(self.name)
        if given is None:
            return None
        with given.blamed():
            return self.parse(given)


def _as_text(value: object) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, list):
        return ",".join(map(_as_text, value))
    if isinstance(value, dict):
        return ",".join(f"{name}={_as_text(item)}" for name, item in value.items())
    return str(value)


def _cache(given: Given) -> Path | None:
    if given.text == "off":
        return None
    return given.path


OPSETS = Option(
    "opsets",
    "LIST",
    f"opsets to export at, such as 9,11 or 9-13 (default: {DEFAULT_OPSET}). Also --opsets",
    lambda given: parsing.opsets(given.text),
    in_command=False,
    replayed=False,
)
DEVICE = Option(
    "device",
    "LIST",
    "cpu or cuda (default: cpu). In pytest also cpu,cuda or auto, and also as --device",
    lambda given: parsing.devices(given.text),
    replayed=False,
)
TARGETS = Option(
    "targets",
    "LIST",
    f"runtimes to check (default: {','.join(DEFAULT_TARGETS)})",
    lambda given: tuple(parsing.words(given.text)),
)
EXPORTER = Option(
    "exporter",
    "LIST",
    "legacy, dynamo, or both (default: legacy)",
    lambda given: parsing.exporters(given.text),
    in_command=False,
)
EXAMPLES = Option(
    "examples",
    "N",
    "generated inputs for each cell (default: as many as its cost allows)",
    lambda given: parsing.whole(given.text),
)
SEED = Option(
    "seed",
    "N",
    "fixes sizes and data (default: fresh, and printed)",
    lambda given: parsing.whole(given.text),
    replayed=False,
)
SIZES = Option(
    "sizes",
    "SIZES",
    "run only these sizes, such as batch=3,seq=17",
    lambda given: parsing.sizes(given.text),
    in_command=False,
    replayed=False,
)
DRAW = Option(
    "draw",
    "N",
    "run only this draw of the data, as a failure's replay line does",
    lambda given: parsing.whole(given.text),
    in_command=False,
    replayed=False,
)
REPAIRS = Option(
    "repairs",
    "LIST",
    "names, auto or none; overrides tests not marked convert_xfail",
    lambda given: tuple(parsing.words(given.text)),
)
TIMEOUT = Option(
    "timeout",
    "SECONDS",
    "time limit for each conversion, load and run",
    lambda given: parsing.seconds(given.text),
)
MAX_INPUT_MB = Option(
    "max-input-mb",
    "N",
    f"refuse declared sizes whose inputs take more MiB (default: {Config.memory >> 20})",
    lambda given: parsing.whole(given.text) << 20,
)
DIAGNOSIS = Option(
    "diagnosis",
    "on|off",
    "on diagnoses every failure, and off none (default: those that no marker expects)",
    lambda given: parsing.switch(given.text),
    replayed=False,
)
CACHE = Option(
    "cache",
    "DIR",
    "where conversions are cached, or off (default: in pytest's cache; off in the command)",
    _cache,
    replayed=False,
)
KEEP = Option(
    "keep",
    "DIR",
    "keep each cell's models, and a reproducer for each failure",
    lambda given: parsing.writable_folder(given.path),
    replayed=False,
)
JSON = Option(
    "json",
    "FILE",
    "write a JSON report",
    lambda given: given.path,
    in_command=False,
    replayed=False,
)
HTML = Option(
    "html",
    "FILE",
    "write a self-contained HTML report",
    lambda given: given.path,
    in_command=False,
    replayed=False,
)
BASELINE = Option(
    "baseline",
    "FILE",
    "fail only on what has changed for the worse since this baseline",
    lambda given: given.path,
    in_command=False,
    replayed=False,
)
UPDATE_BASELINE = Option(
    "update-baseline",
    None,
    "accept this run's outcomes, and write them to the baseline",
    lambda given: parsing.switch(given.text),
    in_command=False,
    replayed=False,
)
LATENCY = Option(
    "latency",
    None,
    "time each target that passes, at the example's sizes and at the largest",
    lambda given: parsing.switch(given.text),
    replayed=False,
)
MAX_SLOWDOWN = Option(
    "max-slowdown",
    "RATIO",
    f"`try` and `bisect` fail past this ratio, unless off (default: {DEFAULT_MAX_SLOWDOWN})",
    lambda given: parsing.ratio(given.text),
    in_command=False,
    replayed=False,
)
TIMING_KITS = Option(
    "timing-kits",
    "DIR",
    "where `try` and `bisect` have each run leave the models that they then time",
    lambda given: parsing.writable_folder(given.path),
    in_command=False,
    replayed=False,
)
TABLE: tuple[Option[object], ...] = (
    *(OPSETS, DEVICE, TARGETS, EXPORTER, EXAMPLES, SEED, SIZES, DRAW, REPAIRS, TIMEOUT),
    *(MAX_INPUT_MB, DIAGNOSIS, CACHE, KEEP, JSON, HTML, BASELINE, UPDATE_BASELINE),
    *(LATENCY, MAX_SLOWDOWN, TIMING_KITS),
)


def fresh_seed() -> int:
    """Short enough to type, and whatever a project has seeded `random` with."""
    return random.SystemRandom().randrange(100_000)


def read_config(
    source: Source, backend_options: Iterable[Option[str]], default_cache: Path | None = None
) -> Config:
    """All but the seed, which a baseline or another process may decide."""
    of_backends = {option.name: option.read(source) for option in backend_options}
    slowdown = MAX_SLOWDOWN.read(source)
    return Config(
        targets=TARGETS.read(source) or DEFAULT_TARGETS,
        examples=EXAMPLES.read(source),
        sizes=SIZES.read(source) or {},
        draw=DRAW.read(source),
        repairs=REPAIRS.read(source),
        cache=CACHE.read(source) if source(CACHE.name) else default_cache,
        keep=KEEP.read(source),
        timeout=TIMEOUT.read(source),
        memory=MAX_INPUT_MB.read(source) or Config.memory,
        diagnosis=DIAGNOSIS.read(source) is not False,
        diagnoses_known=DIAGNOSIS.read(source) is True,
        update_baseline=UPDATE_BASELINE.read(source) is True,
        latency=LATENCY.read(source) is True,
        max_slowdown=slowdown,
        timing_kits=None if slowdown == math.inf else TIMING_KITS.read(source),
        backend_options={name: value for name, value in of_backends.items() if value},
    )
