"""The scripts that set up .venv, and the versions that the project's files declare."""

import os
import re
import shutil
import subprocess
import sys
import tarfile
import tomllib
import zipfile

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support import ROOT

PYTHON_VERSION = (ROOT / ".python-version").read_text().strip()
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
# A project that installs without a package index: its build backend copies a wheel that the test writes.
SAMPLE_PYPROJECT = """
build-system = {requires = [], build-backend = "backend", backend-path = ["."]}
project = {name = "simapp", version = "1"}
"""
SAMPLE_BACKEND = """
import shutil
def build_editable(wheel_directory, config_settings=None, metadata_directory=None):
    shutil.copy("simapp-1-py3-none-any.whl", wheel_directory)
    return "simapp-1-py3-none-any.whl"
"""


def test_every_file_names_the_same_python_version():
    assert PYPROJECT["project"]["requires-python"] == f">={PYTHON_VERSION}"
    assert PYPROJECT["tool"]["ruff"]["target-version"] == f"py{PYTHON_VERSION.replace('.', '')}"
    assert PYPROJECT["tool"]["mypy"]["python_version"] == PYTHON_VERSION
    assert set(re.findall(r"FROM python:([\d.]+)", (ROOT / "Dockerfile").read_text())) == {PYTHON_VERSION}
    assert f"Python {PYTHON_VERSION} or later" in (ROOT / "README.md").read_text()


def test_every_lower_bound_is_the_pinned_version():
    pins = re.findall(r"^([\w.-]+)==(.+)$", (ROOT / "constraints.txt").read_text(), re.MULTILINE)
    pinned_versions = {canonicalize_name(name): version for name, version in pins}
    project = PYPROJECT["project"]
    groups = PYPROJECT["build-system"]["requires"], project["dependencies"]
    for group in *groups, *project["optional-dependencies"].values():
        for requirement in map(Requirement, group):
            (bound,) = requirement.specifier
            assert bound.version == pinned_versions[canonicalize_name(requirement.name)], requirement


@pytest.fixture
def clone(tmp_path):
    (directory := tmp_path / "my clone").mkdir()
    for name in ("bin", ".python-version"):
        (ROOT / name).copy_into(directory, preserve_metadata=True)
    return directory


def run_script(clone, *command, **variables):
    return subprocess.run(command, cwd=clone, env=variables, capture_output=True, text=True)


def make_search_path(directory, versions):
    """Return a PATH whose only Python commands are the keys of `versions`, each reporting its value."""
    for name in ("bash", "dirname"):
        (directory / name).symlink_to(shutil.which(name))
    for name, version in versions.items():
        (directory / name).write_text(f"#!/bin/sh\necho {version} {name}\n")
        (directory / name).chmod(0o755)
    return str(directory)


@pytest.mark.parametrize(
    ("versions", "override", "expected"),
    [
        ({"python3": "3.15", "python3.14": "3.14"}, "", "3.14 python3.14"),
        ({"python3": "3.15"}, "", "3.15 python3"),
        ({"python3": "3.9", "python3.15": "3.15"}, "", "3.15 python3.15"),
        ({"python3": "3.15", "python3.14": "3.14"}, "python3", "3.15 python3"),
    ],
)
def test_python_selection_prefers_the_override_then_the_version_file(
    clone, tmp_path, versions, override, expected
):
    search_path = make_search_path(tmp_path, versions)
    result = run_script(
        clone, "bash", "-euc", "source bin/_venv; select_python", PATH=search_path, PYTHON=override
    )
    assert result.stdout.strip() == expected


@pytest.mark.parametrize("script", ["simapp", "test", "benchmark", "entrypoint"])
@pytest.mark.parametrize(("versions", "override"), [({}, ""), ({"python3.14": "3.14"}, "python3")])
def test_an_older_python_is_rejected_before_any_setup(clone, tmp_path, script, versions, override):
    search_path = make_search_path(tmp_path, {"python3": "3.13"} | versions)
    result = run_script(clone, f"bin/{script}", PATH=search_path, PYTHON=override)
    assert result.returncode == 1
    assert re.fullmatch(
        rf"simapp needs Python {PYTHON_VERSION} or later, but \S+ is 3\.13\..*\n", result.stderr
    )
    assert not (clone / ".venv").exists()


def write_sample_project(clone, requirement=None):
    files = {"pyproject.toml": SAMPLE_PYPROJECT, "backend.py": SAMPLE_BACKEND}
    for name, content in (files | {"constraints.txt": requirement or ""}).items():
        (clone / name).write_text(content)
    metadata = "Metadata-Version: 2.1\nName: simapp\nVersion: 1\nProvides-Extra: local\n"
    with zipfile.ZipFile(clone / "simapp-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("sample.py", "def main(): print('started')")
        for name, content in {
            "METADATA": metadata + (f"Requires-Dist: {requirement}\n" if requirement else ""),
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "entry_points.txt": "[console_scripts]\nsimapp = sample:main\n",
            "RECORD": "",
        }.items():
            wheel.writestr(f"simapp-1.dist-info/{name}", content)


def test_setup_replaces_a_broken_venv_and_never_builds_a_source_package(clone, tmp_path):
    def run_simapp():
        offline = {"PIP_CONFIG_FILE": os.devnull, "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(tmp_path)}
        return run_script(clone, "bin/simapp", PATH=os.environ["PATH"], PYTHON=sys.executable, **offline)

    # The Python that made this one has been uninstalled.
    (clone / ".venv/bin").mkdir(parents=True)
    (clone / ".venv/bin/python").symlink_to(tmp_path / "python3.11")
    write_sample_project(clone)
    first, second = run_simapp(), run_simapp()
    assert (first.stdout, "Replacing" in first.stderr, "MB" in first.stderr) == ("started\n", True, True)
    assert (second.stdout, second.stderr) == ("started\n", "")

    # An upgrade was interrupted while pip was unpacking, and now needs a package that has no wheel.
    (site_packages,) = clone.glob(".venv/lib/*/site-packages")
    (site_packages / "source_only-1.dist-info").mkdir()
    (site_packages / "source_only-1.dist-info/METADATA").write_text("Name: source-only\nVersion: 1\n")
    (tmp_path / "pyproject.toml").write_text(SAMPLE_PYPROJECT)
    (tmp_path / "backend.py").write_text(f"open({str(tmp_path / 'built')!r}, 'w').close()")
    with tarfile.open(tmp_path / "source_only-1.tar.gz", "w:gz") as archive:
        for name in ("pyproject.toml", "backend.py"):
            archive.add(tmp_path / name, f"source_only-1/{name}")
    write_sample_project(clone, "source-only==1")
    failure = run_simapp()
    assert (failure.returncode, failure.stdout) == (1, "")
    assert re.search("Replacing.*source-only.*a wheel of each package", failure.stderr, re.DOTALL)
    assert not (tmp_path / "built").exists()
