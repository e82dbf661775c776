"""Tables and progress for people. Users' text is never read as markup or as terminal commands."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from rich import box
from rich.console import Console
from rich.status import Status
from rich.table import Table
from rich.text import Text

from simapp.results.leaderboard import METHODS, Leaderboard, seconds


def plain(text: str, style: str = "") -> Text:
    return Text("".join(letter if letter.isprintable() else " " for letter in text), style)


@contextmanager
def working(words: str) -> Iterator[Status]:
    """Show a spinner on a terminal's standard error."""
    with Console(stderr=True).status(plain(words)) as status:
        yield status


def show_results(results: Sequence[Mapping[str, Any]], as_json: bool = False) -> None:
    if as_json:
        print(json.dumps(results, indent=2))
        return
    console, table = Console(), Table("Racer", "Track", "Laps, s", "Total, s", "Resets", box=box.SIMPLE_HEAD)
    notes = []
    for result in results:
        if "error" in result:
            notes.append(_failure(result))
            continue
        laps = result["laps"]
        total = seconds(sum(lap["time_ms"] for lap in laps)) if result["finished"] else "unfinished"
        cells = result["racer"], result["track"], "  ".join(map(_lap, laps)), total
        table.add_row(*map(plain, cells), str(sum(lap["resets"] for lap in laps)))
        if trials := result.get("trials"):
            notes.append(plain(f"{result['racer']}: {_trials(trials)}"))
    if table.rows:
        console.print(table)
    for note in notes:
        console.print(note, soft_wrap=True)


def show_leaderboard(leaderboard: Leaderboard) -> None:
    console = Console()
    for board in leaderboard.boards:
        score = f"{METHODS[leaderboard.method]}, s"
        table = Table("", "Racer", score, "Laps, s", "Resets", box=box.SIMPLE_HEAD)
        for one in board.standings:
            laps = "  ".join(map(_lap, one.result["laps"]))
            cells = one.rank or "-", one.result["racer"], seconds(one.score_ms) or one.note, laps, one.resets
            table.add_row(*(plain(str(cell)) for cell in cells))
        console.print(plain(f"{board.track} · {board.caption}", "bold"), table)
        for result in (one.result for one in board.standings if "video_error" in one.result):
            console.print(plain(f"{result['racer']}: {result['video_error']}", "yellow"), soft_wrap=True)
    for result in leaderboard.failed:
        console.print(_failure(result), soft_wrap=True)


def _failure(result: Mapping[str, Any]) -> Text:
    return plain(
        f"{result['racer']} failed with {result['error']['code']}: {result['error']['message']}", "red"
    )


def _lap(lap: Mapping[str, Any]) -> str:
    if lap["complete"]:
        return seconds(lap["time_ms"])
    return f"({lap['status'].replace('_', ' ')} at {int(lap['progress'])}%)"


def _trials(trials: Mapping[str, Any]) -> str:
    text = f"{trials['completion_rate']:.0%} of {trials['count']} trials finished, "
    text += f"and {trials['clean_lap_rate']:.0%} of laps were clean."
    if spread := trials["lap_time_ms"]:
        low, mean, high, deviation = (seconds(spread[name]) for name in ("min", "mean", "max", "std"))
        text += f" A lap took {mean} ± {deviation} s, from {low} to {high}."
    return text
