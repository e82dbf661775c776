"""simapp submit"""

import json
from typing import TYPE_CHECKING

import click

from simapp.cli.options import with_settings
from simapp.errors import GenericNonFatalException

if TYPE_CHECKING:
    from simapp.settings import Settings

_EXAMPLES = """\b
Examples:
  simapp submit my-model.tar.gz --queue URL --results s3://bucket/league --wait
  simapp submit fox hare --alias Fox --alias Hare --queue URL --results s3://bucket/league"""


@click.command("submit", epilog=_EXAMPLES)
@click.argument("models", metavar="MODEL...", nargs=-1, required=True)
@click.option("--results", required=True, metavar="s3://…", help="Each racer gets a prefix under this one.")
@click.option("--alias", "aliases", multiple=True, metavar="NAME", help="A racer's name; one for each model.")
@click.option("--wait", is_flag=True, help="Wait for the results, and print them.")
@click.option(
    "--timeout",
    type=click.FloatRange(0),
    default=3600,
    show_default=True,
    metavar="SECONDS",
    help="For --wait.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@with_settings("queue", "checkpoint")
def command(
    models: tuple[str, ...],
    results: str,
    aliases: tuple[str, ...],
    wait: bool,
    timeout: float,
    as_json: bool,
    settings: Settings,
) -> None:
    """Enter each model as a racer on a queue, uploading local ones."""
    from simapp.cli.display import plain, show_results, working
    from simapp.cloud.storage import Storage
    from simapp.jobs.submit import await_results, submit
    from simapp.locations import Location

    with working("Checking and uploading"):
        entries = submit(models, Location.parse(results), settings, aliases)
    if as_json and not wait:
        listed = [{"racer": alias, "results": str(at), "message_id": sent} for alias, at, sent in entries]
        click.echo(json.dumps(listed, indent=2))
        return
    for entry in entries:
        click.echo(plain(f"Entered {entry.alias}: {entry.prefix}"), err=as_json)
    if wait:
        with working("Waiting for a worker to race them"):
            documents = list(await_results(entries, Storage(settings), timeout))
        show_results(documents, as_json)
        if errors := [document["error"] for document in documents if "error" in document]:
            summary = f"{len(errors)} of {len(documents)} racers failed."
            raise GenericNonFatalException(summary, errors[0]["code"], errors[0]["name"])
