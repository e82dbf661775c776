"""What car-control messages do to one car."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from simapp.sim.car import MAX_SPEED

_SPEED_MODES: dict[str, Callable[[float, float], float]] = {
    "abs": lambda _, value: value,
    "multiplier": lambda speed, value: speed * value,
    "percent_max": lambda _, value: MAX_SPEED * value,  # a fraction, despite its name
    "offset": lambda speed, value: speed + value,
}


@dataclass
class Control:
    """As upstream, an unknown status resumes the car and an unknown speed mode leaves the model's speed."""

    paused: bool = False
    speed_mode: str = "model_speed"
    speed_value: float = 0.0

    def apply(self, topic: str, payload: Mapping[str, Any]) -> None:
        """Take what `process_car_control_msg` returned."""
        if topic == "status_ctrl":
            self.paused = payload["statusMode"] == "pause"
        else:
            self.speed_mode, self.speed_value = payload["speedMode"], float(payload["speedValue"])

    def speed(self, wanted: float) -> float:
        """Return the command for a model's speed. The car then clips it to its own limits."""
        mode = _SPEED_MODES.get(self.speed_mode)
        return mode(wanted, self.speed_value) if mode else wanted
