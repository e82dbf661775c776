"""The camera that follows a car, in videos and on the live page."""

import math

import numpy as np
from numpy.typing import NDArray

from simapp.sim.camera.scene import View
from simapp.sim.car import STEP
from simapp.sim.rules import INCIDENTS, Status

_BEHIND, _HEIGHT, _PITCH = 1.427, 1.0, 0.314
_LAG_SECONDS = 0.35


class Chase:
    """It swings round behind the car at a fixed distance, and cuts to it after a reset."""

    def __init__(self) -> None:
        self._view = View(0, 0, _HEIGHT, 0, _PITCH)
        self._cut = True

    def follow(self, pose: NDArray[np.floating], status: int) -> View:
        """Take one step. Once the car has left the race, the camera stays where it is."""
        x, y, yaw = pose.tolist()
        if status != Status.PARK:
            if not (self._cut or status == Status.PREPARE):
                turn = math.remainder(yaw - self._view.yaw, math.tau)
                # It comes to rest, so that the picture of a standing car need not be drawn again.
                yaw = self._view.yaw + round(turn * STEP / _LAG_SECONDS, 3)
            self._view = View(x - _BEHIND * math.cos(yaw), y - _BEHIND * math.sin(yaw), _HEIGHT, yaw, _PITCH)
        self._cut = status in INCIDENTS
        return self._view
