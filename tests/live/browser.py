"""A real Chromium that keeps off the network."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

_FLAGS = "gpu", "quic", "background-networking", "component-update", "sync"


@contextmanager
def chromium():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        arguments = ["--no-first-run", *(f"--disable-{flag}" for flag in _FLAGS)]
        yield playwright.chromium.launch(executable_path=program, args=arguments)
