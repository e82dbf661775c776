"""A leaderboard as one HTML file, which runs no script and loads nothing."""

from collections.abc import Callable
from html import escape
from pathlib import Path
from typing import NamedTuple

import numpy as np

from simapp.results.drawing import SPEED_COLOURS, Line, Outline
from simapp.results.leaderboard import METHODS, Board, Document, Leaderboard, Standing, failure, seconds

THEME = Path(__file__).with_name("theme.css")


class Extras(NamedTuple):
    """What a racer's card shows beyond its result. `video` is a URL."""

    outline: Outline | None = None
    line: Line | None = None
    video: str | None = None


def leaderboard_page(leaderboard: Leaderboard, extras: Callable[[Document], Extras]) -> bytes:
    style = "".join(path.read_text("utf-8") for path in (THEME, THEME.with_name("leaderboard.css")))
    sections = [_board(board, extras) for board in leaderboard.boards]
    if leaderboard.failed:
        items = (f"<li>{_name(result)}<p>{escape(failure(result))}</p></li>" for result in leaderboard.failed)
        listing = f'<ul class="panel failed">{"".join(items)}</ul>'
        sections.append(f"<section><header><h2>Did not race</h2></header>{listing}</section>")
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Leaderboard</title>
<style>{style}</style>
<main>
<header><p class="label">{METHODS[leaderboard.method]}, in seconds</p><h1>Leaderboard</h1></header>
{"".join(sections)}
</main>
</html>
""".encode(errors="replace")


def _board(board: Board, extras: Callable[[Document], Extras]) -> str:
    cards = [(standing, extras(standing.result)) for standing in board.standings]
    driven = np.concatenate([[], *(more.line.speeds[more.line.joined] for _, more in cards if more.line)])
    # One scale serves the whole board, and the standing starts do not stretch it.
    slowest, fastest = np.percentile(driven, (4, 99)).tolist() if len(driven) else (0.0, 1.0)
    fastest = max(fastest, slowest + 0.2)
    best_lap = min((lap for standing in board.standings for lap in standing.laps_ms), default=None)
    return f"""<section>
<header><div><h2><bdi>{escape(board.track)}</bdi></h2><p>{escape(board.caption)}</p></div>
<small class="legend">{slowest:.1f}
<i style="background: linear-gradient(90deg, {", ".join(SPEED_COLOURS)})"></i>
{fastest:.1f} m/s<b></b>incident</small></header>
<ol>{"".join(_card(*card, board.standings[0], best_lap, (slowest, fastest)) for card in cards)}</ol>
</section>"""


def _card(
    standing: Standing, extras: Extras, leader: Standing, best_lap: int | None, speeds: tuple[float, float]
) -> str:
    (outline, line, video), picture, gap = extras, "", ""
    if outline and line:
        picture = f"""<svg viewBox="{outline.box}" role="img" aria-label="The line, coloured by speed">
<path class="road" d="{outline.road}"/><path class="start" d="{outline.start}"/>{line.svg(*speeds)}</svg>"""
    if standing.score_ms and leader.score_ms and standing.score_ms > leader.score_ms:
        gap = f"+{seconds(standing.score_ms - leader.score_ms)}"
    laps = (f'<li class="{"fastest" * (lap == best_lap)}">{seconds(lap)}</li>' for lap in standing.laps_ms)
    resets = f"{standing.resets or 'No'} reset{'s' * (standing.resets != 1)}"
    link = f'<a href="{escape(video)}">Watch the race</a>' if video else ""
    return f"""<li class="panel racer rank-{standing.rank or "none"}">
<header><span class="rank">{standing.rank or "&ndash;"}</span>{_name(standing.result)}
<p class="score">{seconds(standing.score_ms)}<small>{gap or "&nbsp;"}</small></p></header>
{picture}<ul class="laps">{"".join(laps)}</ul>
<footer><small>{". ".join(filter(None, [escape(standing.note), resets]))}</small>{link}</footer></li>"""


def _name(result: Document) -> str:
    alias = escape(result["racer"])
    return f'<h3 class="name" title="{alias}"><bdi>{alias}</bdi></h3>'
