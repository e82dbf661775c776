import shutil

import pytest


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    """Models are large, so each test has its own cache and leaves nothing behind."""
    monkeypatch.setenv("SIMAPP_CACHE_DIR", str(tmp_path / "cache"))
    yield
    shutil.rmtree(tmp_path, ignore_errors=True)
