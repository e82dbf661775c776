"""simapp rollout"""

import threading
from typing import TYPE_CHECKING

import click

from simapp.cli.options import with_settings

if TYPE_CHECKING:
    from simapp.settings import Settings


@click.command("rollout")
@click.argument("location")
@click.option("--index", type=click.IntRange(0), metavar="N", help="Default: the first that is free.")
@with_settings(kind="training")
def command(location: str, index: int | None, settings: Settings) -> None:
    """Drive episodes for the trainer whose --out is LOCATION, until it has finished.

    \b
    Example:
      simapp rollout s3://bucket/my-model
    """
    from simapp.locations import Location
    from simapp.logs import configure_logs
    from simapp.training.rollout import Rollout
    from simapp.worker.signals import stop_on_signals

    stopping = threading.Event()

    def check() -> None:
        if stopping.is_set():
            raise SystemExit

    configure_logs()
    with stop_on_signals(stopping.set):
        Rollout(Location.parse(location), settings, index).run(check)
