"""simapp leaderboard"""

import json
from typing import TYPE_CHECKING

import click

from simapp.cli.options import with_settings

if TYPE_CHECKING:
    from simapp.settings import Settings

_EXAMPLES = """\b
Examples:
  simapp leaderboard results --html results/leaderboard.html
  simapp leaderboard s3://bucket/league --by average --min-laps 2 --csv league.csv"""


@click.command("leaderboard", epilog=_EXAMPLES)
@click.argument("location")
@click.option(
    "--by",
    type=click.Choice(["total", "best", "average"], case_sensitive=False),
    default="total",
    help="The total time (default), the best lap or the average lap.",
)
@click.option(
    "--min-laps",
    type=click.IntRange(1),
    metavar="N",
    help="Laps in a row needed for a rank. Default: 1 for the best lap, otherwise all.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of the table.")
@click.option("--csv", metavar="FILE|s3://…", help="Also write a spreadsheet.")
@click.option("--html", metavar="FILE|s3://…", help="Also write a page, with each racer's line and video.")
@with_settings()
def command(
    location: str,
    by: str,
    min_laps: int | None,
    as_json: bool,
    csv: str | None,
    html: str | None,
    settings: Settings,
) -> None:
    """Rank the results under a folder or s3:// prefix."""
    from simapp.cli.display import show_leaderboard
    from simapp.jobs.leaderboard import make_leaderboard
    from simapp.locations import Location

    files = {kind: Location.parse(file) for kind, file in (("csv", csv), ("html", html)) if file}
    leaderboard = make_leaderboard(Location.parse(location), settings, method=by, min_laps=min_laps, **files)
    if as_json:
        click.echo(json.dumps(leaderboard.to_json(), indent=2))
        return
    show_leaderboard(leaderboard)
    for file in files.values():
        click.echo(f"Wrote {file}")
