"""CPU time to check one message, beside `jsonschema.validate` on every call."""

import json
import timeit
from collections.abc import Callable, Iterator
from time import process_time

import jsonschema

from benchmarks.report import Figure, show
from simapp import process_car_control_msg
from simapp.live.client import control_message
from simapp.locations import Location
from simapp.messages import parse_racers, racer_at
from simapp.resources import schema


def measure() -> Iterator[Figure]:
    root = Location("league", "")
    racers = [racer_at(name, root / name / "model", root / name / "out").to_message() for name in "ab"]
    yield _compare("A racer message", parse_racers, json.dumps(racers[0]), "racer")
    yield _compare("A head-to-head message", parse_racers, json.dumps(racers), "racer")
    pause = json.dumps(control_message({"statusMode": "PAUSE"}))
    yield _compare("A car-control message", process_car_control_msg, pause, "car_control")


def _compare(case: str, read: Callable[[str], object], body: str, name: str) -> Figure:
    ours, plain = (
        min(timeit.repeat(call, timer=process_time, repeat=5, number=50)) * 1000 / 50
        for call in (lambda: read(body), lambda: jsonschema.validate(json.loads(body), schema(name)))
    )
    return Figure(case, ours, "CPU ms", plain, "jsonschema.validate")


if __name__ == "__main__":
    show(measure())
