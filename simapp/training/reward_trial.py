"""Tries a reward function on four scripted laps, with no camera and no network, and says what it favours."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from simapp.racing.record import ROW, Rows, row
from simapp.settings import Settings
from simapp.sim.car import MAX_STEERING, STEP
from simapp.sim.kit import Kit
from simapp.sim.reward import RewardFunction
from simapp.sim.rules import Status
from simapp.sim.simulation import Simulation
from simapp.sim.tracks import Track

GOOD, SLOW, WEAVING, OFF_TRACK = "good", "slow", "weaving", "off-track"
# Each lap's m/s, and how far left of the centre line it aims, in track widths, after so many metres.
_STYLES: dict[str, tuple[float, Callable[[float], float]]] = {
    GOOD: (1.3, lambda _: 0.0),
    SLOW: (0.65, lambda _: 0.0),
    WEAVING: (1.1, lambda metres: 0.3 * math.sin(math.tau * metres / 1.8)),
    OFF_TRACK: (1.3, lambda metres: -0.3 * max(metres - 1, 0)),
}
_LOOK_AHEAD, _STEERING_GAIN = 0.55, 1.2
_PASSING_METRES = 1.6  # An object this near along the lap is passed on its other side.
_CLEAR_MARGIN = 0.02  # Scores that differ by less than this share count as the same.
_WALL_CLOCK = re.compile(rb"^[^#\n]*\b(time\.(time|monotonic|perf_counter)(_ns)?|\w+\.(now|utcnow))\(", re.M)


@dataclass(frozen=True)
class ScriptedLap:
    rows: Rows  # of the steps that earned a reward

    @property
    def total(self) -> float:
        return float(self.rows["reward"].sum())

    @property
    def mean(self) -> float:
        return self.total / len(self.rows)

    def summary(self) -> dict[str, Any]:
        last = self.rows[-1]
        return {
            "status": Status(last["status"]).name.lower(),
            "progress": float(last["progress"]),
            "seconds": round(float(last["lap_time"]), 3),
            "steps": len(self.rows),
            "total_reward": self.total,
            "mean_reward": self.mean,
        }


def scripted_laps(reward: RewardFunction, track: Track, settings: Settings) -> dict[str, ScriptedLap]:
    """Drive each style from the same start. They are one car's episodes, as in training."""
    simulation, laps = Simulation(track, settings, [Kit()]), {}
    for name, (speed, aim) in _STYLES.items():
        now = simulation.time
        simulation.restart(settings.seed)
        simulation.time = now
        rows: list[tuple[Any, ...]] = []
        simulation.reset(training=True)
        while not simulation.finished:
            action = _steer(simulation, aim(len(rows) * STEP * speed)), speed
            (step,) = simulation.step([action])
            if step.driven:
                rows.append(row(step, (*action, -1), reward(simulation.parameters(step, action)), speed))
        laps[name] = ScriptedLap(np.array(rows, ROW))
    return laps


def warnings_for(laps: Mapping[str, ScriptedLap], source: bytes) -> list[str]:
    """A step's mean decides the style that is learned; the total decides whether a car stays on the track."""
    good, warnings = laps[GOOD], []
    if good.rows[-1]["progress"] < 100:
        warnings.append("The good lap did not finish on this track, so the scores say little.")
    if len({value for lap in laps.values() for value in lap.rows["reward"].tolist()}) == 1:
        warnings.append("Every step earns the same, so it cannot tell the laps apart except by their length.")
    else:
        advice = {
            SLOW: 'Nothing asks for speed: use params["speed"], or progress for each step.',
            WEAVING: "Nothing asks for a steady line: use the distance from a line, or the steering angle.",
        }
        for name, remedy in advice.items():
            if not _clearly_above(good.mean, laps[name].mean):
                warnings.append(
                    f"A step of the {name} lap earns as much as one of the good lap, or more. {remedy}"
                )
    if not _clearly_above(good.total, laps[OFF_TRACK].total):
        warnings.append(
            "Leaving the track earns as much as a good lap, or more. Make steps on the track earn above zero."
        )
    if _WALL_CLOCK.search(source):
        warnings.append('It reads the wall clock, which the simulator outruns. Use params["sim_time"].')
    return warnings


def _clearly_above(score: float, other: float) -> bool:
    return score - other > _CLEAR_MARGIN * max(abs(score), abs(other))


def _steer(simulation: Simulation, leftward: float) -> float:
    """Return the degrees that head for a point further along, `leftward` track widths off the centre line."""
    course, (x, y, yaw) = simulation.course, simulation.cars[0].pose
    route, place = course.route, course.route.locate(x, y, yaw)
    along = route.centre.project(x, y)[0]
    for body in range(1, len(course.kinds)):
        if -_PASSING_METRES / 3 < route.lead(along, course.distance(body)) < _PASSING_METRES:
            leftward += -0.3 if course.in_inner_lane(body) != route.clockwise else 0.3
    ahead_x, ahead_y, heading = route.centre.pose_at(along + _LOOK_AHEAD)
    past_end = 0.0 if route.centre.closed else max(along + _LOOK_AHEAD - route.length, 0)
    shift = complex(past_end, leftward * place.track_width) * complex(math.cos(heading), math.sin(heading))
    bearing = math.atan2(ahead_y + shift.imag - y, ahead_x + shift.real - x)
    return min(
        max(_STEERING_GAIN * math.degrees(math.remainder(bearing - yaw, math.tau)), -MAX_STEERING),
        MAX_STEERING,
    )
