"""Fails a test whose subprocesses emit a warning outside third-party code.

pytest's `filterwarnings` covers only its own process. Turning warnings into errors in a subprocess would not
be enough, because a worker survives errors by design.
"""

import os
import tempfile
from pathlib import Path

import pytest

_LOG_FILE = pytest.StashKey()


def pytest_configure(config):
    log_file = config.stash[_LOG_FILE] = tempfile.NamedTemporaryFile("r", encoding="utf-8")  # noqa: SIM115
    config.add_cleanup(log_file.close)
    search_path = [str(Path(__file__).with_name("startup")), os.environ.get("PYTHONPATH")]
    os.environ.update(TEST_WARNING_LOG=log_file.name, PYTHONPATH=os.pathsep.join(filter(None, search_path)))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item):
    yield
    if messages := item.config.stash[_LOG_FILE].read():
        pytest.fail(f"A subprocess emitted warnings:\n{messages}", pytrace=False)
