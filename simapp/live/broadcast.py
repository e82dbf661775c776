"""What passes between a race and its audience. The race never waits here."""

import json
import threading
import uuid
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from queue import Full, Queue, ShutDown
from typing import Any, NamedTuple

from simapp.errors import GenericNonFatalException
from simapp.messages import process_car_control_msg

_MOST_ORDERS = 100  # in one step


class Order(NamedTuple):
    """A car-control message. `acted` gets the step on which it acts, or None if the race ended first."""

    car: int
    topic: str
    payload: dict[str, Any]
    acted: Future[int | None]


class Radio:
    """Carries car-control messages to one race, so that none can reach the next."""

    def __init__(self, cars: int) -> None:
        self.race_id, self.cars = uuid.uuid4().hex[:12], cars
        self._orders: Queue[Order] = Queue(_MOST_ORDERS)

    def send(self, car: int, message: str | bytes) -> Future[int | None]:
        """A message that cannot be acted on raises GenericNonFatalException."""
        order = Order(car, *process_car_control_msg(message), Future())
        order.acted.set_running_or_notify_cancel()  # so that a sender who leaves cannot cancel it
        try:
            self._orders.put_nowait(order)
        except Full:
            raise GenericNonFatalException(
                f"A race takes at most {_MOST_ORDERS} control messages a step."
            ) from None
        except ShutDown:
            order.acted.set_result(None)
        return order.acted

    def take(self) -> list[Order]:
        return [self._orders.get_nowait() for _ in range(self._orders.qsize())]

    def close(self) -> None:
        self._orders.shutdown()
        for order in self.take():
            order.acted.set_result(None)


class Shot(NamedTuple):
    """One car's pictures: a JPEG from behind it, and what its own camera sees as a data URL."""

    chase: bytes = b""
    camera: str = ""


class Edition:
    """The state of the event at one moment. However many watch, it is encoded once for each car."""

    def __init__(self, state: Mapping[str, Any], shots: Mapping[int, Shot]) -> None:
        self.state, self.shots = state, shots
        self._messages: dict[int, bytes] = {}

    def message(self, car: int) -> bytes:
        """Return a line of JSON, followed by the JPEG."""
        car = car if car in self.shots else 0
        if car not in self._messages:
            shot = self.shots.get(car, Shot())
            line = json.dumps({**self.state, "car": car, "camera": shot.camera}, separators=(",", ":"))
            self._messages[car] = line.encode() + b"\n" + shot.chase
        return self._messages[car]


class Broadcast:
    """Only the latest edition is kept, so a slow viewer misses pictures and costs nothing."""

    def __init__(self) -> None:
        self.edition = Edition({"race": None, "cars": [], "boards": [], "next": [], "waiting": 0}, {})
        self.radio: Radio | None = None
        self.viewers: dict[object, int] = {}  # the car that each one follows
        self.on_update: Callable[[], object] = lambda: None
        self._lock = threading.Lock()

    def update(self, shots: Mapping[int, Shot] | None = None, **changes: Any) -> None:
        """Safe from any thread."""
        with self._lock:
            self.edition = Edition({**self.edition.state, **changes}, shots or self.edition.shots)
        self.on_update()
