"""Helpers that many tests share."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from simapp.settings import environment_layer, load_settings

ROOT = Path(__file__).resolve().parents[1]
REAL = ROOT.parent / "shared" / "real"
SIMAPP = [sys.executable, "-m", "simapp"]


def stay_on_this_machine(keep=()):
    """Forget the user's keys, endpoints and settings, but for the variables in `keep`."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "SIMAPP_", "S3_", "SQS_"))]:
        if name not in keep:
            del os.environ[name]
    os.environ.update(
        AWS_EC2_METADATA_DISABLED="true",
        AWS_ACCESS_KEY_ID="testing",
        AWS_SECRET_ACCESS_KEY="testing-secret",
        AWS_DEFAULT_REGION="us-east-1",
        AWS_ENDPOINT_URL="http://127.0.0.1:9",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
        ORT_DISABLE_TELEMETRY="1",
    )


def settings(kind="league", **changes):
    """The defaults, with the tests' own cache and worlds."""
    return load_settings(environment_layer(), changes, kind=kind)


@contextmanager
def deny_access(directory):
    """Remove all permissions from `directory`. Root ignores them, so it also changes the effective user."""
    user_id = os.geteuid()
    directory.chmod(0)
    os.seteuid(user_id or 65534)
    try:
        yield
    finally:
        os.seteuid(user_id)
        directory.chmod(0o700)


def simapp(*arguments, **options):
    """Run the command line in a process of its own."""
    return subprocess.run([*SIMAPP, *map(str, arguments)], capture_output=True, text=True, **options)
