"""The `params` of a reward function, as plain Python values with upstream's meanings."""

import math
from typing import Any

from simapp.settings import Settings
from simapp.sim.bodies import BODIES, CORNERS, Body
from simapp.sim.course import Course
from simapp.sim.kit import STEREO_CAMERAS, Kit
from simapp.sim.route import Floats, Pose
from simapp.sim.rules import Status, Step

# The view volume of `object_in_camera`, which takes the car as level.
_PITCH, _HALF_WIDTH, _NEAR, _FAR = 0.2618, math.tan(1.13 / 2), 0.2, 300.0
_MOUNT, _OLD_MOUNT, _STEREO_LEFT = (0.14529, 0.13033), (0.2, 0.164), 0.03


def reward_parameters(
    step: Step,
    action: tuple[float, float],
    car: int,
    course: Course,
    poses: Floats,
    kit: Kit,
    settings: Settings,
) -> dict[str, Any]:
    route, place = course.route, step.place
    others = [(body, pose) for body, pose in enumerate(poses.tolist()) if body != car and pose[0] == pose[0]]
    projections = [route.centre.project(x, y) for _, (x, y, _) in others]
    behind = ahead = 0
    if others:
        leads = [(distance - place.distance) % route.length or route.length for distance, _ in projections]
        behind, ahead = leads.index(max(leads)), leads.index(min(leads))
    return {
        "all_wheels_on_track": place.wheels_on_road == 4,
        "x": place.x,
        "y": place.y,
        "heading": math.degrees(step.pose[2]),
        "distance_from_center": place.from_centre,
        "projection_distance": place.distance,
        "progress": 100 if step.progress == 100 else step.progress,
        "steps": float(step.steps),
        "speed": float(action[1]),
        "steering_angle": float(action[0]),
        "track_width": place.track_width,
        "track_length": route.length,
        "waypoints": route.waypoints.copy(),
        "closest_waypoints": [(place.next_waypoint - 1) % len(route.waypoints), place.next_waypoint],
        "is_left_of_center": place.nearer_inner != route.clockwise,
        "is_reversed": route.is_reversed,
        "is_crashed": step.status is Status.CRASHED,
        "is_offtrack": place.wheels_on_road == 0,
        "sim_time": step.time,
        "closest_objects": [behind, ahead],
        "objects_location": [[x, y] for _, (x, y, _) in others],
        "objects_distance": [distance for distance, _ in projections],
        "objects_distance_from_center": [offset for _, offset in projections],
        "objects_left_of_center": [route.in_inner_lane(x, y) != route.clockwise for _, (x, y, _) in others],
        "objects_heading": [yaw if course.bots else 0.0 for _, (_, _, yaw) in others],
        "objects_speed": [settings.bot_car_speed if course.bots else 0.0] * len(others),
        "object_in_camera": bool(others)
        and _in_view(step.pose, kit, others[ahead][1], BODIES[course.kinds[others[ahead][0]]]),
    }


def _in_view(car: Pose, kit: Kit, pose: Pose, body: Body) -> bool:
    """Whether a body's origin, or a corner of its crash rectangle, is in the view of one of the cameras."""
    mount_ahead, mount_height = _OLD_MOUNT if kit.version < 3 else _MOUNT
    spread = _STEREO_LEFT if kit.camera == STEREO_CAMERAS else 0.0
    to_car, turn = complex(math.cos(car[2]), -math.sin(car[2])), complex(math.cos(pose[2]), math.sin(pose[2]))
    below = mount_height - body.origin_height
    for front, side in ((0, 0), *CORNERS):
        corner = complex(front * body.crash_half_length, side * body.crash_half_width) * turn
        point = (complex(pose[0] - car[0], pose[1] - car[1]) + corner) * to_car - mount_ahead
        depth = point.real * math.cos(_PITCH) + below * math.sin(_PITCH)
        up = point.real * math.sin(_PITCH) - below * math.cos(_PITCH)
        reach = depth * _HALF_WIDTH
        if _NEAR <= depth <= _FAR and abs(point.imag) - spread <= reach and abs(up) <= reach * 3 / 4:
            return True
    return False
