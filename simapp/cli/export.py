"""simapp export"""

from typing import TYPE_CHECKING

import click

from simapp.cli.options import with_settings

if TYPE_CHECKING:
    from simapp.settings import Settings

_EXAMPLES = """\b
Examples:
  simapp export my-model
  simapp export s3://bucket/my-model --checkpoint last --out car.tar.gz"""


@click.command("export", epilog=_EXAMPLES)
@click.argument("model")
@click.option("--out", metavar="FILE|FOLDER|s3://…", default=".", help="By default, NAME-car.tar.gz here.")
@click.option("--force", is_flag=True, help="Replace a file that is already there.")
@with_settings("checkpoint")
def command(model: str, out: str, force: bool, settings: Settings) -> None:
    """Pack a model for the physical car.

    MODEL is a folder, an s3:// prefix, an archive or a sample's name.
    """
    from simapp.locations import Location
    from simapp.models.export import export_model

    source, archive = export_model(model, Location.parse(out), settings, replace=force)
    click.echo(f"Wrote {source.checkpoint} to {archive}")
