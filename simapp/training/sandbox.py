"""Calls a user's reward function in a confined process of its own. docs/rewards.md lists the limits."""

import json
import logging
import marshal
import math
import os
import site
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Self, cast

from simapp.cloud.storage import Storage
from simapp.errors import UserError
from simapp.locations import Location
from simapp.resources import CONFIG
from simapp.sim.reward import MAX_REWARD

MAX_REWARD_BYTES = 1 << 20
CALL_SECONDS, _LOAD_SECONDS, _GRACE_SECONDS = 5.0, 30.0, 1.0
_MAX_REPLY_BYTES, _MAX_PRINTED_LINES = 1 << 16, 200
_MAX_WARNINGS = 10
_CALL_FAULT = 41
# The child finds simapp where this process did, and then forgets that folder.
_START = """import sys
sys.path[:0] = sys.argv[1:]
from simapp.training.reward_child import serve
del sys.path[0]
serve()"""
_log = logging.getLogger(__name__)


class RewardFailed(UserError):
    """The reward function raised, returned no number, or broke a limit."""


@dataclass(frozen=True)
class Reward:
    """A reward file. A `trusted` one is the user's own, and runs even where it cannot be confined."""

    source: bytes
    filename: str
    trusted: bool = False


def read_reward(file: str | os.PathLike[str] | Location | None, storage: Storage) -> Reward:
    """Read a path, which is trusted, or an s3:// key or any Location, which is not. None is the default."""
    location = Location.parse(CONFIG / "reward_function.py" if file is None else file)
    trusted = location.bucket is None and not isinstance(file, Location)
    return Reward(storage.read(location, limit=MAX_REWARD_BYTES), str(file or location), trusted)


class Sandbox:
    """One instance of a reward file's module, for one car, inside a `with` block. Call it with `params`."""

    def __init__(self, reward: Reward, *, allow_unconfined: bool = False, seconds: float = CALL_SECONDS):
        self._reward, self._allow_unconfined, self._seconds = reward, allow_unconfined, seconds
        self._waypoints, self._lines, self._warning_count = None, 0, 0
        self._deadline, self._timed_out, self._closed = math.inf, False, threading.Event()

    def __enter__(self) -> Self:
        paths = [str(Path(__file__).parents[2]), *[site.getusersitepackages()] * bool(site.ENABLE_USER_SITE)]
        environment = {name: os.environ[name] for name in ("SYSTEMROOT",) if name in os.environ}
        self._child = subprocess.Popen(
            [sys.executable, "-I", "-B", "-c", _START, *paths],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment | {"OPENBLAS_NUM_THREADS": "1"},
        )
        self._requests, self._replies = cast(
            tuple[IO[bytes], IO[bytes]], (self._child.stdin, self._child.stdout)
        )
        threading.Thread(target=self._watch, name="reward deadline", daemon=True).start()
        try:
            missing = self._ask(None, _LOAD_SECONDS)
            if missing and not (self._reward.trusted or self._allow_unconfined):
                raise UserError(
                    f"{self._reward.filename} comes from a store, and this machine cannot confine it: "
                    f"{'; '.join(missing)}. If you trust it, set ALLOW_UNCONFINED_REWARD=true."
                )
            self._ask(
                (self._reward.source, self._reward.filename), self._seconds * _LOAD_SECONDS / CALL_SECONDS
            )
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._child.kill()
        with suppress(OSError):
            self._child.__exit__(None, None, None)

    def __call__(self, params: dict[str, Any]) -> float:
        # The waypoints are most of a request, so they go only when they change.
        known, self._waypoints = params["waypoints"] == self._waypoints, params["waypoints"]
        value = self._ask(params | {"waypoints": None} if known else params, self._seconds)
        if not isinstance(value, float) or not abs(value) <= MAX_REWARD:
            raise self._broken()
        return value

    def _ask(self, request: Any, seconds: float) -> Any:
        """Nothing that comes back is trusted: the function can write to the pipe itself."""
        self._deadline = time.monotonic() + seconds + _GRACE_SECONDS
        try:
            if request is not None:
                message = marshal.dumps((request, seconds))
                self._requests.write(len(message).to_bytes(4) + message)
                self._requests.flush()
            value, problem, fault_code, printed, warning = json.loads(
                self._replies.readline(_MAX_REPLY_BYTES)
            )
        except (OSError, ValueError, TypeError, RecursionError) as error:
            raise self._broken() from error
        finally:
            self._deadline = math.inf
        if printed:
            self._show(str(printed))
        if problem:
            text = "".join(letter if letter.isprintable() else " " for letter in str(problem))
            raise RewardFailed(text, fault_code=fault_code if isinstance(fault_code, int) else _CALL_FAULT)
        if warning and self._warning_count < _MAX_WARNINGS:
            self._warning_count += 1
            _log.warning(
                "The reward function caught an error, so its rewards may differ from upstream's. %s", warning
            )
        return value

    def _show(self, printed: str) -> None:
        for line in printed.splitlines()[: max(_MAX_PRINTED_LINES - self._lines, 0)]:
            _log.info("The reward function printed: %s", line)
            self._lines += 1
            if self._lines == _MAX_PRINTED_LINES:
                _log.info("That makes %d lines. The rest are left out.", self._lines)

    def _broken(self) -> RewardFailed:
        if self._timed_out:
            problem = "it ran for too long. Look for a loop that never ends."
        else:
            problem = "it ended or upset its own process. It must only compute a number and return it."
        return RewardFailed(f"{self._reward.filename}: {problem}", fault_code=_CALL_FAULT)

    def _watch(self) -> None:
        while not self._closed.wait(_GRACE_SECONDS / 4):
            if time.monotonic() > self._deadline:
                self._timed_out = True
                self._child.kill()
