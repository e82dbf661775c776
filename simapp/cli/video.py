"""simapp video"""

from typing import TYPE_CHECKING

import click

from simapp.cli.options import with_settings

if TYPE_CHECKING:
    from simapp.settings import Settings

_EXAMPLES = """\b
Examples:
  simapp video results
  simapp video s3://bucket/league/winner --set CAMERA_SUB_ENABLE=false"""


@click.command("video", epilog=_EXAMPLES)
@click.argument("location")
@with_settings()
def command(location: str, settings: Settings) -> None:
    """Film the results under a folder or s3:// prefix, each beside its result.json."""
    from simapp.cli.display import plain, working
    from simapp.jobs.video import film_stored
    from simapp.locations import Location

    with working("Filming"):
        for video in film_stored(Location.parse(location), settings):
            click.echo(plain(str(video)).plain)
