"""One numbered place in the fleet, and the actor that fills it through all its restarts."""

import logging
import time
from typing import Any, cast

import ray
from ray.exceptions import RayError

from simapp.errors import GenericNonFatalException
from simapp.fleet import cluster
from simapp.fleet.host import Host, Report
from simapp.fleet.work import Event, Vitals

# What a worker needs after its grace, to hand back what it holds.
HAND_BACK_SECONDS = 5
_log = logging.getLogger(__name__)
_Actor = ray.remote(num_cpus=1, max_restarts=-1)(Host)


class Member:
    def __init__(self, number: int) -> None:
        self.number, self.name = number, f"worker-{number}"
        self.restarts, self.failed_starts = 0, 0
        self.cause_of_death: str | None = None
        self.retiring = self.ended = False
        self.hire()

    def hire(self) -> None:
        """Ask Ray for an actor. It waits for as long as no CPU is free."""
        self._handle: Any = _Actor.remote()
        self.id, self.actor = cluster.actor_id(self._handle), cluster.Actor()
        self.retiring = self.ended = False
        self._begin_life()

    def _begin_life(self) -> None:
        self.vitals: Vitals | None = None
        self.fault: GenericNonFatalException | None = None
        self.deadline: float | None = None
        self.finished, self.last_life = False, time.monotonic()
        self._killed_for = ""
        self._call: Any = None

    @property
    def running(self) -> bool:
        return self.actor.state == "ALIVE" and not self._killed_for and not self.ended

    @property
    def state(self) -> str:
        if self.ended:
            return "ended"
        if not self.running:
            return "waiting" if self.actor.state == "PENDING_CREATION" else "restarting"
        if self.fault:
            return "failed"
        if self.deadline:
            return "stopping" if self.retiring else "draining"
        if not self.vitals:
            return "warming"
        return "busy" if self.vitals.racer is not None else "idle" if self.vitals.ready else "connecting"

    def describe(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "state": self.state,
            "node": self.actor.node if self.running else None,
            "pid": self.actor.pid if self.running else None,
            "restarts": self.restarts,
            "cause_of_death": self.cause_of_death,
            "racer": self.vitals.racer if self.vitals and self.running else None,
            "checkpoints": [],
            "resumed_from": None,
        }

    def follow(self, actor: cluster.Actor) -> None:
        """Take in Ray's view of the actor."""
        before, self.actor = self.actor, actor
        if actor.restarts == before.restarts and actor.state != "DEAD":
            if before.state != "ALIVE":
                self.last_life = time.monotonic()
            return
        self.restarts += max(1, actor.restarts - before.restarts)
        self.failed_starts += not (self.vitals or self._killed_for)
        self.cause_of_death = self._killed_for or _cause(before, actor)
        _log.warning("%s is being restarted: %s", self.name, self.cause_of_death)
        if self.retiring:
            self.dismiss()
        elif actor.state == "DEAD":
            self.hire()
        else:
            self._begin_life()

    def listen(self) -> list[Event]:
        """Take in the actor's report, if one has come."""
        if not self._call or not ray.wait([self._call], timeout=0)[0]:
            return []
        call, self._call = self._call, None
        try:
            report = cast(Report, ray.get(call))
        except RayError:  # Ray's table will say what became of it.
            return []
        self.vitals, self.finished = report.vitals, report.ended
        if report.fault and not self.fault:
            self.fault, self.last_life = report.fault, time.monotonic()
            _log.error("%s has failed: %s", self.name, report.fault)
        elif report.vitals and not report.ended:
            self.failed_starts, self.last_life = 0, time.monotonic() - report.vitals.silent_seconds
        return report.events

    def tend(self, start: ray.ObjectRef[bytes]) -> None:
        """Send the actor its orders, which also asks for its next report."""
        if self.running and not self._call:
            grace = self.deadline and max(0.0, self.deadline - HAND_BACK_SECONDS - time.monotonic())
            # In a list, Ray passes the reference, and does not fetch the object for each call.
            self._call = self._handle.tend.remote([start], self.number, grace)

    def stop_within(self, seconds: float) -> None:
        self.deadline = min(self.deadline or float("inf"), time.monotonic() + seconds)

    def restart(self, cause: str) -> None:
        """Kill the actor, for Ray to start again wherever there is room."""
        self._killed_for = cause
        ray.kill(self._handle, no_restart=False)

    def dismiss(self) -> None:
        ray.kill(self._handle)
        self.ended, self.actor, self._call = True, cluster.Actor("DEAD"), None


def _cause(before: cluster.Actor, after: cluster.Actor) -> str:
    for node in cluster.nodes():
        if node["id"] == before.node and node["state"] == "dead":
            return f"its node {node['id'][:8]} died: {node['cause_of_death']}"
    return after.death or "its process died"
