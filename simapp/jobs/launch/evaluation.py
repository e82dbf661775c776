"""An evaluation: one race, with the lines in its log that deepracer-utils parses."""

import json
import logging
import uuid
from collections.abc import Callable, Iterator, Sequence

from simapp.cloud.storage import Storage
from simapp.errors import UserError
from simapp.jobs.launch.plan import Plan
from simapp.jobs.race import MAX_CARS, RaceHandler
from simapp.models.metadata import Metadata
from simapp.racing.race import Driver
from simapp.racing.record import Record
from simapp.results.simtrace import simtrace_log_lines
from simapp.worker.handler import Job
from simapp.worker.publish import publish

_log = logging.getLogger(__name__)


class LoggingHandler(RaceHandler):
    """Also prints each race as upstream logs it, one car after another."""

    def drive(self, job: Job, drivers: Sequence[Driver]) -> Record:
        record = super().drive(job, drivers)
        for driver, rows in zip(drivers, record.rows.T, strict=True):
            lines = [
                *opening_lines(record.track, driver.policy.metadata, self.settings.number_of_trials),
                *simtrace_log_lines(rows, record.track_length),
            ]
            print(*lines, sep="\n", flush=True)
        return record


def opening_lines(world: str, metadata: Metadata, episodes: int) -> Iterator[str]:
    fields = metadata.to_mapping()
    yield f" * /WORLD_NAME: {world}"
    yield (
        f"Sensor list {fields['sensor']}, network {metadata.network}, "
        f"simapp_version {metadata.kit.version:.1f}, training_algorithm {metadata.algorithm}"
    )
    yield f"Action space from file: {fields['action_space']}"
    # A race has no hyperparameters, but deepracer-utils refuses a log without this one.
    yield "Using the following hyper-parameters"
    yield json.dumps({"num_episodes_between_training": episodes}, indent=2)


def evaluate(plan: Plan, storage: Storage, check: Callable[[], None]) -> None:
    if len(plan.racers) > MAX_CARS:
        raise UserError(f"{plan.params.source} names {len(plan.racers)} cars. A race takes up to {MAX_CARS}.")
    job = Job(str(uuid.uuid4()), plan.racers, storage, check)
    handler = LoggingHandler(plan.settings)  # Long videos are files, which last only as long as it does.
    outcomes = handler(job)
    if error := next((outcome.error for outcome in outcomes if outcome.error), None):
        raise error
    for racer, result in zip(plan.racers, publish(job, outcomes), strict=True):
        times = [f"{lap['time_ms'] / 1000:.3f} s" for lap in result["laps"] if lap["complete"]]
        _log.info("Whole laps of %s: %s. Metrics: %s", racer.alias, ", ".join(times) or "none", racer.metrics)
