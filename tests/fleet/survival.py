"""Real work on three nodes, while actors are killed, one node is drained and another is killed."""

import json
import os
import re
import signal
import subprocess
import uuid
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import accumulate

from simapp import Worker
from simapp.cloud.local import create_queues
from simapp.cloud.queue import Backlog
from simapp.cloud.storage import Storage
from simapp.jobs.race import SIMTRACE, RaceHandler
from simapp.messages import racer_at
from simapp.models.policy import load_policy, sample_names
from simapp.models.writers import copy_model
from simapp.training.states import KEPT, saved_states
from simapp.training.traces import Outputs
from tests.fleet.lab import running, snapshots
from tests.servers import eventually
from tests.support import settings, simapp
from tests.worker.handlers import queue, send, status, stored

WORKERS, PATIENCE = 3, 300


@dataclass
class Outcome:
    problems: list[str]
    counts: dict[str, int]


def afflict(nodes, workers, before_each=lambda: None):
    """Kill an actor, drain a node and kill a node, each with a worker on it.

    `workers()` gives the latest status. Ray fills the head to just over half, so the third worker is on
    one of the other nodes for as long as there is one.
    """

    def settled_in():
        return sum(one["state"] in ("idle", "busy") for one in workers()) == WORKERS

    def target():
        eventually(settled_in, PATIENCE)
        before_each()
        away = eventually(lambda: [one for one in workers() if one["node"] not in (None, nodes.head)])
        return max(away, key=lambda one: one["state"] == "busy")

    def restarted(worker):
        (now,) = (one for one in workers() if one["name"] == worker["name"])
        return now["restarts"] > worker["restarts"]

    def kill_actor(worker):
        with suppress(ProcessLookupError):  # --chaos may have been first.
            os.kill(worker["pid"], signal.SIGKILL)

    def drain_node(worker):
        done = simapp("fleet", "drain", worker["node"][:8], "--deadline", 20, "--address", nodes.address)
        assert done.returncode == 0, done.stderr

    for strike in (kill_actor, drain_node, lambda worker: nodes.kill(worker["node"])):
        strike(worker := target())
        eventually(partial(restarted, worker), PATIENCE)
    eventually(settled_in, PATIENCE)


