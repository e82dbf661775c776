"""Runs at the start of each subprocess of a test, and records its warnings for tests/warning_checks.py."""

import os
import warnings


def record_warning(message, category, filename, lineno, file=None, line=None):
    if "site-packages" not in filename:
        with open(_LOG_PATH, "a", encoding="utf-8") as log_file:  # noqa: PTH123 (pathlib is slow to import)
            log_file.write(f"{filename}:{lineno}: {category.__name__}: {message}\n")


_LOG_PATH = os.environ["TEST_WARNING_LOG"]
warnings.simplefilter("default")
warnings.showwarning = record_warning
