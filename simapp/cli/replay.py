"""simapp replay"""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from simapp.cli.options import parse_path, with_settings

if TYPE_CHECKING:
    from simapp.settings import Settings


@click.command("replay")
@click.argument("trace_file", metavar="TRACE", type=parse_path)
@click.option(
    "--model-version",
    type=click.IntRange(1, 6),
    required=True,
    metavar="N",
    help="The version in the model's model_metadata.json. It selects the car.",
)
@click.option("--plot", type=parse_path, metavar="FILE", help="Draw both paths: .png, .svg or .pdf.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@with_settings("track")
def command(
    trace_file: Path, model_version: int, plot: Path | None, as_json: bool, settings: Settings
) -> None:
    """Measure simapp's car against a Gazebo simtrace or log.

    From each row of TRACE, our car gets the next second of logged commands. The figures say how far it
    ends from the logged car. The track is needed only for the plot.

    \b
    Example:
      simapp replay 0-iteration.csv --model-version 5 --track reinvent_base --plot paths.png
    """
    from dataclasses import asdict

    from simapp.results.replay import score, window_rows
    from simapp.results.traces import read_trace
    from simapp.sim.car import Car
    from simapp.sim.kit import Kit
    from simapp.sim.tracks import find_track

    trace = read_trace(trace_file)
    rows = window_rows(trace)
    car = Car(model_version, settings.generation or Kit(version=model_version).generation)
    if plot:
        from simapp.results.replay_plot import plot_replay

        plot_replay(trace, car, rows, find_track(settings), plot)
    result = score(trace, car, rows)
    if as_json:
        click.echo(json.dumps(asdict(result)))
    else:
        click.echo(
            f"After one second, simapp's car is {result.median_cm:.1f} cm from the logged car at the median, "
            f"and {result.p90_cm:.1f} cm at the 90th percentile ({result.windows:,} windows)."
        )
        if plot:
            click.echo(f"Drawn in {plot}")
