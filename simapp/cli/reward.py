"""simapp reward"""

import json
from pathlib import PurePath
from typing import TYPE_CHECKING

import click

from simapp.cli.options import with_settings

if TYPE_CHECKING:
    from simapp.settings import Settings


@click.command("reward")
@click.argument("file")
@click.option("--plot", metavar="FILE.png", help="Where to draw it. Default: <name>-reward.png, here.")
@click.option("--no-plot", is_flag=True, help="Draw nothing.")
@click.option("--json", "as_json", is_flag=True, help="Print the scores and warnings as JSON.")
@with_settings("track", "seed", kind="training")
def command(file: str, plot: str | None, no_plot: bool, as_json: bool, settings: Settings) -> None:
    """Score a reward function on a good, a slow, a weaving and an off-track lap.

    \b
    Example:
      simapp reward reward_function.py --track orchard
    """
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    from simapp.cli.display import plain
    from simapp.jobs.reward import try_reward
    from simapp.logs import configure_logs

    configure_logs()
    report = try_reward(file, settings, None if no_plot else plot or f"{PurePath(file).stem}-reward.png")
    if as_json:
        print(json.dumps(report, indent=2))
        return
    numbers = (Column(name, justify="right") for name in ("Progress", "Time, s", "Reward", "A step"))
    console, table = Console(), Table("Lap", *numbers, box=box.SIMPLE_HEAD)
    for name, lap in report["laps"].items():
        rewards = f"{lap['total_reward']:.5g}", f"{lap['mean_reward']:.4g}"
        table.add_row(name, f"{int(lap['progress'])}%", f"{lap['seconds']:.1f}", *rewards)
    console.print(table)
    for warning in report["warnings"]:
        console.print(plain(f"Warning: {warning}", "yellow"), soft_wrap=True)
    if report["plot"]:
        click.echo(f"The plot is {report['plot']}")
