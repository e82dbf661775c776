"""The chaos run: real racers and the real `simapp worker`, on a network and a machine that keep failing."""

import hashlib
import json
import os
import random
import subprocess
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass, replace

import psutil

from simapp import Worker
from simapp.cloud.local import create_queues
from simapp.cloud.queue import Backlog
from simapp.cloud.storage import Storage
from simapp.jobs.race import SIMTRACE, RaceHandler
from simapp.messages import racer_at
from simapp.models.policy import sample_names
from simapp.models.writers import copy_model
from tests.flaky_proxy import Faults, FlakyProxy
from tests.support import SIMAPP, settings
from tests.worker.handlers import dead_letters, queue, send, status, stored

RULES = {"WORLD_NAME": "meadow", "NUMBER_OF_TRIALS": 1, "VIDEO": False}
BAD_KINDS = {"missing": "400", "malformed": "500", "corrupt": "400", "metadata": "400", "inside": "400"}
_LIMIT = 1 << 28


@dataclass
class Report:
    problems: list[str]
    kills: int
    requests: int
    faults: int


def run_chaos(url, root, *, racers, bad, outage_seconds, kill_every, seed):
    """Race on the moto server at `url`, under the empty prefix `root`, and list all that went wrong."""
    storage, chance = Storage(), random.Random(seed)
    models = upload_models(storage, root)
    calm = _calm_results(storage, root, models)
    queue_url = create_queues(uuid.uuid4().hex)[0]
    kinds = [list(BAD_KINDS)[number % len(BAD_KINDS)] for number in range(bad)] + ["good"] * (racers - bad)
    chance.shuffle(kinds)
    entries, malformed = [], set()
    for number, kind in enumerate(kinds):
        model = (
            root / "models" / kind if kind in ("missing", "corrupt", "metadata") else chance.choice(models)
        )
        racer = racer_at(f"{kind} {number}", model, root / f"out/{number}")
        if kind == "inside":
            racer = replace(racer, metrics=model / "model/model_metadata.json")
        body = json.dumps(racer.to_message() | ({"outputMp4": None} if kind == "malformed" else {}))
        malformed |= {body} if kind == "malformed" else set()
        entries.append((kind, racer, queue(queue_url).send(body)))
    models_before = _digests(storage, root / "models")

    with FlakyProxy(url, Faults(errors=0.05, resets=0.05, lost=0.05, cuts=0.05), seed) as proxy:
        kills, exit_status = _torment(proxy, queue_url, racers, chance, outage_seconds, kill_every)
        counts = proxy.stats()

    problems = [] if exit_status == 0 else [f"the worker exited with {exit_status}"]
    for kind, racer, message_id in entries:
        found, result = status(racer) or {}, stored(racer.status / "result.json") or {}
        if (found.get("statusCode"), result.get("message_id")) != (BAD_KINDS.get(kind, 200), message_id):
            problems.append(f"{racer.alias} has the status {found}")
        elif kind == "good" and _essence(storage, racer) != calm[racer.model]:
            problems.append(f"{racer.alias} differs from the calm run")
        elif kind == "good":
            listed = {output["location"]: output["sha256"] for output in result["outputs"]}
            if not listed.items() <= _digests(storage, racer.status).items():
                problems.append(f"{racer.alias} has outputs of another race")
    if _digests(storage, root / "models") != models_before:
        problems.append("a model folder has changed")
    if queue(queue_url).backlog() != Backlog(0, 0):
        problems.append("the queue is not empty")
    if set(dead_letters(queue_url)) != malformed:
        problems.append("the dead-letter queue does not hold just the malformed messages")
    faults = sum(counts[name] for name in ("errors", "resets", "lost", "cuts", "outage"))
    return Report(problems, kills, counts["requests"], faults)


def upload_models(storage, root):
    """Store two samples and two broken models, and return the samples' locations."""
    names = sample_names()[:2]
    for name, folder in [*zip(names, names, strict=True), (names[0], "corrupt"), (names[0], "metadata")]:
        copy_model(name, root / "models" / folder, storage=storage)
    weights = max(storage.list(root / "models/corrupt"), key=lambda entry: entry.size)
    for entry in storage.list(root / "models/corrupt"):
        if entry.size > weights.size / 10:
            storage.write(entry.location, b"\x55" * entry.size)
    storage.write(root / "models/metadata/model/model_metadata.json", b'{"action_space": ')
    return [root / "models" / name for name in names]


def _torment(proxy, queue_url, racers, chance, outage_seconds, kill_every):
    """Run the worker to the end. Kills follow its progress, so that a slow machine gets as many."""
    rules = RULES | {"VISIBILITY_TIMEOUT": 4}
    command = [*SIMAPP, "worker", "--queue", queue_url, "--processes", "2", "--until-empty"]
    command += [f"--set={key}={value}" for key, value in rules.items()]
    kills, kill_after, kill_at = 0, 1, None
    outage_ends, deadline = None, time.monotonic() + 150 + 5 * racers
    with subprocess.Popen(command, env=os.environ | {"AWS_ENDPOINT_URL": proxy.url}) as worker:
        try:
            while worker.poll() is None and (now := time.monotonic()) < deadline:
                settled = proxy.stats()["DeleteMessage"]
                if outage_ends is None and settled >= racers / 3:
                    outage_ends = now + outage_seconds
                proxy.faults.outage = outage_ends is not None and now < outage_ends
                if kill_at is None and kill_after <= settled < racers:
                    kill_at = now + chance.random() / 2
                if kill_at and now >= kill_at:
                    kill_after, kill_at = settled + chance.uniform(0.5, 1.5) * kill_every, None
                    with suppress(psutil.Error, IndexError):
                        children = psutil.Process(worker.pid).children()
                        chance.choice([one for one in children if "spawn_main" in str(one.cmdline())]).kill()
                        kills += 1
                time.sleep(0.05)
        finally:
            timed_out = worker.poll() is None
            worker.terminate()
    return kills, "a timeout" if timed_out else worker.returncode


def _calm_results(storage, root, models):
    queue_url, rules = create_queues(uuid.uuid4().hex)[0], settings(**RULES)
    racers = [racer_at("calm", model, root / "calm" / model.name) for model in models]
    send(queue_url, *racers)
    Worker(queue_url, RaceHandler(rules), settings=rules, until_empty=True).run()
    assert all(status(racer) == {"statusCode": 200} for racer in racers)
    return {racer.model: _essence(storage, racer) for racer in racers}


def _essence(storage, racer):
    """All of a race's results but its names and the wall clock."""
    result = stored(racer.status / "result.json")
    trace = storage.read(racer.simtrace / SIMTRACE, limit=_LIMIT).splitlines()
    fields = {key: result[key] for key in ("laps", "steps", "model", "settings", "seed")}
    return fields, stored(racer.metrics), [row.rpartition(b",")[0] for row in trace]


def _digests(storage, folder):
    locations = [entry.location for entry in storage.list(folder)]
    return {str(one): hashlib.sha256(storage.read(one, limit=_LIMIT)).hexdigest() for one in locations}
