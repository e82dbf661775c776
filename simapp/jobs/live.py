"""Races that people watch as they happen: the handler, its server, and the worker that uses them."""

import json
import math
import socket
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from aiohttp import web

from simapp.cloud.queue import Queue
from simapp.errors import GenericNonFatalException
from simapp.jobs.race import RaceHandler
from simapp.live.broadcast import Broadcast
from simapp.live.director import Director
from simapp.live.routes import LiveRoutes
from simapp.locations import Location
from simapp.logs import configure_logs
from simapp.racing.race import Driver, Race
from simapp.racing.record import Record
from simapp.results.leaderboard import Document, rank, seconds
from simapp.results.metrics import BEST_SECTORS_FILE, best_sector_times
from simapp.settings import Settings
from simapp.worker.handler import Job, Outcome
from simapp.worker.loop import Worker
from simapp.worker.monitor import Monitor
from simapp.worker.server import health_app, serving

COUNTDOWN_SECONDS = 3
_AUDIENCE_SECONDS = 15  # for which the first race waits for someone to open the page
_FINISH_SECONDS, _BACKLOG_SECONDS, _STANDINGS_SHOWN = 2, 2, 20


class Venue(NamedTuple):
    """Where to listen. `announce` is given the link for watching and the one for steering."""

    host: str
    port: int
    announce: Callable[[str, str], None]


class LiveHandler(RaceHandler):
    """`line_up` holds the aliases still to come, where the caller knows them."""

    def __init__(self, settings: Settings, trials: int = 0) -> None:
        super().__init__(settings, trials)
        self.broadcast = Broadcast()
        self.line_up: list[str] = []
        self._results: list[Document] = []
        self._opened_at = self._finished_at = -math.inf

    @contextmanager
    def on_air(self, venue: Venue, app: web.Application | None = None) -> Iterator[None]:
        """Serve the page during the block, beside the routes that `app` already has."""
        app = web.Application() if app is None else app
        token = LiveRoutes(app, self.broadcast, venue.host).token
        with serving(app, venue.host, venue.port) as url:
            self.warm_up()
            if venue.host in ("0.0.0.0", "::"):
                url = f"http://{socket.gethostname()}:{url.rpartition(':')[2]}"
            venue.announce(f"{url}/", f"{url}/#token={token}")
            self._opened_at = time.monotonic()
            yield
            self._let_the_finish_be_seen(lambda: None)

    def __call__(self, job: Job) -> list[Outcome]:
        outcomes = super().__call__(job)
        for racer, outcome in zip(job.racers, outcomes, strict=True):
            if not outcome.error:
                self._results.append({**outcome.result, "racer": racer.alias})
        boards = [
            {
                "caption": board.caption,
                "standings": [
                    (one.rank, one.result["racer"], seconds(one.score_ms) or "unfinished")
                    for one in board.standings[:_STANDINGS_SHOWN]
                ],
            }
            for board in rank(self._results).boards
        ]
        self.broadcast.update(boards=boards)
        return outcomes

    def drive(self, job: Job, drivers: Sequence[Driver]) -> Record:
        race = Race(self.track, self.settings, drivers, countdown=COUNTDOWN_SECONDS)
        director = Director(race, self.broadcast, self._event_best(job, race.simulation.generations))
        self._let_the_finish_be_seen(job.check)
        _wait(self._opened_at + _AUDIENCE_SECONDS, job.check, unless=lambda: bool(self.broadcast.viewers))
        self.line_up = [alias for alias in self.line_up if alias not in (one.alias for one in drivers)]
        self.broadcast.update(next=self.line_up)
        record = director.run(job.check)
        self._finished_at = time.monotonic()
        return record

    def _let_the_finish_be_seen(self, check: Callable[[], None]) -> None:
        _wait(self._finished_at + _FINISH_SECONDS, check, unless=lambda: not self.broadcast.viewers)

    def _event_best(self, job: Job, generations: Sequence[str]) -> list[float]:
        """Return the best time for each sector: of this process's races, and of the event's file."""
        best = best_sector_times([], self.settings.num_sectors)
        if event := self.settings.event_location:
            with suppress(GenericNonFatalException, ValueError, TypeError, KeyError):
                stored = json.loads(
                    job.storage.read(Location.parse(event) / BEST_SECTORS_FILE, limit=1 << 16)
                )
                best = {name: float(stored[name]) for name in best}
        for result in self._results:
            for lap in (
                result["laps"] if not result["steered"] and result["generation"] in generations else ()
            ):
                best |= {name: min(best[name], ms) for name, ms in zip(best, lap["sectors_ms"], strict=False)}
        return list(best.values())


def run_live_worker(
    queue_url: str, settings: Settings, venue: Venue, *, until_empty: bool = False, trace: Path | None = None
) -> None:
    """Do what `simapp worker --live` does: one racer at a time, in this process."""
    configure_logs()
    handler, stopped = LiveHandler(settings), threading.Event()

    def count_the_queue() -> None:
        """SQS shows no message without delivering it, so the page can tell only how many wait."""
        queue = Queue(queue_url, settings)
        while not stopped.is_set():
            with suppress(GenericNonFatalException):
                handler.broadcast.update(waiting=queue.backlog().waiting)
            stopped.wait(_BACKLOG_SECONDS)

    with ExitStack() as stack:
        monitor = stack.enter_context(closing(Monitor(trace)))
        worker = Worker(
            queue_url,
            handler,
            settings=settings,
            until_empty=until_empty,
            on_settled=monitor.record,
            on_span=monitor.record,
        )
        stack.enter_context(handler.on_air(venue, health_app(monitor.metrics, lambda: worker.ready)))
        stack.callback(stopped.set)
        threading.Thread(target=count_the_queue, daemon=True).start()
        worker.run()


def _wait(until: float, check: Callable[[], None], unless: Callable[[], bool]) -> None:
    while time.monotonic() < until and not unless():
        check()
        time.sleep(0.05)
