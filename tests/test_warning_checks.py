import subprocess
import sys

from tests.support import ROOT

SAMPLE_TESTS = """
import subprocess, sys, warnings

def test_in_process():
    warnings.warn("first", DeprecationWarning)

def test_in_subprocess():
    subprocess.run([sys.executable, "-c", "import warnings; warnings.warn('second', ResourceWarning)"])

def test_without_warning():
    subprocess.run([sys.executable, "-c", "pass"])
"""


def test_a_warning_fails_the_test_that_caused_it(tmp_path):
    (test_file := tmp_path / "test_sample.py").write_text(SAMPLE_TESTS)
    options = ["-c", ROOT / "pyproject.toml", "-p", "tests.warning_checks", "-p", "no:cacheprovider"]
    command = [
        sys.executable,
        "-m",
        "pytest",
        "--disable-plugin-autoload",
        "-p",
        "timeout",
        *options,
        test_file,
    ]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    failures = [line.split() for line in output.splitlines() if line.startswith(("FAILED", "ERROR"))]
    assert {words[1].rpartition("::")[2] for words in failures} == {"test_in_process", "test_in_subprocess"}
    assert "DeprecationWarning: first" in output
    assert "ResourceWarning: second" in output
