"""Keeps every test on this machine, away from the user's keys, settings and caches."""

import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings as hypothesis_settings

from tests.support import REAL, stay_on_this_machine

pytest_plugins = ["tests.servers", "tests.warning_checks"]

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")

stay_on_this_machine()
_scratch = tempfile.TemporaryDirectory(prefix="simapp-tests-", ignore_cleanup_errors=True)
os.environ.update(
    SIMAPP_CACHE_DIR=str(Path(_scratch.name, "cache")),
    SIMAPP_WORLDS=str(REAL / "bundle" if REAL.is_dir() else Path(_scratch.name, "worlds")),
)


def pytest_unconfigure():
    _scratch.cleanup()


@pytest.fixture(scope="session")
def real():
    """The folder of real DeepRacer files, which are read in place and are no part of the project."""
    if not REAL.is_dir():
        pytest.skip(f"the real DeepRacer files are not at {REAL}")
    return REAL


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"CI must skip nothing: {report.longrepr}"
    return report
