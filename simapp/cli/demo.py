"""simapp demo"""

from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from simapp.cli.live import live_options, venue
from simapp.cli.options import parse_path, with_settings

if TYPE_CHECKING:
    from simapp.settings import Settings

_EXAMPLES = """\b
Examples:
  simapp demo
  simapp demo --live
  simapp demo --track orchard --out my-demo"""


@click.command("demo", epilog=_EXAMPLES)
@click.option(
    "--out", type=parse_path, metavar="DIR", help="For the outputs. Default: a new one in simapp-demo."
)
@live_options()
@with_settings("track", "laps", "no-video")
def command(out: Path | None, live: bool, host: str, port: int | None, settings: Settings) -> None:
    """Run a small league on this machine. It needs no AWS account."""
    import logging

    from simapp.cli.display import show_leaderboard, working
    from simapp.jobs.demo import PAGE, run_demo

    # The table shows the failures that the worker would log.
    logging.getLogger("simapp").addHandler(logging.NullHandler())
    out = (out or Path("simapp-demo", f"{datetime.now():%Y%m%d-%H%M%S}")).resolve()
    if live:  # A spinner would write over the links.
        leaderboard = run_demo(settings, out, partial(click.echo, err=True), venue(host, port))
    else:
        with working("") as status:
            report = status.update if status.console.is_terminal else status.console.print
            leaderboard = run_demo(settings, out, report)
    show_leaderboard(leaderboard)
    click.echo("\nThose two failures are on purpose: a bad racer never stops the worker.")
    click.echo(f"The outputs are in {out}\nOpen the leaderboard: {(out / PAGE).as_uri()}")
