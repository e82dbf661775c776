"""Ray's own tables, as plain records, and its drain.

Ray offers these publicly only through its dashboard, or not at all, so every private call is in this file.
"""

import time
from dataclasses import dataclass
from typing import Any

import ray
from ray._private.state import state as _tables
from ray._raylet import GcsClient  # type: ignore[attr-defined]
from ray.core.generated.autoscaler_pb2 import DrainNodeReason  # type: ignore[attr-defined]

from simapp.errors import GenericNonFatalException, UserError

tables: Any = _tables
_SHOWN_RESOURCES = ("CPU", "GPU", "memory")
_HEAD = "node:__internal_head__"


@dataclass(frozen=True)
class Actor:
    """`state` is Ray's: PENDING_CREATION, ALIVE, RESTARTING or DEAD. `death` is its word on the last one."""

    state: str = "PENDING_CREATION"
    restarts: int = 0
    node: str | None = None
    pid: int | None = None
    death: str = ""


def own_actors() -> dict[str, Actor]:
    """Return this job's actors by id."""
    job = ray.JobID.from_hex(ray.get_runtime_context().get_job_id())
    actors = {}
    for key, row in tables.actor_table(None, job).items():
        alive = row["State"] == "ALIVE"
        node, pid = (row["Address"]["NodeID"], row["Pid"]) if alive else (None, None)
        actors[key] = Actor(row["State"], row["NumRestarts"], node, pid, _death(row["DeathCause"]))
    return actors


def actor_id(handle: Any) -> str:
    return str(handle._actor_id.hex())


def draining() -> dict[str, float | None]:
    """Return the draining nodes' ids, each with its deadline in epoch seconds if it has one."""
    return {node: deadline / 1000 or None for node, deadline in tables.get_draining_nodes().items()}


def nodes() -> list[dict[str, Any]]:
    leaving, free = draining(), tables.available_resources_per_node()
    return [
        {
            "id": (key := node["NodeID"]),
            "host": node["NodeManagerHostname"],
            "address": node["NodeManagerAddress"],
            "head": _HEAD in node["Resources"],
            "state": "dead" if not node["Alive"] else "draining" if key in leaving else "alive",
            "cause_of_death": None if node["Alive"] else node["DeathReasonMessage"],
            "total": _shown(node["Resources"] if node["Alive"] else {}),
            # Nothing new can be placed on a draining node.
            "free": _shown(free.get(key, {}) if node["Alive"] and key not in leaving else {}),
        }
        for node in sorted(tables.node_table(), key=lambda node: (not node["Alive"], node["NodeID"]))
    ]


def jobs() -> list[dict[str, Any]]:
    """Return the running jobs other than this one. Command lines can hold secrets, and are left out."""
    own = ray.get_runtime_context().get_job_id()
    return [
        {
            "id": job["JobID"],
            "address": job["DriverIPAddress"],
            "pid": job["DriverPid"],
            "started": job["StartTime"] / 1000,
        }
        for job in sorted(tables.job_table(), key=lambda job: job["JobID"])
        if not job["IsDead"] and job["JobID"] != own
    ]


def drain(name: str, seconds: float, *, spare_head: bool) -> str:
    """Start the drain that a preemption would, and return the node's id."""
    alive = [node for node in nodes() if node["state"] != "dead"]
    found = [node for node in alive if name in (node["host"], node["address"])]
    found = found or [node for node in alive if name and node["id"].startswith(name.lower())]
    if len(found) != 1:
        choices = ", ".join(f"{node['id'][:8]} ({node['host']})" for node in (found or alive)[:20])
        raise UserError(f"{name!r} names {len(found)} live nodes. Give the start of one id: {choices}.")
    if spare_head and found[0]["head"]:
        raise UserError(f"{name} is the head node, and the cluster would end with it. Drain another.")
    accepted, why = GcsClient(address=ray.get_runtime_context().gcs_address).drain_node(
        found[0]["id"],
        DrainNodeReason.DRAIN_NODE_REASON_PREEMPTION,
        "simapp fleet drain",
        round((time.time() + seconds) * 1000),
    )
    if not accepted:
        raise GenericNonFatalException(f"Ray refused to drain {name}: {why}")
    return str(found[0]["id"])


def _shown(resources: dict[str, float]) -> dict[str, float]:
    return {name: resources.get(name, 0.0) for name in _SHOWN_RESOURCES}


def _death(cause: Any) -> str:
    kind = cause.WhichOneof("context")
    details = getattr(cause, kind) if kind else None
    text = getattr(details, "error_message", "") or getattr(details, "formatted_exception_string", "")
    return " ".join(text.split())
