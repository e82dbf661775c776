"""A path follower and a plain track, for tests of the rules."""

import math

import numpy as np

from simapp.sim.kit import Kit
from simapp.sim.simulation import Simulation
from simapp.sim.tracks import Track
from tests.support import settings

RADIUS = 4.0


def ring():
    """A counter-clockwise circle, 1 m wide and about 25 m long, that starts at the bottom."""
    angles = np.linspace(0, math.tau, 201) - math.pi / 2
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    circle[-1] = circle[0]
    return Track("ring", np.hstack([circle * RADIUS, circle * (RADIUS - 0.5), circle * (RADIUS + 0.5)]))


def simulation(track=None, cars=1, kit=None, **changes):
    made = Simulation(track or ring(), settings(**changes), [kit or Kit()] * cars)
    made.reset()
    return made


def follow(simulation, car=0, speed=1.0, line="centre"):
    """Steer at a point a little further along one of the route's lines."""
    path = getattr(simulation.course.route, line)
    x, y, yaw = simulation.cars[car].pose
    along = path.project(x, y)[0] + 0.6
    target_x, target_y, heading = path.pose_at(along)
    past_end = 0 if path.closed else max(along - path.length, 0)
    target_x, target_y = target_x + past_end * math.cos(heading), target_y + past_end * math.sin(heading)
    return 1.5 * math.degrees(math.remainder(math.atan2(target_y - y, target_x - x) - yaw, math.tau)), speed


def drive(simulation, driver=follow, limit=100_000):
    """Return each car's steps, until the episode ends."""
    steps = []
    while not simulation.finished and len(steps) < limit:
        steps.append(simulation.step([driver(simulation, car) for car in range(len(simulation.cars))]))
    return [list(of_car) for of_car in zip(*steps, strict=True)]
