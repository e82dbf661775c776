"""simapp race"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from simapp.cli.live import live_options, venue
from simapp.cli.options import with_settings

if TYPE_CHECKING:
    from simapp.settings import Settings

_EXAMPLES = """\b
Examples:
  simapp race fox --track orchard --out results
  simapp race fox hare --live
  simapp race my-model.tar.gz --track reinvent_base --trials 20
  simapp race s3://bucket/mine s3://bucket/theirs --laps 5 --json"""


@click.command("race", epilog=_EXAMPLES)
@click.argument("models", metavar="MODEL...", nargs=-1, required=True)
@click.option("--out", metavar="LOCATION", help="A folder or s3:// prefix for this race's files.")
@click.option(
    "--trials",
    type=click.IntRange(0),
    default=0,
    metavar="N",
    help="Also repeat N times with small disturbances.",
)
@click.option("--json", "as_json", is_flag=True, help="Print each car's result.json, as a list.")
@live_options()
@with_settings("track", "laps", "checkpoint", "seed", "no-video")
def command(
    models: tuple[str, ...],
    out: str | None,
    trials: int,
    as_json: bool,
    live: bool,
    host: str,
    port: int | None,
    settings: Settings,
) -> None:
    """Race a model, or several against one another, with no queue.

    MODEL is a folder, an s3:// prefix, an archive or a sample: fox, hare or tortoise.
    """
    from simapp.cli.display import show_results, working
    from simapp.jobs.race import RaceHandler, race_models
    from simapp.sim.tracks import BUILT_IN, official_worlds

    for name in models:
        if name in (*BUILT_IN, *official_worlds()) and not Path(name).exists():
            raise click.UsageError(f"{name} is a track, not a model. Give it as --track {name}")
    if live:
        from simapp.jobs.live import LiveHandler

        handler = LiveHandler(settings, trials)
        with handler.on_air(venue(host, port, err=as_json)):
            results = race_models(models, handler, out)
    else:
        with working("Racing. The first run also compiles the simulator."):
            results = race_models(models, RaceHandler(settings, trials), out)
    show_results(results, as_json)
    if out and not as_json:
        click.echo(f"The files are in {out}")
