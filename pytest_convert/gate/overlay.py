"""An environment that is the user's, but for a few packages. Theirs is never changed."""

from __future__ import annotations

import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

from pytest_convert import cache, files
from pytest_convert.errors import UsageError, one_line

_DESCRIBE = """
import importlib.metadata as m, json, site, sys
folders = site.getsitepackages() + [site.getusersitepackages()] * bool(site.ENABLE_USER_SITE)
print(json.dumps([sys.prefix, folders, sorted(f"{d.name} {d.version}" for d in m.distributions())]))
"""


class CannotInstall(UsageError):
    pass


def overlay(python: str, requirements: Sequence[str], root: Path) -> str:
    """The interpreter of a virtual environment that holds only what differs from `python`'s."""
    prefix, folders, installed = json.loads(_run(python, "-I", "-c", _DESCRIBE))
    home = root / cache.key(python, installed, sorted(requirements))
    made, ready = str(home / "bin" / "python"), home / "ready"
    home.mkdir(parents=True, exist_ok=True)
    with files.locked(home):
        if not ready.exists():
            _run(python, "-m", "venv", "--clear", "--without-pip", str(home))
            lines = [f"import site; site.addsitedir({folder!a})\n" for folder in folders]
            (next(home.glob("lib/*/site-packages")) / "zz_users.pth").write_text("".join(lines))
            if Path(prefix, "pip.conf").exists():
                shutil.copy(Path(prefix, "pip.conf"), home)
        # A range may mean a newer release today, so only exact versions are taken as settled.
        exact = all(re.fullmatch(r"==[^*,]+", str(Requirement(r).specifier)) for r in requirements)
        if not (ready.exists() and exact):
            ready.unlink(missing_ok=True)
            _install(python, made, requirements, upgrade=not exact)
            ready.touch()
    return made


def _install(users: str, made: str, requirements: Sequence[str], upgrade: bool) -> None:
    # Building a framework from source would take hours.
    wheels = [f"--only-binary={Requirement(text).name}" for text in requirements]
    flags = [*wheels, *["--upgrade"] * upgrade]
    if importlib.util.find_spec("pip"):
        # pip sees the user's packages through the .pth file, and will not uninstall outside.
        _run(sys.executable, "-m", "pip", "--python", made, "install", *flags, *requirements)
        return
    # uv does not follow .pth files, so ask it what would change, and install just that.
    flags = [
        *wheels,
        *(f"--upgrade-package={Requirement(r).name}" for r in requirements if upgrade),
    ]
    plan = _run(
        _uv(), "pip", "install", "--dry-run", "--python", users, *flags, *requirements, merged=True
    )
    if changed := re.findall(r"^ \+ (\S+==\S+)", plan, re.MULTILINE):
        _run(_uv(), "pip", "install", "--no-deps", "--python", made, *changed)


def releases(package: str) -> list[Version]:
    """The final releases that the user's index offers, oldest first."""
    pip = (
        [sys.executable, "-m", "pip"]
        if importlib.util.find_spec("pip")
        else [_uv(), "tool", "run", "pip"]
    )
    listed = re.search(r"Available versions: (.*)", _run(*pip, "index", "versions", package))
    return sorted(map(Version, listed[1].split(", "))) if listed else []


def _uv() -> str:
    if (found := shutil.which("uv")) is None:
        raise UsageError("making an environment needs pip or uv: install either")
    return found


def _run(*command: str, merged: bool = False) -> str:
    environment = {**os.environ, "NO_COLOR": "1"}
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    if done.returncode:
        errors = [line for line in done.stderr.splitlines() if line.startswith(("ERROR", "error"))]
        raise CannotInstall(one_line(errors[-1] if errors else done.stderr[-400:]))
    return done.stdout + done.stderr * merged