def race_through_failures(nodes, root, folder, *, racers, laps, chaos=(), log=subprocess.DEVNULL):
    """Race under the empty prefix `root`, and list all that went wrong."""
    rules = {"NUMBER_OF_TRIALS": laps, "VIDEO": False, "VISIBILITY_TIMEOUT": 6}
    models = [root / "models" / name for name in sample_names()[:2]]
    for model in models:
        copy_model(model.name, model, storage=Storage())
    calm = _calm_results(root, models, settings(**rules))
    entered = [racer_at(f"racer {n}", models[n % 2], root / f"out/{n}") for n in range(racers)]
    queue_url, ids = create_queues(uuid.uuid4().hex)[0], []
    history, trace = folder / "history.jsonl", folder / "trace.json"

    def enter_a_third():
        ids.extend(send(queue_url, *entered[len(ids) :][: -(-racers // 3)]))
        eventually(lambda: any(one["racer"] for one in workers()) or status(entered[len(ids) - 1]), PATIENCE)

    def workers():
        return (snapshots(history, last=1) or [{"workers": []}])[0]["workers"]

    options = ["--queue", queue_url, "--address", nodes.address, "--workers", WORKERS, *chaos]
    options += [
        "--history",
        history,
        "--trace",
        trace,
        *(f"--set={key}={value}" for key, value in rules.items()),
    ]
    with running("fleet", "run", *options, stdout=log, stderr=log) as fleet:
        afflict(nodes, workers, enter_a_third)
        eventually(lambda: queue(queue_url).backlog() == Backlog(0, 0), PATIENCE + 10 * racers)

    problems = [] if fleet.returncode == 0 else [f"the fleet exited with {fleet.returncode}"]
    for racer, message_id in zip(entered, ids, strict=True):
        result = stored(racer.status / "result.json") or {}
        if (status(racer), result.get("message_id")) != ({"statusCode": 200}, message_id):
            problems.append(f"{racer.alias} has the status {status(racer)}")
        elif result.get("supersedes") or _essence(racer) != calm[racer.model]:
            problems.append(f"{racer.alias} differs from the calm run")
    seen = [snapshot["workers"] for snapshot in snapshots(history)]
    most = max(sum(one["racer"] is not None for one in each) for each in seen)
    if max(most, *map(len, seen), _most_overlapping(trace)) > WORKERS:
        problems.append("the worker limit was passed")
    if any(one["state"] != "ended" for one in seen[-1]):
        problems.append("a worker has not ended")
    counts = {"racers": racers, **_deaths(seen)}
    return Outcome(problems, counts | {"snapshots": len(seen), f"most at once, of {WORKERS}": most})


def train_through_failures(nodes, run, folder, *, log=subprocess.DEVNULL):
    """Train in the empty prefix `run` until every worker has gone on after the last failure."""
    (small := folder / "small.json").write_text('{"num_episodes_between_training": 6, "num_epochs": 1}')
    options = ["--out", run, "--workers", WORKERS, "--hyperparameters", small, "--minutes", 60]
    watched, address = folder / "status.jsonl", ("--address", nodes.address)

    def workers():
        return (snapshots(watched, last=1) or [{"workers": []}])[0]["workers"]

    def newest():
        return [max((saved["id"] for saved in one["checkpoints"]), default=0) for one in workers()]

    def all_go_on(iterations=1):
        before = newest()
        eventually(
            lambda: all(new >= old + iterations for old, new in zip(before, newest(), strict=True)), 600
        )

    with (
        watched.open("w") as lines,
        running("fleet", "status", "--json", "--watch", *address, stdout=lines),
        running("train", *options, *address, stdout=log, stderr=log) as trainer,
    ):
        afflict(nodes, workers, all_go_on)
        all_go_on(2)
        last = workers()

    problems = [] if trainer.returncode == 0 else [f"the trainer exited with {trainer.returncode}"]
    episodes = 0
    for index, states in saved_states(run, Storage()).items():
        metrics = stored(Outputs.under(run).of_worker(index, numbered=True).metrics)["metrics"]
        numbers = [entry["episode"] for entry in metrics if entry["phase"] == "training"]
        episodes += len(numbers)
        if numbers != list(range(1, len(numbers) + 1)) or len(numbers) < states[-1].episode:
            problems.append(f"worker {index} has the episodes {numbers}")
        if states[-1].resumed != (last[index]["restarts"] > 0) or len(states) > KEPT + 1:
            problems.append(f"worker {index} restarted {last[index]['restarts']} times and has {states}")
        if last[index]["resumed_from"] != states[-1].resumed_from:
            problems.append(f"the status of worker {index} is {last[index]}")
    most = max(
        fleet.get("history", {}).get("most_workers", 0)
        for one in snapshots(watched)
        for fleet in one["fleets"]
    )
    if most != WORKERS:
        problems.append(f"{most} workers ran at once")
    checkpoint = load_policy(run, "last").source.checkpoint
    counts = {"episodes": episodes, "checkpoints": int(checkpoint.partition("_")[0])}
    return Outcome(problems, counts | _deaths(one["workers"] for one in snapshots(watched)))


def _deaths(seen):
    """Count restarts by their cause, leaving out which node it was and Ray's own words."""
    causes = {(one["name"], one["restarts"]): one["cause_of_death"] for each in seen for one in each}
    return Counter(re.sub(r" [0-9a-f]{8}|:.*", "", cause, flags=re.S) for cause in causes.values() if cause)


def _most_overlapping(trace):
    """A second witness, which does not rest on the fleet's own count of its workers."""
    races = [event for event in json.loads(trace.read_bytes()) if event["name"] == "race"]
    edges = sorted([(race["ts"], 1) for race in races] + [(race["ts"] + race["dur"], -1) for race in races])
    return max(accumulate(change for _, change in edges))


def _calm_results(root, models, rules):
    queue_url = create_queues(uuid.uuid4().hex)[0]
    racers = [racer_at("calm", model, root / "calm" / model.name) for model in models]
    send(queue_url, *racers)
    Worker(queue_url, RaceHandler(rules), settings=rules, until_empty=True).run()
    return {racer.model: _essence(racer) for racer in racers}


def _essence(racer):
    """All of a race's results but its names and the simtrace's last column, the wall clock."""
    result = stored(racer.status / "result.json")
    rows = Storage().read(racer.simtrace / SIMTRACE, limit=1 << 28).splitlines()
    fields = [result[key] for key in ("laps", "steps", "model", "settings", "seed")]
    return fields, stored(racer.metrics), [row.rpartition(b",")[0] for row in rows]
