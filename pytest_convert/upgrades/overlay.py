"""An environment that is the user's, but for a few packages. Theirs is never changed."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import InvalidVersion, Version

from pytest_convert.core import cache, files
from pytest_convert.core.errors import UsageError, one_line

_DESCRIBE = """
import importlib.metadata as m, json, site, sys
folders = site.getsitepackages()
if site.ENABLE_USER_SITE:
    folders.append(site.getusersitepackages())
print(json.dumps([sys.prefix, folders, sorted(f"{d.name} {d.version}" for d in m.distributions())]))
"""
_FIND = """
import importlib.metadata as m, json, sys
found = {name: next(iter(m.distributions(name=name)), None) for name in sys.argv[1:]}
print(json.dumps({n: [d.version, str(d.locate_file(""))] for n, d in found.items() if d}))
"""
_MARK = ".pytest-convert"
_LINK = "zz_users.pth"
"""It shows the user's packages to the environment, and is the mark that release 0.2.0 left."""


class CannotInstall(UsageError):
    pass


def overlay(python: str, requirements: Sequence[str], root: Path) -> str:
    """The interpreter of a virtual environment that holds only what differs from `python`'s."""
    prefix, folders, installed = json.loads(_run(python, "-I", "-c", _DESCRIBE))
    home = root / cache.key(python, installed, sorted(requirements))
    made, ready = str(home / "bin" / "python"), home / "ready"
    wanted = [Requirement(text) for text in requirements]
    home.mkdir(parents=True, exist_ok=True)
    with files.locked(home):
        _claim(home)
        if not ready.exists():
            # An install that was cut short may look complete.
            for packages in home.glob("lib/*/site-packages"):
                shutil.rmtree(packages)
            _run(python, "-m", "venv", "--without-pip", str(home))
            lines = [f"import site; site.addsitedir({folder!a})\n" for folder in folders]
            (next(home.glob("lib/*/site-packages")) / _LINK).write_text("".join(lines))
            if Path(prefix, "pip.conf").exists():
                shutil.copy(Path(prefix, "pip.conf"), home)
        # A range or a URL may mean something newer today, so only exact versions are settled.
        exact = all(re.fullmatch(r"==[^*,]+", str(one.specifier)) for one in wanted)
        if not (ready.exists() and exact):
            ready.unlink(missing_ok=True)
            if pip := importlib.util.find_spec("pip"):
                _install_with_pip(Path(str(pip.origin)).parent, made, wanted, upgrade=not exact)
            else:
                _install_with_uv(python, made, wanted, upgrade=not exact)
        _require_installed(made, wanted, home)
        ready.touch()
    return made


def _claim(home: Path) -> None:
    marked = (home / _MARK).exists() or any(home.glob(f"lib/*/site-packages/{_LINK}"))
    if not marked and any(home.iterdir()):
        raise UsageError(
            f"{home} is not an environment that pytest-convert made: move it away, or name "
            "another folder with --environments"
        )
    (home / _MARK).touch()


def _wheels_only(wanted: Sequence[Requirement]) -> list[str]:
    """Building a framework from source would take hours."""
    return [f"--only-binary={one.name}" for one in wanted]


def _install_with_pip(pip: Path, made: str, wanted: Sequence[Requirement], upgrade: bool) -> None:
    """pip sees the user's packages through the .pth file, and will not uninstall outside."""
    flags = _wheels_only(wanted)
    if upgrade:
        flags.append("--upgrade")
    # `pip --python` came with 22.3. So the environment runs our pip, and sees nothing else of ours.
    with tempfile.TemporaryDirectory() as lent:
        Path(lent, "pip").symlink_to(pip)
        path = os.pathsep.join(filter(None, [lent, os.environ.get("PYTHONPATH")]))
        install = functools.partial(_run, made, "-m", "pip", "install", PYTHONPATH=path)
        install(*flags, *map(str, wanted))
        # pip passes over a URL whose version is installed already, though its code may differ.
        if urls := [str(one) for one in wanted if one.url]:
            install("--no-deps", "--force-reinstall", *urls)


def _install_with_uv(users: str, made: str, wanted: Sequence[Requirement], upgrade: bool) -> None:
    """uv does not follow .pth files, so ask it what would change, and install just that."""
    flags = _wheels_only(wanted)
    if upgrade:
        flags += [f"--upgrade-package={one.name}" for one in wanted]
    flags += [f"--reinstall-package={one.name}" for one in wanted if one.url]
    install = [_uv(), "pip", "install"]
    plan = _run(*install, "--dry-run", "--python", users, *flags, *map(str, wanted), merged=True)
    changed = []
    for name, rest in re.findall(r"^ \+ ([\w.-]+)(.*)", plan, re.MULTILINE):
        url = re.search(r" (?:@|\(from) (.*?)\)?$", rest)
        changed.append(f"{name} @ {url[1]}" if url else name + rest)
    if changed:
        _run(*install, "--no-deps", "--reinstall", "--python", made, *changed)


def _require_installed(made: str, wanted: Sequence[Requirement], home: Path) -> None:
    """An installer can succeed and change nothing. The suite would then vouch for the old code."""
    found = json.loads(_run(made, "-c", _FIND, *(one.name for one in wanted)).splitlines()[-1])
    for one in wanted:
        if one.name not in found:
            raise CannotInstall(f"{one} was not installed")
        version, place = found[one.name]
        if one.url:
            met = Path(place).resolve().is_relative_to(home.resolve())
        else:
            met = one.specifier.contains(version, prereleases=True)
        if not met:
            raise CannotInstall(
                f"asked for {one}, but the suite would get {one.name} {version} from "
                f"{Path(place).absolute()}"
            )


def releases(package: str) -> list[Version]:
    """The final releases that the user's index offers, oldest first."""
    pip = (
        [sys.executable, "-m", "pip"]
        if importlib.util.find_spec("pip")
        else [_uv(), "tool", "run", "pip"]
    )
    listed = re.search(r"Available versions: (.*)", _run(*pip, "index", "versions", package))
    if listed is None:
        return []
    found = []
    for text in listed[1].split(", "):
        with contextlib.suppress(InvalidVersion):  # An older pip lists those too.
            found.append(Version(text))
    return sorted(found)


def _uv() -> str:
    if (found := shutil.which("uv")) is None:
        raise UsageError("making an environment needs pip or uv: install either")
    return found


def _run(*command: str, merged: bool = False, **variables: str) -> str:
    environment = {**os.environ, "NO_COLOR": "1", **variables}
    done = subprocess.run(
        command, capture_output=True, text=True, errors="replace", env=environment
    )
    if done.returncode:
        errors = [line for line in done.stderr.splitlines() if line.startswith(("ERROR", "error"))]
        raise CannotInstall(one_line(errors[-1] if errors else done.stderr[-400:]))
    if merged:
        return done.stdout + done.stderr
    return done.stdout
