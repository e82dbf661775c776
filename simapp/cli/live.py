"""The options of the commands that can race live."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from simapp.jobs.live import Venue

type _Command = Callable[..., None]


def live_options(
    port_help: str = "For the live page. Default: any free one.",
) -> Callable[[_Command], _Command]:
    """Give a command --live, --host and --port."""

    def decorate(command: _Command) -> _Command:
        click.option("--port", type=click.IntRange(0, 65535), metavar="N", help=port_help)(command)
        click.option("--host", default="127.0.0.1", show_default=True, metavar="H", help="Where to listen.")(
            command
        )
        click.option("--live", is_flag=True, help="Race in real time, on a page for watching and steering.")(
            command
        )
        return command

    return decorate


def venue(host: str, port: int | None, *, err: bool = False) -> Venue:
    """The links go to standard output, apart from the logs, unless that is taken."""
    from simapp.jobs.live import Venue

    def announce(watch: str, steer: str) -> None:
        click.echo(f"Watch at {watch}\nSteer at {steer}", err=err)

    return Venue(host, port or 0, announce)
