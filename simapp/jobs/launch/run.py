"""Runs one launcher's job. Whatever goes wrong, it ends in log_and_exit."""

import logging
from collections.abc import Sequence
from functools import partial

from simapp.cloud.storage import Storage
from simapp.errors import GenericNonFatalException
from simapp.jobs.launch.commands import EVALUATION, VIRTUAL_EVENT, Launch, placed, read_launch
from simapp.jobs.launch.evaluation import LoggingHandler, evaluate
from simapp.jobs.launch.plan import fetch_plan
from simapp.jobs.launch.watch import Stop, Watch
from simapp.logs import configure_logs
from simapp.settings import environment_layer, load_settings
from simapp.worker.handler import Abandoned
from simapp.worker.signals import stop_on_signals

_log = logging.getLogger(__name__)


def run_launch(words: Sequence[str], port: int | None = None) -> None:
    """A virtual event serves the worker's endpoints on `port`."""
    configure_logs()
    watch, stop = Watch(), Stop()
    try:
        with stop_on_signals(stop):
            _run(read_launch(words), watch, stop, port)
    except GenericNonFatalException as error:
        watch.fail(error)
    except SystemExit as ending:
        # A virtual event's worker has called log_and_exit by itself.
        if isinstance(ending.__context__, GenericNonFatalException):
            watch.fail(ending.__context__, logged=True)
        raise
    except Abandoned:
        watch.fail(GenericNonFatalException("The job was stopped by a signal before it had finished."))
    except Exception as error:  # noqa: BLE001
        _log.exception("The job failed in a way that simapp does not foresee.")
        watch.fail(GenericNonFatalException(f"{type(error).__name__}: {error}"))


def _run(launch: Launch, watch: Watch, stop: Stop, port: int | None) -> None:
    watch.aim(launch)
    watch.storage = Storage(load_settings(environment_layer(launch.variables)))
    watch.beat("INITIALIZING", "starting")
    launch = placed(launch)
    plan = fetch_plan(launch, watch.storage)
    watch.storage = Storage(plan.settings)
    watch.beat("RUNNING", "running")
    if launch.kind == EVALUATION:
        evaluate(plan, watch.storage, stop.check)
    elif launch.kind == VIRTUAL_EVENT:
        from simapp.worker.service import run_service

        # deepracer-for-cloud sends every racer in one FIFO group, which keeps only one process busy.
        handler = partial(LoggingHandler, plan.settings)
        run_service(str(plan.settings.sqs_queue_url), handler, plan.settings, processes=1, port=port)
    else:
        from simapp.jobs.launch.training import run_training

        run_training(launch, plan, watch.storage, stop)
    watch.beat("CLOSED", "finished")
