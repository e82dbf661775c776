"""A handler whose racers' aliases say how it behaves, and a way to send them."""

import json
import os
import time
from functools import cache

from simapp.cloud.faults import NotFound
from simapp.cloud.queue import Queue
from simapp.cloud.storage import Storage
from simapp.messages import racer_at
from simapp.worker.handler import Outcome


def obey(job):
    alias = job.racers[0].alias
    with job.span("race"):
        if alias == "crash":
            os._exit(3)
        if alias == "bug":
            raise ZeroDivisionError("a bug")
        if alias == "missing":
            job.storage.read(job.racers[0].model / "model/model_metadata.json", limit=9)
        while alias in ("endless", "stuck"):
            time.sleep(0.01)
            if alias == "endless":
                job.check()
    return [Outcome({racer.metrics: racer.alias.encode()}, {"steps": 1}) for racer in job.racers]


def factory():
    return obey


def racer(bucket, alias, folder=None):
    return racer_at(alias, bucket / "models" / alias, bucket / (folder or alias))


def send(queue_url, *racers):
    return [queue(queue_url).send(json.dumps(one.to_message())) for one in racers]


def stored(location):
    try:
        return json.loads(_storage(os.environ["AWS_ENDPOINT_URL"]).read(location, limit=1 << 20))
    except NotFound:
        return None


def status(one):
    return stored(one.status / ".race_status")


def dead_letters(queue_url):
    dead = queue(queue(queue_url).redrive().url)
    return [message.body for message in iter(lambda: dead.receive(wait=0, visibility=60), None)]


# Clients are slow to make.
queue = cache(Queue)
_storage = cache(lambda endpoint: Storage())
