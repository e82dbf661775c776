"""The process in which a reward function runs. It reads marshalled requests and answers in lines of JSON."""

import io
import json
import marshal
import os
import signal
import sys
from collections.abc import Callable
from types import CodeType
from typing import Any

from simapp.errors import UserError
from simapp.sim.reward import describe_error, load_reward
from simapp.sim.reward_compatibility import explain_version_change
from simapp.training.confinement import MEMORY_BYTES, confine, set_alarm

MAX_PRINTED = 4000  # characters a call
_HINTS: dict[type[BaseException], str] = {
    TimeoutError: " Look for a loop that never ends.",
    MemoryError: f" A reward function may use {MEMORY_BYTES >> 20} MB.",
    PermissionError: " A reward function cannot use files, the network or other processes.",
}


class _Printed(io.StringIO):
    def write(self, text: str) -> int:
        super().write(text[: max(MAX_PRINTED - self.tell(), 0)])
        return len(text)

    def take(self) -> str:
        text = self.getvalue()
        self.truncate(self.seek(0))
        return text


def serve() -> None:
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    for descriptor in (0, 1, 2):
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
    sys.stdout = sys.stderr = printed = _Printed()
    warnings: list[str] = []
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if hasattr(signal, "SIGALRM"):
        signal.signal(signal.SIGALRM, _give_up)

    def receive() -> Any:
        return marshal.loads(requests.read(int.from_bytes(requests.read(4))))

    def answer(work: Callable[[], object], seconds: float) -> None:
        value, problem, fault_code = None, None, 0
        # The alarm finds the line that is stuck. A function that swallows it is killed from outside.
        set_alarm(seconds)
        try:
            value = work()
        except UserError as error:
            hint = next((hint for kind, hint in _HINTS.items() if isinstance(error.__cause__, kind)), "")
            problem, fault_code = error.error_msg + hint, error.fault_code
        set_alarm(0)
        reply = [value, problem, fault_code, printed.take(), warnings.pop() if warnings else None]
        replies.write(json.dumps(reply).encode() + b"\n")
        replies.flush()

    answer(confine, 0)
    loaded = []
    (source, filename), seconds = receive()
    _monitor_handled_errors(filename, warnings.append)
    answer(lambda: loaded.append(load_reward(source, filename)), seconds)
    waypoints: list[Any] = []
    while True:
        params, seconds = receive()
        waypoints = params["waypoints"] or waypoints
        params["waypoints"] = waypoints.copy()
        answer(lambda: loaded[0](params), seconds)  # noqa: B023


def _monitor_handled_errors(filename: str, warn: Callable[[str], None]) -> None:
    """Call `warn` once for each kind of version error that `filename` catches.

    Many reward files catch every exception and return a default, which would hide the difference.
    """
    reported: set[str] = set()

    def check_error(code: CodeType, _offset: int, error: BaseException) -> None:
        if code.co_filename == filename and type(error).__module__ == "builtins":
            explanation = explain_version_change(error)
            if explanation and explanation not in reported:
                reported.add(explanation)
                warn(describe_error(error, filename, {}))

    monitoring = sys.monitoring
    monitoring.use_tool_id(monitoring.DEBUGGER_ID, "simapp")
    monitoring.register_callback(monitoring.DEBUGGER_ID, monitoring.events.EXCEPTION_HANDLED, check_error)
    monitoring.set_events(monitoring.DEBUGGER_ID, monitoring.events.EXCEPTION_HANDLED)


def _give_up(*_: object) -> None:
    raise TimeoutError("it ran for too long")
