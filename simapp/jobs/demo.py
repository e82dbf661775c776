"""The whole job in miniature: a queue of good and bad racers on a local S3 and SQS, and the real worker."""

import json
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from simapp.cloud.local import local_cloud
from simapp.cloud.queue import Queue
from simapp.cloud.storage import Storage
from simapp.errors import GenericNonFatalException, UserError
from simapp.jobs.leaderboard import make_leaderboard
from simapp.jobs.race import RaceHandler
from simapp.jobs.submit import submit
from simapp.locations import Location
from simapp.messages import racer_at
from simapp.models.folders import SAMPLES, sample_names
from simapp.results.leaderboard import Leaderboard
from simapp.settings import Settings, load_settings
from simapp.worker.loop import Settled, Worker
from simapp.worker.signals import stop_on_signals

if TYPE_CHECKING:
    from simapp.jobs.live import Venue

PAGE = "leaderboard.html"
_CLOUD_KEYS = ("AWS_", "S3_", "SQS_", "DEAD_LETTER_", "ALLOWED_", "EVENT_")


def run_demo(
    settings: Settings, out: Path, report: Callable[[str], None], venue: Venue | None = None
) -> Leaderboard:
    """Race the samples, copy their outputs under `out`, and rank them there. `report` hears each stage."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UserError(f"{out} is in use. Give --out a new or empty folder.")
    # Whatever the user's settings say of their own cloud must not be used here.
    own = {key: value for key, value in settings.to_mapping().items() if not key.startswith(_CLOUD_KEYS)}
    settings = load_settings(own)
    with ExitStack() as stack:
        if venue:
            from simapp.jobs.live import LiveHandler

            handler: RaceHandler = (live := LiveHandler(settings))
            live.line_up = list(sample_names())
        else:
            handler = RaceHandler(settings)
        warming = stack.enter_context(ThreadPoolExecutor(1)).submit(handler.warm_up)
        report("Starting S3 and SQS on this machine")
        cloud = stack.enter_context(local_cloud())
        stack.enter_context(cloud.applied())
        settings = replace(settings, sqs_queue_url=cloud.queue_url)
        storage, league = Storage(settings), Location(cloud.bucket, "league")
        report("Uploading the sample racers")
        entries = submit([str(SAMPLES / f"{name}.tar.xz") for name in sample_names()], league, settings)
        racers = len(entries) + _enter_bad_racers(Queue(cloud.queue_url, settings), league)
        report("Loading the simulator, which the first run also compiles")
        warming.result()
        if venue:
            stack.enter_context(live.on_air(venue))
        handlers = [handler] if venue else [handler, RaceHandler(settings)]
        _work(cloud.queue_url, handlers, settings, racers, report)
        for entry in storage.list(league):
            if "/model/" not in entry.name:
                storage.download(entry.location, out / entry.name)
    return make_leaderboard(Location.parse(out), settings, html=Location.parse(out / PAGE))


def _work(
    url: str, handlers: Sequence[RaceHandler], settings: Settings, racers: int, report: Callable[[str], None]
) -> None:
    """Run a worker for each handler. Threads will do, as drawing, inference and encoding run side by side."""
    done: list[object] = []

    def stop() -> None:
        for worker in workers:
            worker.stop()

    def settled(message: Settled) -> None:
        done.extend(message.results)
        report(f"Racing: {len(done)} of {racers} done")
        if len(done) == racers:
            stop()

    report(f"Racing: 0 of {racers} done")
    workers = [Worker(url, one, settings=settings, until_empty=True, on_settled=settled) for one in handlers]
    with stop_on_signals(stop), ThreadPoolExecutor(len(workers)) as pool:
        list(pool.map(Worker.serve, workers))
    if len(done) < racers:
        raise GenericNonFatalException(f"The demo was stopped after {len(done)} of {racers} racers.")


def _enter_bad_racers(queue: Queue, league: Location) -> int:
    missing = racer_at("missing-model", league / "never-uploaded", league / "missing-model").to_message()
    malformed = racer_at("malformed-message", league / "unused", league / "malformed-message").to_message()
    del malformed["inputModel"]
    return len([queue.send(json.dumps(message)) for message in (missing, malformed)])
