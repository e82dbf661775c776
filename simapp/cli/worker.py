"""simapp worker"""

from functools import partial
from typing import TYPE_CHECKING, Any

import click

from simapp.cli.live import live_options, venue
from simapp.cli.options import parse_path, with_settings

if TYPE_CHECKING:
    from simapp.settings import Settings
    from simapp.worker.handler import Handler


@click.command()
@with_settings("queue", "track", "laps", "seed", "no-video")
@click.option("--processes", type=click.IntRange(1, 1024), metavar="N", help="Default: one for each core.")
@click.option("--until-empty", is_flag=True, help="Exit once the queue holds nothing.")
@live_options("Serve /healthz, /readyz, /metrics and any live page.")
@click.option("--trace", type=parse_path, metavar="FILE", help="Write a Chrome trace.")
def command(settings: Settings, live: bool, **options: Any) -> None:
    """Race the messages of an SQS queue until stopped.

    \b
    Example:
      simapp worker --queue https://sqs.us-east-1.amazonaws.com/123456789012/racers --track meadow
    """
    if not settings.sqs_queue_url:
        raise click.UsageError("Name the queue with --queue URL. `simapp local` starts one on this machine.")
    if live:
        if options.pop("processes") not in (None, 1):
            raise click.UsageError("--live shows one race at a time. Leave out --processes.")
        from simapp.jobs.live import run_live_worker

        where = venue(options.pop("host"), options.pop("port"))
        run_live_worker(settings.sqs_queue_url, settings, where, **options)
    else:
        from simapp.worker.service import run_service

        run_service(settings.sqs_queue_url, partial(_race_handler, settings), settings, **options)


def _race_handler(settings: Settings) -> Handler:
    """Runs in each racing process, so that the supervisor never loads the simulator."""
    from simapp.jobs.race import RaceHandler

    return RaceHandler(settings)
