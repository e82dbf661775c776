"""Local S3 and SQS servers for tests."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest

from simapp.cloud.local import create_bucket, create_queues, local_cloud
from simapp.locations import Location

MINIO = shutil.which("minio") or shutil.which("minio", path=Path.home() / ".cache/simapp-ci/minio/bin")


@pytest.fixture(scope="session")
def moto():
    """The URL of a moto server that lasts for the session."""
    with local_cloud() as cloud:
        yield cloud.url


@pytest.fixture
def bucket(moto, monkeypatch):
    """A fresh bucket on moto, at which the test and its subprocesses are pointed."""
    return _fresh_bucket(moto, monkeypatch)


@pytest.fixture
def queue_url(moto, monkeypatch):
    """A fresh standard queue on moto, with a dead-letter queue."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", moto)
    return create_queues(uuid.uuid4().hex)[0]


@pytest.fixture
def minio(minio_server, monkeypatch):
    """A fresh bucket on MinIO, at which the test and its subprocesses are pointed for S3."""
    return _fresh_bucket(minio_server, monkeypatch, "AWS_ENDPOINT_URL_S3")


@pytest.fixture(scope="session")
def minio_server():
    if not MINIO:
        pytest.skip("MinIO is not installed")
    with running_minio() as url:
        yield url


@contextmanager
def running_minio():
    address = f"127.0.0.1:{free_port()}"
    environment = os.environ | {
        "MINIO_ROOT_USER": "testing",
        "MINIO_ROOT_PASSWORD": "testing-secret",
        "MINIO_UPDATE": "off",
        "MINIO_CALLHOME_ENABLE": "off",
        "MINIO_BROWSER": "off",
    }
    with tempfile.TemporaryDirectory() as folder:
        command = [MINIO, "server", f"{folder}/data", "--address", address, "--certs-dir", f"{folder}/certs"]
        with subprocess.Popen([*command, "--quiet"], env=environment, stdout=subprocess.DEVNULL) as server:
            try:
                eventually(lambda: http_get(f"http://{address}/minio/health/cluster") is not None)
                yield f"http://{address}"
            finally:
                server.kill()


@contextmanager
def quickest_cloud():
    """Yield a local cloud whose S3 is MinIO, if that is installed: moto's takes much of a small machine."""
    with local_cloud() as cloud, cloud.applied(), ExitStack() as stack:
        if MINIO:
            os.environ["AWS_ENDPOINT_URL_S3"] = stack.enter_context(running_minio())
            create_bucket(cloud.bucket)
        print(f"S3 is {'MinIO' if MINIO else 'moto'}.")
        yield cloud


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def http_get(url):
    """The body of a 200 reply, or None."""
    try:
        with urlopen(url, timeout=5) as reply:
            return reply.read().decode()
    except OSError as error:
        if isinstance(error, HTTPError):
            error.close()
        return None


def eventually(condition, seconds=60):
    """Wait until `condition()` is true, and return its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.03)
    return value


def _fresh_bucket(url, monkeypatch, variable="AWS_ENDPOINT_URL"):
    monkeypatch.setenv(variable, url)
    create_bucket(name := f"b{uuid.uuid4().hex}")
    return Location(name, "")
