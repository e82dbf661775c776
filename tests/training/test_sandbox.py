import logging
import os
import re
import socket
import sys
from textwrap import indent

import pytest

from simapp.cloud.storage import Storage
from simapp.errors import UserError
from simapp.locations import Location
from simapp.training import sandbox
from simapp.training.sandbox import Reward, Sandbox, read_reward

PARAMS = {"waypoints": [(0.0, 0.0), (1.0, 0.0)], "steps": 2.0, "progress": 100}
SECRET = "dummy-secret-5d41"
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="confinement needs Linux")


def reward_of(body, top="import os", trusted=False):
    """The body starts on line 3."""
    return Reward(
        f"{top}\ndef reward_function(params):\n{indent(body, '    ')}\n".encode(), "mine.py", trusted
    )


def failure_of(body, seconds=20):
    with (
        pytest.raises(UserError) as caught,
        Sandbox(reward_of(body, trusted=True), seconds=seconds) as reward,
    ):
        reward(PARAMS)
    assert caught.value.error_code == "400"
    return caught.value.error_msg


def test_each_car_has_its_own_module_and_its_own_waypoints():
    counting = reward_of(
        "calls.append(params['waypoints'].pop())\nreturn len(calls) + calls[-1][0]", "calls = []", True
    )
    with Sandbox(counting) as first, Sandbox(counting) as second:
        assert [first(PARAMS), first(PARAMS), second(PARAMS)] == [2, 3, 2]
        assert first(PARAMS | {"waypoints": [(10.0, 0.0)]}) == 13


def test_the_libraries_that_upstream_supports_can_be_imported():
    top = "import numpy, random, json, logging, statistics, scipy.interpolate, shapely.geometry"
    body = "return numpy.float32(shapely.geometry.LineString(params['waypoints']).length)"
    with Sandbox(reward_of(body, top, trusted=True)) as reward:
        assert reward(PARAMS) == 1


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("return params['progres']", "mine.py, line 3: KeyError: 'progres'. Did you mean progress?"),
        ("pass", "mine.py, line 2: reward_function returned nothing."),
        ("return (", "mine.py, line 3: SyntaxError"),
        ("os._exit(0)", "mine.py: it ended or upset its own process."),
        (
            "os.write(4, b'[NaN, null, 0, null, null]\\n')\nreturn 1",
            "mine.py: it ended or upset its own process.",
        ),
        ("while True: os.write(4, b'x' * 4096)", "mine.py: it ended or upset its own process."),
    ],
)
def test_a_failure_is_a_400_that_says_where(body, expected):
    assert failure_of(body).startswith(expected)


def test_python_3_12_syntax_runs_in_the_sandbox():
    body = 'type Steps = float\nreturn len(f"{params["steps"]}")'
    with Sandbox(reward_of(body, trusted=True)) as reward:
        assert reward(PARAMS) == len("2.0")


def test_a_numpy_version_error_names_the_version_and_the_remedy():
    message = failure_of("import numpy as np\nreturn float(1.0 - np.array([params['steps']]))")
    assert re.fullmatch(r"mine.py, line 4: TypeError: .* NumPy 1\.26 .* float\(array\.item\(\)\)\.", message)


@pytest.mark.parametrize(("statement", "warning_count"), [("np.cross([1, 0], [0, 1])", 1), ("1 / 0", 0)])
def test_a_caught_version_error_is_logged_once(statement, warning_count, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("simapp"), "propagate", True)
    body = f"try:\n    return {statement}\nexcept Exception:\n    return 0.001"
    with Sandbox(reward_of(body, "import numpy as np", trusted=True)) as reward:
        assert [reward(PARAMS) for _ in range(3)] == [0.001] * 3
    assert len(caplog.messages) == warning_count
    assert all(re.search(r"mine.py, line 4: .* NumPy 1\.26 .* np\.cross", line) for line in caplog.messages)


def test_printing_is_shown_up_to_a_limit(caplog, capfd, monkeypatch):
    monkeypatch.setattr(logging.getLogger("simapp"), "propagate", True)
    body = "print('hello\\n' * 100_000)\nos.write(1, b'raw')\nreturn 1"
    with caplog.at_level(logging.INFO, "simapp"), Sandbox(reward_of(body, trusted=True)) as reward:
        assert [reward(PARAMS) for _ in range(3)] == [1, 1, 1]
    assert caplog.messages.count("The reward function printed: hello") == 200
    assert capfd.readouterr().out == ""


@on_linux
def test_a_hostile_reward_gets_no_secret_network_process_or_memory(tmp_path, monkeypatch):
    monkeypatch.setenv("DUMMY_SECRET", SECRET)
    (file := tmp_path / "secret").write_text(SECRET)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        attempts = {
            "raise ValueError(os.environ['DUMMY_SECRET'])": "KeyError",
            f"raise ValueError(open({str(file)!r}).read())": "PermissionError",
            f"open('/proc/{os.getpid()}/environ').close()": "PermissionError",
            f"open({str(file)!r}, 'w')": "PermissionError",
            f"import socket; socket.create_connection({listener.getsockname()})": "PermissionError",
            "os.fork()": "PermissionError",
            f"os.kill({os.getpid()}, 0)": "PermissionError",
            "hoard = [bytes(1 << 26) for _ in range(64)]": "MemoryError",
        }
        for attempt, error in attempts.items():
            message = failure_of(attempt)
            assert message.startswith(f"mine.py, line 3: {error}") and SECRET not in message
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert file.read_text() == SECRET


@on_linux
def test_a_loop_without_end_is_stopped_even_if_it_catches_everything():
    assert failure_of("while True: abs(1)", 0.2).startswith(
        "mine.py, line 3: TimeoutError: it ran for too long"
    )
    stubborn = "while True:\n    try: __import__('time').sleep(9)\n    except BaseException: pass"
    assert "ran for too long" in failure_of(stubborn, 0.2)


def test_without_confinement_a_stored_reward_needs_consent_and_the_users_own_does_not(tmp_path, monkeypatch):
    monkeypatch.setattr(
        sandbox, "_START", sandbox._START.replace("serve()", "sys.platform = 'darwin'; serve()")
    )
    (file := tmp_path / "reward.py").write_bytes(reward_of("return 1").source)
    stored = read_reward(Location.parse(file), Storage())
    with pytest.raises(UserError, match="ALLOW_UNCONFINED_REWARD"), Sandbox(stored):
        pass
    with Sandbox(stored, allow_unconfined=True) as allowed, Sandbox(read_reward(file, Storage())) as own:
        assert allowed(PARAMS) == own(PARAMS) == 1
