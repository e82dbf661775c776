"""Racing a racer: sync its model, drive, and turn the record into files. Every kind of job comes here."""

import json
import logging
import os
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

from simapp.cloud.storage import Storage
from simapp.cores import usable_cores
from simapp.errors import NON_FATAL_LINE, SYSTEM_ERROR_CODE, UserError
from simapp.jobs.names import default_alias, distinct, folder_name, racing_colour
from simapp.jobs.room import check_room
from simapp.jobs.sectors import update_event_sectors
from simapp.jobs.video import Studio, Videos
from simapp.locations import Location
from simapp.messages import racer_at
from simapp.models.policy import load_policy, resolve_model, sample_names
from simapp.racing.race import Driver, Race
from simapp.racing.record import Record
from simapp.results.laps import Lap, laps_of
from simapp.results.metrics import BEST_SECTORS_FILE, best_sector_times, evaluation_metrics
from simapp.results.simtrace import simtrace_csv
from simapp.results.stored import RECORD
from simapp.results.summary import race_summary, trials_summary
from simapp.settings import Settings, environment_layer, load_settings
from simapp.sim.simulation import Disturbance
from simapp.sim.tracks import Track, find_track
from simapp.worker.handler import Job, Outcome
from simapp.worker.publish import Parcel, describe, publish

type Model = str | os.PathLike[str] | Location
SIMTRACE = "evaluation-simtrace/0-iteration.csv"
MAX_CARS, MAX_TRIALS = 20, 10_000
_MOST_THREADS = 4  # Kernels run side by side, but the rules take turns, so more would only wait.
# Steps in real logs vary by 3 to 16 ms.
TRIAL_DISTURBANCE = Disturbance(start_metres=0.02, start_radians=0.03, step_seconds=0.008)
_log = logging.getLogger(__name__)


class RaceHandler:
    """The worker's handler. With `trials`, each race is also repeated that often under small disturbances.

    `track` stands in for the one that settings name.
    """

    def __init__(self, settings: Settings, trials: int = 0, *, track: Track | None = None) -> None:
        self.settings, self.trials, self.track = settings, trials, track or find_track(settings)
        self._studio = Studio(settings)

    def warm_up(self) -> None:
        """Compile and load all that a race needs, so that the first racer does not wait for it."""
        driver = Driver(load_policy(sample_names()[0], settings=self.settings))
        record = Race(self.track, replace(self.settings, race_duration=0.2), [driver]).run()
        if self._studio.enabled:
            with suppress(Exception):  # Each racer reports its own failed video.
                self._studio.film(record, self.track, [0])

    def __call__(self, job: Job) -> list[Outcome]:
        event: dict[str, Any] = {
            "track": self.track.name,
            "track_digest": self.track.digest,
            "seed": self.settings.seed,
        }
        event["settings"] = self.settings.of_race()
        try:
            drivers = self._sync(job)
            with job.span("race") as fields:
                record = self.drive(job, drivers)
                fields["steps"] = len(record.rows)
        except UserError as error:
            return [Outcome(result=event, error=error) for _ in job.racers]

        videos, trouble = self._film(job, record)
        outcomes = []
        for car, (driver, repeats) in enumerate(zip(drivers, self._repeat(job, drivers), strict=True)):
            source = driver.policy.source
            model = {"location": source.location, "checkpoint": source.checkpoint, "digest": source.digest}
            files, summary = self._outputs(job, record, car, videos.get(car, {}))
            outcomes.append(Outcome(files, event | {"model": model} | summary | repeats | trouble))
        return outcomes

    def drive(self, job: Job, drivers: Sequence[Driver]) -> Record:
        return Race(self.track, self.settings, drivers).run(lambda _: job.check())

    def _sync(self, job: Job) -> list[Driver]:
        settings = self.settings
        with job.span("sync") as fields:
            drivers = []
            for racer in job.racers:
                policy = load_policy(
                    racer.model, settings.eval_checkpoint, settings=settings, storage=job.storage
                )
                drivers.append(Driver(policy, racer.alias, racer.colour))
            fields["bytes"] = sum(driver.policy.source.bytes_transferred for driver in drivers)
        return drivers

    def _film(self, job: Job, record: Record) -> tuple[dict[int, Videos], dict[str, str]]:
        """Return the videos of the cars that have a place for them, or else the result's `video_error`."""
        cars = [car for car, racer in enumerate(job.racers) if racer.video]
        if not (cars and self._studio.enabled):
            return {}, {}
        try:
            with job.span("video", frames=len(record.rows)):
                return self._studio.film(record, self.track, cars, job.check), {}
        except Exception as error:  # noqa: BLE001 (no fault of a video may cost a racer its result)
            message = (
                f"The race could not be filmed; `simapp video` can try again. {type(error).__name__}: {error}"
            )
            _log.error(NON_FATAL_LINE, SYSTEM_ERROR_CODE, message)
            return {}, {"video_error": message}

    def _outputs(
        self, job: Job, record: Record, car: int, videos: Videos
    ) -> tuple[dict[Location, bytes | Path], dict[str, Any]]:
        settings, racer, rows = self.settings, job.racers[car], record.rows[:, car]
        laps = laps_of(rows, settings.num_sectors)
        files = {racer.video / key: video for key, video in videos.items() if racer.video}
        files[racer.metrics] = evaluation_metrics(laps, settings.is_continuous)
        if racer.simtrace:
            files[racer.simtrace / SIMTRACE] = simtrace_csv(rows, record.track_length)
        if racer.status:
            files[racer.status / RECORD] = record.to_bytes()
            best = best_sector_times(laps, settings.num_sectors)
            files[racer.status / BEST_SECTORS_FILE] = json.dumps(best).encode()
        if settings.event_location and not record.controls:
            update_event_sectors(
                job.storage, Location.parse(settings.event_location), laps, settings.num_sectors
            )
        return files, race_summary(record, car, laps)

    def _repeat(self, job: Job, drivers: Sequence[Driver]) -> list[dict[str, Any]]:
        """Return each car's `trials` field."""
        if not self.trials:
            return [{} for _ in drivers]

        def trial(number: int) -> list[list[Lap]]:
            settings = replace(self.settings, seed=self.settings.seed + number)
            own = [driver._replace(policy=copy(driver.policy)) for driver in drivers]
            race = Race(self.track, settings, own, disturbance=TRIAL_DISTURBANCE)
            return [laps_of(rows) for rows in race.run(lambda _: job.check()).rows.T]

        with ThreadPoolExecutor(min(usable_cores(), _MOST_THREADS)) as pool:
            repeats = list(pool.map(trial, range(1, self.trials + 1)))
        of_cars = zip(*repeats, strict=True)
        laps_each = self.settings.number_of_trials
        return [{"trials": trials_summary(laps, laps_each)} for laps in of_cars]


