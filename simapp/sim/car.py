"""The car: a flat body on four wheels that all turn at one rate. docs/car.md explains the model."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from simapp.compiled import kernel

STEP = 1 / 15  # seconds
REFERENCE_AHEAD = 0.14  # metres from the car's origin to the point that traces and rewards call x, y
MAX_STEERING = 30.0  # degrees
MIN_SPEED, MAX_SPEED = 0.1, 4.0  # m/s
LEAD_IN = 3  # steps of earlier commands that set the steering for a replay

_FRONT, _REAR, _HALF_TRACK = 0.082311, -0.081663, 0.08  # where the wheels are, in metres from the origin
_SUBSTEPS_A_SECOND = 90
type _Floats = NDArray[np.float64]


class Constants(NamedTuple):
    """Effective values, fitted by benchmarks/fit_car.py."""

    steer_delay: float  # s
    steer_lag: float  # s
    steer_rate: float  # rad/s
    steer_gain: float
    steer_bias: float  # rad
    speed_delay: float  # s
    speed_gain: float
    speed_cap: float  # m/s
    gyration: float  # m
    fade: float  # the share of grip that is lost for each m/s of rim speed
    wheelspin: float  # how much slip along a wheel weakens its grip across
    front_along: float  # the most that the axle can push the car, in m/s²
    front_across: float
    front_slip_along: float  # the slip at which it gives 71% of that, in m/s
    front_slip_across: float
    rear_along: float
    rear_across: float
    rear_slip_along: float
    rear_slip_across: float


# fmt: off
_CARS = {
    3: Constants(0, 0.1086, 4.704, 1, 0.02572, 0.02409, 1.079, 3.842, 0.2151, 0.07815, 0.278,
                 1.838, 2.667, 1.039, 0.305, 4.023, 2.958, 0.5782, 0.3201),
    5: Constants(0.0234, 0.0028, 100, 0.8473, 0.008478, 0.03995, 1.025, 3.587, 0.1124, 0.06984, 0.05086,
                 2.748, 1.983, 0.168, 0.08381, 1.907, 1.989, 0.6375, 0.04993),
    6: Constants(0.05024, 0.06907, 100, 1.236, 0, 0.03284, 1.024, 3.6, 0.1455, 0, 0,
                 5.921, 4.414, 0.4438, 0.3762, 3.645, 3.359, 0.3258, 0.2813),
}
# fmt: on
# Real over nominal wheel radius, as a share of that of later versions.
_SPEED_SCALES = {1: (0.03 / 0.1) / (0.036 / 0.035), 2: (0.03 / 0.0277) / (0.036 / 0.035)}


class Car:
    """The car that a model of this version drives in this generation of the simulator.

    `pose` is the origin's x and y, and the yaw in radians. `grip` scales all friction.
    """

    def __init__(self, version: int, generation: str) -> None:
        constants = _CARS[6 if generation == "harmonic" else 5 if version >= 5 else 3]
        gain = constants.speed_gain * _SPEED_SCALES.get(version, 1.0)
        self.constants = np.array(constants._replace(speed_gain=gain))
        self.grip = 1.0
        self.place(0.0, 0.0, 0.0)

    def place(self, x: float, y: float, yaw: float) -> None:
        """Set the car down at rest, with its wheels straight."""
        self.pose = (float(x), float(y), math.remainder(yaw, math.tau))
        self._state = np.array([*self.pose, 0, 0, 0, 0, 0, 0])

    def drive(self, steering_degrees: float, speed: float, seconds: float = STEP) -> None:
        """Hold a command, clipped to what the car accepts, for one step."""
        x, y, yaw = _step(
            self._state, self.constants, float(self.grip), float(steering_degrees), float(speed), seconds
        )
        self.pose = (x, y, math.remainder(yaw, math.tau))

    @property
    def speed(self) -> float:
        """Speed over the ground, in m/s."""
        return math.hypot(self._state[3], self._state[4])

    def replay(self, starts: _Floats, commands: _Floats, rows: NDArray[np.intp], steps: int) -> _Floats:
        """Return the x, y and unwrapped yaw at which a copy of the car ends from each start.

        A start is x, y, yaw, forward and leftward speed, and yaw rate. Its copy drives `steps` of
        `commands` from its entry in `rows`, which must have LEAD_IN commands before it.
        """
        return _replay(self.constants, float(self.grip), starts, commands, rows, steps)


@kernel()
def _replay(
    constants: _Floats, grip: float, starts: _Floats, commands: _Floats, rows: NDArray[np.intp], steps: int
) -> _Floats:
    ends = np.empty((len(rows), 3))
    state = np.zeros(9)
    for window, row in enumerate(rows):
        state[7], state[8] = _clipped(commands[row - LEAD_IN, 0], commands[row - LEAD_IN, 1])
        state[6] = state[7]
        for offset in range(-LEAD_IN, steps):
            _step(state, constants, grip, commands[row + offset, 0], commands[row + offset, 1], STEP)
            if offset < 0:
                for index in range(6):
                    state[index] = starts[window, index]
        ends[window, 0], ends[window, 1], ends[window, 2] = state[0], state[1], state[2]
    return ends


@kernel()
def _clipped(steering_degrees: float, speed: float) -> tuple[float, float]:
    steering = math.radians(min(max(steering_degrees, -MAX_STEERING), MAX_STEERING))
    return steering, min(max(speed, MIN_SPEED), MAX_SPEED)


@kernel()
def _step(
    state: _Floats, constants: _Floats, grip: float, steering: float, speed: float, seconds: float
) -> tuple[float, float, float]:
    """u and v are the forward and leftward speed, and r is the yaw rate."""
    x, y, yaw, u, v, r, hinge, last_steering, last_speed = state
    steer_delay, steer_lag, steer_rate, steer_gain, steer_bias = constants[:5]
    speed_delay, speed_gain, speed_cap, gyration, fade, wheelspin = constants[5:11]
    steering, speed = _clipped(steering, speed)
    substeps = max(1, round(seconds * _SUBSTEPS_A_SECOND))
    h = seconds / substeps
    follow = 1 - math.exp(-h / steer_lag)
    for substep in range(1, substeps + 1):
        target = _blend(last_steering, steering, substep - steer_delay / h)
        hinge += min(max(follow * (target - hinge), -steer_rate * h), steer_rate * h)
        rim = min(speed_gain * _blend(last_speed, speed, substep - speed_delay / h), speed_cap)
        angle = steer_gain * hinge + steer_bias
        front = _axle(constants[11:15], _FRONT, math.cos(angle), math.sin(angle), u, v, r, rim, wheelspin)
        rear = _axle(constants[15:], _REAR, 1.0, 0.0, u, v, r, rim, wheelspin)
        impulse = h * grip * (1 - fade * rim)
        u, v, r = (
            u + impulse * (front[0] + rear[0]) + h * r * v,
            v + impulse * (front[1] + rear[1]) - h * r * u,
            r + impulse * (front[2] + rear[2]) / gyration**2,
        )
        cos, sin = math.cos(yaw + h * r / 2), math.sin(yaw + h * r / 2)
        x, y, yaw = x + h * (cos * u - sin * v), y + h * (sin * u + cos * v), yaw + h * r
    for index, value in enumerate((x, y, yaw, u, v, r, hinge, steering, speed)):
        state[index] = value
    return x, y, yaw


@kernel()
def _blend(old: float, new: float, share: float) -> float:
    """The mean command over a substep, of which the new one holds for this share."""
    return old + min(max(share, 0.0), 1.0) * (new - old)


@kernel()
def _axle(
    tyres: _Floats,
    ahead: float,
    cos: float,
    sin: float,
    u: float,
    v: float,
    r: float,
    rim: float,
    spin: float,
) -> tuple[float, float, float]:
    """Return the forward force, leftward force and torque of two wheels, for a unit of the car's mass."""
    most_along, most_across, slip_along, slip_across = tyres
    forward = leftward = torque = 0.0
    for left in (_HALF_TRACK, -_HALF_TRACK):
        ground_u, ground_v = u - r * left, v + r * ahead
        lag = (rim - cos * ground_u - sin * ground_v) / slip_along
        drift = (sin * ground_u - cos * ground_v) / slip_across
        along = most_along / 2 * lag / math.sqrt(1 + lag**2)
        across = most_across / 2 * drift / math.sqrt(1 + drift**2 + (spin * lag) ** 2)
        push_u, push_v = cos * along - sin * across, sin * along + cos * across
        forward, leftward = forward + push_u, leftward + push_v
        torque += ahead * push_v - left * push_u
    return forward, leftward, torque
