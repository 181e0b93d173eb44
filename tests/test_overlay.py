"""The environments of `try`, made by real installers from local wheels."""

import importlib.util
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from pytest_convert import UsageError
from pytest_convert.upgrades import overlay


def wheel(folder, version, code):
    folder.mkdir(exist_ok=True)
    path, info = folder / f"layers-{version}-py3-none-any.whl", f"layers-{version}.dist-info"
    content = {
        "layers.py": f"CODE = {code!r}",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: layers\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    content[f"{info}/RECORD"] = "".join(f"{name},,\n" for name in [*content, f"{info}/RECORD"])
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in content.items():
            archive.writestr(name, text)
    return path


def code_in(python):
    program = "import layers; print(layers.CODE)"
    return subprocess.check_output([python, "-B", "-c", program], text=True).strip()


@pytest.fixture
def users(tmp_path, monkeypatch):
    """The user's interpreter, which has release 1. The index has release 2."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "users"], check=True)
    with zipfile.ZipFile(wheel(tmp_path / "index", 1, "old")) as archive:
        archive.extractall(next(tmp_path.glob("users/lib/*/site-packages")))
    wheel(tmp_path / "index", 2, "new")
    for name in ("PIP_NO_INDEX", "UV_OFFLINE", "UV_NO_CACHE"):
        monkeypatch.setenv(name, "1")
    for name in ("PIP_FIND_LINKS", "UV_FIND_LINKS"):
        monkeypatch.setenv(name, str(tmp_path / "index"))
    return str(tmp_path / "users/bin/python")


@pytest.fixture(params=["pip", "uv"])
def installer(request, monkeypatch):
    if request.param == "uv":
        monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        if not shutil.which("uv"):
            pytest.skip("needs uv, which the dev extra installs")
        find = importlib.util.find_spec
        monkeypatch.setattr(importlib.util, "find_spec", lambda n: None if n == "pip" else find(n))


@pytest.mark.parametrize("requirement", ["layers==2", "layers>=1"])
def test_a_release_is_installed_beside_the_users(users, installer, tmp_path, requirement):
    assert code_in(overlay.overlay(users, [requirement], tmp_path / "made")) == "new"
    assert code_in(users) == "old"


@pytest.mark.parametrize("version", [1, 3], ids=["same version", "another"])
def test_a_url_is_installed_each_time(users, installer, tmp_path, version):
    for code in ("patched", "patched again"):
        url = wheel(tmp_path / "my builds", version, code).as_uri()
        assert code_in(overlay.overlay(users, [f"layers @ {url}"], tmp_path / "made")) == code
    assert code_in(users) == "old"


def test_an_installer_that_changes_nothing_is_caught(users, tmp_path, monkeypatch):
    monkeypatch.setattr(overlay, "_install_with_pip", lambda *_, **__: None)
    for requirement in ("layers==2", f"layers @ {wheel(tmp_path, 1, 'patched').as_uri()}"):
        with pytest.raises(UsageError, match="the suite would get layers 1"):
            overlay.overlay(users, [requirement], tmp_path / "made")


def test_a_copy_on_pythonpath_that_hides_the_release_is_caught(users, tmp_path, monkeypatch):
    with zipfile.ZipFile(wheel(tmp_path, 7, "vendored")) as archive:
        archive.extractall(tmp_path / "vendor")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "vendor"))
    with pytest.raises(UsageError, match="the suite would get layers 7"):
        overlay.overlay(users, ["layers==2"], tmp_path / "made")


def test_a_users_folder_at_an_environments_place_stays(users, tmp_path):
    home = Path(overlay.overlay(users, ["layers==2"], tmp_path / "made")).parents[1]
    shutil.rmtree(home)
    home.mkdir()
    (home / "notes.txt").write_text("mine")
    with pytest.raises(UsageError, match="not an environment that pytest-convert made"):
        overlay.overlay(users, ["layers==2"], tmp_path / "made")
    assert list(home.iterdir()) == [home / "notes.txt"]


def test_an_unfinished_environment_is_made_again_around_the_users_files(users, tmp_path):
    python = overlay.overlay(users, ["layers==2"], tmp_path / "made")
    home = Path(python).parents[1]
    (home / "notes.txt").write_text("mine")
    # As release 0.2.0 left it, when it was stopped halfway.
    for path in (home / "ready", home / ".pytest-convert", *home.glob("lib/*/*/layers.py")):
        path.unlink()
    assert overlay.overlay(users, ["layers==2"], tmp_path / "made") == python
    assert code_in(python) == "new"
    assert (home / "notes.txt").read_text() == "mine"
