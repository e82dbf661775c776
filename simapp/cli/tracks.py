"""simapp tracks"""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from simapp.cli.options import parse_path, with_settings

if TYPE_CHECKING:
    from simapp.settings import Settings

_EXAMPLES = """\b
Examples:
  simapp tracks list --all
  simapp tracks fetch reinvent_base
  simapp tracks show my-route.csv --out my-route.png"""


@click.group("tracks", epilog=_EXAMPLES)
def command() -> None:
    """List, show and fetch tracks."""


@command.command("list")
@click.option("--all", "everything", is_flag=True, help="Include the official worlds that are not here.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@with_settings()
def list_tracks(everything: bool, as_json: bool, settings: Settings) -> None:
    """List the tracks that can be raced."""
    from dataclasses import replace

    from simapp.errors import UserError
    from simapp.sim.tracks import BUILT_IN, find_track, official_worlds, present_worlds

    present = [*BUILT_IN, *present_worlds(settings.worlds)]
    absent = [name for name in official_worlds() if name not in present]
    entries: list[dict[str, Any]] = []
    for name in present:
        try:
            track = find_track(replace(settings, world_name=name, track_direction_clockwise=None))
        except UserError as error:
            click.echo(error.error_msg, err=True)
            continue
        entries.append({"name": name, "source": "official" if track.world else "built in", **track.facts()})
    if everything:
        entries += [{"name": name, "source": "not fetched"} for name in absent]
    if as_json:
        click.echo(json.dumps(entries, indent=2))
        return
    line = "{name:<28} {source:<12} {length_m:>9} {width_m:>9}  {direction}"
    click.echo(
        line.format(name="Track", source="", length_m="Length, m", width_m="Width, m", direction="Direction")
    )
    for entry in entries:
        figures = {key: f"{entry[key]:.2f}" if key in entry else "" for key in ("length_m", "width_m")}
        click.echo(line.format(**{"direction": ""} | entry | figures).rstrip())
    if absent and not everything:
        click.echo(
            f"\n{len(absent)} more official worlds: simapp tracks list --all, simapp tracks fetch NAME"
        )


@command.command("show")
@click.argument("track")
@click.option("--out", type=parse_path, metavar="FILE", help="Unless given, TRACK.png.")
@with_settings()
def show(track: str, out: Path | None, settings: Settings) -> None:
    """Draw a track's map and the car's view from the start.

    TRACK is a built-in track, an official world or a route file.
    """
    from dataclasses import replace

    from simapp.jobs.portrait import save_portrait
    from simapp.sim.tracks import find_track

    found = find_track(replace(settings, world_name=track))
    path = out or Path(f"{found.name}.png")
    if out is None and path.exists():
        raise click.UsageError(f"{path} exists. To replace it, give --out {path}")
    save_portrait(found, settings, path)
    summary = "{length_m:.2f} m long, {width_m:.2f} m wide, {waypoints} waypoints, {direction}"
    click.echo(f"{found.name}: {summary.format(**found.facts())}\nDrawn in {path}")


@command.command("fetch")
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
@click.option("--mirror", metavar="URL", help="A copy of upstream's bundle folder, in place of GitHub.")
@with_settings()
def fetch(names: tuple[str, ...], mirror: str | None, settings: Settings) -> None:
    """Download official worlds from aws-deepracer-community/deepracer-simapp."""
    from simapp.cli.display import plain, working
    from simapp.jobs.fetch import fetch_world

    def progress(file: str, done: int, size: int | None) -> None:
        status.update(plain(f"{file}: {done / 1e6:.1f}{f' of {size / 1e6:.1f}' if size else ''} MB"))

    for name in names:
        with working(f"Fetching {name}") as status:
            fetched = fetch_world(name, settings.worlds, mirror, progress)
        click.echo(f"{name} is in {settings.worlds} ({len(fetched.files)} files added).")
        if fetched.lacking:
            click.echo(f"It will be drawn without {', '.join(fetched.lacking)}.", err=True)