def race(
    models: Model | Sequence[Model],
    track: str | os.PathLike[str] | None = None,
    *,
    out: Model | None = None,
    laps: int | None = None,
    checkpoint: str | int | None = None,
    trials: int = 0,
    **settings: Any,
) -> list[dict[str, Any]]:
    """Race one model, or several against one another, and return each car's result.json.

    `settings` are any others, such as `seed=1`. Files are written only if `out` names a folder or an
    s3:// prefix. A model that cannot race raises GenericNonFatalException.
    """
    named = {"WORLD_NAME": track, "NUMBER_OF_TRIALS": laps, "EVAL_CHECKPOINT": checkpoint}
    handler = RaceHandler(load_settings(environment_layer(), settings, named), trials)
    return race_models([models] if isinstance(models, str | os.PathLike | Location) else models, handler, out)


def race_models(
    models: Sequence[Model], handler: RaceHandler, out: Model | None, check: Callable[[], None] = lambda: None
) -> list[dict[str, Any]]:
    """One car's files go straight into `out`; several cars get a folder each."""
    if not 1 <= len(models) <= MAX_CARS or not 0 <= handler.trials <= MAX_TRIALS:
        raise UserError(f"A race takes 1 to {MAX_CARS} models, and at most {MAX_TRIALS:,} trials.")
    locations = [resolve_model(model) for model in models]
    aliases = distinct([default_alias(location) for location in locations])
    folders = distinct([folder_name(alias) for alias in aliases]) if len(models) > 1 else [""]
    racers = []
    for number, (alias, model, folder) in enumerate(zip(aliases, locations, folders, strict=True)):
        racer = racer_at(alias, model, Location.parse(out or ".") / folder)
        racer = replace(racer, colour=racing_colour(number))
        racers.append(racer if out else replace(racer, status=None, simtrace=None, video=None))

    job = Job(str(uuid.uuid4()), racers, Storage(handler.settings), check)
    for racer in racers if out else ():
        check_room(job, racer)
    outcomes = handler(job)
    if out:
        results = publish(job, outcomes)
    else:
        kept = [replace(outcome, files={}) for outcome in outcomes]
        results = [describe(job, Parcel.of(*pair)) for pair in zip(racers, kept, strict=True)]
    if outcomes[0].error:
        raise outcomes[0].error
    return results
