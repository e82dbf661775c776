"""Upstream's simtrace, as a CSV file and as log lines, with all 19 columns."""

from collections.abc import Iterator
from typing import Any

from simapp.racing.record import Rows
from simapp.sim.rules import Status

# Each column, and how a log line rounds it.
_COLUMNS = {
    "episode": "d",
    "steps": ".0f",
    "X": ".4f",
    "Y": ".4f",
    "yaw": ".4f",
    "steer": ".2f",
    "throttle": ".2f",
    "action": "",
    "reward": ".4f",
    "done": "",
    "all_wheels_on_track": "",
    "progress": ".4f",
    "closest_waypoint": "d",
    "track_len": ".2f",
    "tstamp": "",
    "episode_status": "",
    "pause_duration": ".2f",
    "obstacle_crash_counter": "d",
    "wall_clock": ".4f",
}
_WORDS = [status.name.lower() for status in Status]


def simtrace_csv(rows: Rows, track_length: float) -> bytes:
    lines = (",".join(map(str, values)) for values in _values(rows, track_length))
    return "\n".join([",".join(_COLUMNS), *lines, ""]).encode()


def simtrace_log_lines(rows: Rows, track_length: float) -> Iterator[str]:
    for values in _values(rows, track_length):
        yield "SIM_TRACE_LOG:" + ",".join(map(format, values, _COLUMNS.values(), strict=False))


def _values(rows: Rows, track_length: float) -> Iterator[tuple[Any, ...]]:
    for row in rows.tolist():
        episode, steps, x, y, yaw, steer, throttle, action, reward, done, on_track, progress = row[:12]
        waypoint, tstamp, status, pause, crashes, wall_clock = row[12:18]
        yield (
            *(episode, float(steps), x, y, yaw, steer, throttle),
            action if action >= 0 else f"[{steer} {throttle}]",
            *(reward, done, on_track, 100 if progress == 100 else progress, waypoint, track_length),
            *(round(tstamp, 3), _WORDS[status], pause, crashes, wall_clock),
        )
