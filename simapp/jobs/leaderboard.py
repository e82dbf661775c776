"""Ranks the results that are stored under a location, and writes the ranking out."""

import os
import posixpath
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from urllib.parse import quote

from simapp.cloud.storage import Storage
from simapp.errors import UserError
from simapp.locations import Location
from simapp.results.leaderboard import Document, Leaderboard, rank
from simapp.results.stored import StoredResult, stored_results
from simapp.settings import Settings


def make_leaderboard(
    location: Location,
    settings: Settings,
    *,
    method: str = "total",
    min_laps: int | None = None,
    csv: Location | None = None,
    html: Location | None = None,
) -> Leaderboard:
    storage = Storage(settings)
    stored = {str(result.folder): result for result in stored_results(storage, location)}
    leaderboard = rank((one.document | {"location": at} for at, one in stored.items()), method, min_laps)
    if csv:
        storage.write(csv, leaderboard.to_csv())
    if html:
        storage.write(html, _page(leaderboard, stored, storage, partial(_link, page=html, settings=settings)))
    return leaderboard


def _page(
    leaderboard: Leaderboard,
    stored: Mapping[str, StoredResult],
    storage: Storage,
    link: Callable[[Location], str | None],
) -> bytes:
    # These load the simulator, which a table has no need of.
    from simapp.racing.record import Record
    from simapp.results.drawing import Line, Outline
    from simapp.results.leaderboard_page import Extras, leaderboard_page

    def extras(document: Document) -> Extras:
        result, found = stored[document["location"]], Extras()
        with suppress(UserError):
            found = Extras(video=link(Location.parse(result.video)) if result.video else None)
        with suppress(UserError):  # Without its record, a racer still has its times.
            record = Record.from_bytes(result.record(storage))
            found = Extras(
                Outline.of(record.route), Line.of(record.rows[:, document.get("car", 0)]), found.video
            )
        return found

    return leaderboard_page(leaderboard, extras)


def _link(video: Location, page: Location, settings: Settings) -> str | None:
    """A link is relative where it can be, so that the page can be moved with the results."""
    if video.bucket is None and not Path(video.key).is_file():
        return None
    if video.bucket == page.bucket:
        return quote(posixpath.relpath(f"/{video.key}", f"/{page.parent.key}"))
    if video.bucket is None:
        return Path(video.key).as_uri()
    own = settings.s3_endpoint_url or os.getenv("AWS_ENDPOINT_URL_S3") or os.getenv("AWS_ENDPOINT_URL")
    bucket = quote(video.bucket)
    return (
        f"{own.rstrip('/')}/{bucket}/{quote(video.key)}"
        if own
        else f"https://{bucket}.s3.amazonaws.com/{quote(video.key)}"
    )
