"""Starting a private Ray on this machine, or joining a cluster.

Ray reads several of its switches when it is imported, so they are set here first.
"""

import json
import logging
import os
import secrets
import signal
import site
import socket
import sys
import sysconfig
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from filelock import FileLock, Timeout

from simapp.cores import usable_cores
from simapp.errors import GenericNonFatalException, UserError, missing_extra
from simapp.settings import environment_layer, load_settings

NAMESPACE = "simapp"
RAY_PYTHON_VERSION = "3.14"  # The "fleet" extra in pyproject.toml installs nothing on a later one.
_CONNECT_SECONDS = 5
_ALWAYS = {
    "RAY_AUTH_MODE": "token",
    "RAY_USAGE_STATS_ENABLED": "0",
    # With statistics off, Ray still reports that they are off.
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    # Workers' log lines must reach the driver whole, and all of them.
    "RAY_DEDUP_LOGS": "0",
    "RAY_DISABLE_WORKER_LOG_PREFIX": "1",
}
# Otherwise Ray listens on every address, and finds its own by pointing a socket at a public DNS server.
_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
# By default any other program on the machine starves the workers, and Ray gathers metrics that nobody reads.
_LEAN = {"RAY_worker_niceness": "0", "RAY_enable_metrics_collection": "0"}
# Ray would offer a wrong token twenty times, a second apart.
_JOIN_TRIES = {"RAY_gcs_server_port_wait_time_s": "2"}
_JOIN_REMEDY = (
    "This machine must be one of its nodes, with the same versions of Ray and Python. The cluster must run "
    "with RAY_AUTH_MODE=token, and RAY_AUTH_TOKEN here must hold its token."
)


def require_ray() -> None:
    """Raise UserError, with the remedy, unless Ray is installed."""
    if find_spec("ray"):
        return
    python_version = sysconfig.get_python_version()
    if python_version != RAY_PYTHON_VERSION:
        raise UserError(
            f"Ray needs Python {RAY_PYTHON_VERSION}, and this is Python {python_version}. "
            f'Install Python {RAY_PYTHON_VERSION}, then use bin/simapp or pip install ".[fleet]" with it.'
        )
    raise missing_extra("fleet", "A fleet")


def hosting(address: str | None) -> AbstractContextManager[None]:
    """Connect in order to run workers: to the cluster at `address`, or to a new one on this machine."""
    require_ray()
    return _started() if address in (None, "local") else _joined(str(address), {}, logs=True)


def visiting(address: str | None) -> AbstractContextManager[None]:
    """Connect in order to look: to the cluster at `address`, or to the one that `hosting` started here."""
    require_ray()
    if address not in (None, "local"):
        return _joined(str(address), {}, logs=False)
    record, lock = _local_record()
    try:
        with lock:
            raise UserError(
                "No fleet is running on this machine. Start one with `simapp fleet run`, or give --address."
            )
    except Timeout:
        if not record.exists():
            raise UserError("This machine's fleet is starting or stopping. Try again in a moment.") from None
    local = json.loads(record.read_bytes())
    return _joined(local["address"], _LOOPBACK | {"RAY_AUTH_TOKEN": local["token"]}, logs=False)


def private_environment(folder: Path) -> dict[str, str]:
    """Return the variables under which a new Ray has a token of its own and stays on loopback."""
    # A head node probes three clouds' metadata addresses unless this file is in its home.
    (folder / "ray_bootstrap_config.yaml").write_text("{}", "utf-8")
    own = {"RAY_TMPDIR": str(folder), "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    home = {"HOME": str(folder), "USERPROFILE": str(folder), "PYTHONUSERBASE": site.getuserbase()}
    return _ALWAYS | _LOOPBACK | _LEAN | own | home


@contextmanager
def _started() -> Iterator[None]:
    record, lock = _local_record()
    try:
        lock.acquire(timeout=1)
    except Timeout:
        raise UserError(
            "A fleet is already running on this machine. Stop it, or give this one another SIMAPP_CACHE_DIR."
        ) from None
    # Workers get the real home back, as the user's AWS profile is there.
    home = dict.fromkeys(("HOME", "USERPROFILE"), str(Path.home()))
    # Ray's sockets go in this folder, and the path of a socket is limited to about 100 bytes.
    scratch = tempfile.TemporaryDirectory(
        prefix="simapp", dir="/tmp" if os.name == "posix" else None, ignore_cleanup_errors=True
    )
    try:
        record.unlink(missing_ok=True)
        with (
            scratch as folder,
            _session(
                private_environment(Path(folder)),
                address="local",
                num_cpus=usable_cores(),
                num_gpus=0,
                include_dashboard=False,
                runtime_env={"env_vars": home},
            ) as address,
        ):
            os.environ.update(home)
            with tempfile.NamedTemporaryFile("w", dir=record.parent, delete=False) as private:
                json.dump({"address": address, "token": os.environ["RAY_AUTH_TOKEN"]}, private)
            Path(private.name).replace(record)
            try:
                yield
            finally:
                record.unlink(missing_ok=True)
    finally:
        lock.release()


@contextmanager
def _joined(address: str, variables: Mapping[str, str], *, logs: bool) -> Iterator[None]:
    if address != "auto":
        _check_reachable(address)
    with _session(_ALWAYS | _JOIN_TRIES | dict(variables), address=address, log_to_driver=logs):
        yield


@contextmanager
def _session(variables: Mapping[str, str], **options: Any) -> Iterator[str]:
    if "ray" in sys.modules:
        raise GenericNonFatalException("Ray is already imported, too early for simapp's safeguards to hold.")
    before = dict(os.environ)
    os.environ.update(variables)
    on_sigterm = signal.getsignal(signal.SIGTERM)
    import ray
    from ray.exceptions import AuthenticationError

    try:
        try:
            ray.init(namespace=NAMESPACE, logging_level=logging.ERROR, **options)
        except (AuthenticationError, ConnectionError, RuntimeError) as error:
            if options["address"] == "local":
                raise GenericNonFatalException(f"Ray did not start: {error}") from error
            raise UserError(f"Cannot join Ray: {str(error).rstrip('.')}. {_JOIN_REMEDY}") from error
        signal.signal(signal.SIGTERM, on_sigterm)  # Ray has put in its own, which exits at once.
        yield ray.get_runtime_context().gcs_address
    finally:
        ray.shutdown()
        os.environ.clear()
        os.environ.update(before)


def _check_reachable(address: str) -> None:
    """Ray itself would go on trying for minutes."""
    remedy = "Run this on a node of the cluster, with the head's HOST:PORT (usually port 6379) or `auto`."
    try:
        parts = urlsplit(f"//{address}")
        if parts.path or not parts.hostname or not parts.port:
            raise ValueError("it is not HOST:PORT")
        socket.create_connection((parts.hostname, parts.port), _CONNECT_SECONDS).close()
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot reach Ray at {address}: {error}. {remedy}") from error


def _local_record() -> tuple[Path, FileLock]:
    """Where this machine's fleet leaves its address and token, and the lock that it holds while it runs."""
    folder = load_settings(environment_layer()).cache_dir / "fleet"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"Cannot write {folder}: {error.strerror}. Set SIMAPP_CACHE_DIR.") from error
    return folder / "local.json", FileLock(folder / "local.lock", timeout=0, thread_local=False)
