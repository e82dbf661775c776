"""Entering racers: upload their models, send their messages, and wait for their results."""

import json
import time
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from simapp.cloud.queue import Queue
from simapp.cloud.storage import Storage
from simapp.errors import GenericNonFatalException, UserError
from simapp.jobs.names import default_alias, distinct, folder_name, racing_colour
from simapp.locations import Location
from simapp.messages import parse_racers, racer_at
from simapp.models.folders import resolve_model
from simapp.models.writers import copy_model
from simapp.settings import Settings
from simapp.worker.publish import Document, look_at

_POLL_SECONDS = 0.5


class Entry(NamedTuple):
    alias: str
    prefix: Location  # of its status and all its outputs
    message_id: str


def submit(
    models: Sequence[str], results: Location, settings: Settings, aliases: Sequence[str] = ()
) -> list[Entry]:
    """Send one message for each model. Nothing is sent until every local model is checked and uploaded."""
    if not settings.sqs_queue_url:
        raise UserError("No queue is named. Give --queue URL; `simapp local` starts one on this machine.")
    if results.bucket is None:
        raise UserError(f"Workers cannot reach {results}. Give the results an s3://bucket/prefix.")
    if aliases and len(aliases) != len(models):
        raise UserError(f"Give one --alias for each of the {len(models)} models, or none.")
    storage, queue = Storage(settings), Queue(settings.sqs_queue_url, settings)
    queue.backlog()  # so that a wrong queue is found before the uploads

    locations = [resolve_model(model) for model in models]
    aliases = aliases or distinct([default_alias(location) for location in locations])
    entries = []
    for number, (alias, model) in enumerate(zip(aliases, locations, strict=True)):
        prefix = results / f"{folder_name(alias)}-{uuid.uuid4().hex[:8]}"
        racer = replace(
            racer_at(alias, model if model.bucket else prefix, prefix), colour=racing_colour(number)
        )
        body = json.dumps(racer.to_message())
        parse_racers(body)
        if not model.bucket:
            copy_model(model, prefix, settings.eval_checkpoint, settings=settings, storage=storage)
        entries.append((alias, prefix, body))
    return [Entry(alias, prefix, queue.send(body)) for alias, prefix, body in entries]


def await_results(entries: Sequence[Entry], storage: Storage, seconds: float) -> Iterator[Document]:
    """Yield each entry's result.json, in the entries' order."""
    deadline = time.monotonic() + seconds
    for entry in entries:
        while not (stored := look_at(storage, entry.prefix)).status:
            if time.monotonic() > deadline:
                raise GenericNonFatalException(
                    f"{entry.prefix} has no status after {seconds:g} s. The racer stays entered; "
                    "check that a worker is reading the queue."
                )
            time.sleep(_POLL_SECONDS)
        yield stored.result
