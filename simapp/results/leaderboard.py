"""Ranks results, but only against those that were raced under the same conditions."""

import csv
import io
import json
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

type Document = Mapping[str, Any]
METHODS = {"total": "Total time", "best": "Best lap", "average": "Average lap"}
# Either they change nothing, or the result has a field that says what came of them.
_NOT_RULES = ("WORLD_NAME", "TRACK_DIRECTION_CLOCKWISE", "RACE_TYPE", "EVAL_CHECKPOINT", "GENERATION", "SEED")


@dataclass(frozen=True)
class Standing:
    """A racer with too few laps has neither a rank nor a score. `note` then says so."""

    result: Document
    rank: int | None
    score_ms: int | None
    note: str

    @property
    def laps_ms(self) -> list[int]:
        return [lap["time_ms"] for lap in self.result["laps"] if lap["complete"]]

    @property
    def resets(self) -> int:
        return sum(lap["resets"] for lap in self.result["laps"])


@dataclass(frozen=True)
class Board:
    """`distinction` names the rules in which this board differs from others on its track."""

    conditions: dict[str, Any]
    min_laps: int
    standings: list[Standing]
    distinction: list[str]

    @property
    def track(self) -> str:
        return str(self.standings[0].result["track"])

    @property
    def caption(self) -> str:
        facts = self.conditions
        words = [
            _laps(facts["rules"].get("NUMBER_OF_TRIALS", 1)),
            facts["generation"],
            f"seed {facts['seed']}",
        ]
        words += [f"{facts['cars']} cars"] * (facts["cars"] > 1) + ["steered"] * facts["steered"]
        return " · ".join([*words, *self.distinction])


@dataclass(frozen=True)
class Leaderboard:
    method: str
    boards: list[Board]
    failed: list[Document]

    def to_json(self) -> dict[str, Any]:
        boards = [
            {"track": board.track, **board.conditions, "min_laps": board.min_laps}
            | {"standings": list(map(_entry, board.standings))}
            for board in self.boards
        ]
        failed = [_identity(result) | {"error": result["error"]} for result in self.failed]
        return {"method": self.method, "boards": boards, "failed": failed}

    def to_csv(self) -> bytes:
        """Without a byte-order mark, Excel would misread every alias that is not ASCII."""
        rows: list[list[Any]] = [
            ["track", "conditions", "rank", "racer", f"{self.method}_ms", "laps", "resets", "note"]
        ]
        for board in self.boards:
            for one in board.standings:
                figures = one.score_ms, len(one.laps_ms), one.resets
                rows.append([board.track, board.caption, one.rank, one.result["racer"], *figures, one.note])
        rows += [[one.get("track"), "", "", one["racer"], "", "", "", failure(one)] for one in self.failed]
        file = io.StringIO()
        csv.writer(file).writerows(map(_as_text, row) for row in rows)
        return file.getvalue().encode("utf-8-sig", errors="replace")


class _Group(NamedTuple):
    conditions: dict[str, Any]
    results: list[Document]


def rank(results: Iterable[Document], method: str = "total", min_laps: int | None = None) -> Leaderboard:
    """Without `min_laps`, a best lap needs one lap, and the other methods all of the race's."""
    failed: list[Document] = []
    groups: list[_Group] = []
    for result in results:
        if "error" in result:
            failed.append(result)
            continue
        conditions = _conditions_of(result)
        if group := next((group for group in groups if group.conditions == conditions), None):
            group.results.append(result)
        else:
            groups.append(_Group(conditions, [result]))
    boards = []
    for group in sorted(groups, key=lambda group: -len(group.results)):
        least = min_laps or (1 if method == "best" else group.conditions["rules"].get("NUMBER_OF_TRIALS", 1))
        standings = _standings(group.results, method, least)
        boards.append(Board(group.conditions, least, standings, _distinction(group, groups)))
    return Leaderboard(method, boards, failed)


def _conditions_of(result: Document) -> dict[str, Any]:
    """Return all that two results must share to be compared."""
    from simapp.sim.tracks import official_worlds  # Every command's display imports this module.

    return {
        "track_digest": result["track_digest"],
        # Some official worlds have the same route and different scenery.
        "world": result["track"] if result["track"] in official_worlds() else None,
        "generation": result["generation"],
        "seed": result["seed"],
        "cars": result.get("cars", 1),
        "steered": result.get("steered", False),
        "rules": {key: value for key, value in result["settings"].items() if key not in _NOT_RULES},
    }


def failure(result: Document) -> str:
    return f"Failed with {result['error']['code']}: {result['error']['message']}"


def seconds(milliseconds: float | None) -> str:
    return "" if milliseconds is None else f"{milliseconds / 1000:.3f}"


def _distinction(group: _Group, groups: Sequence[_Group]) -> list[str]:
    digest = group.conditions["track_digest"]
    namesakes = [
        other.conditions for other in groups if other.results[0]["track"] == group.results[0]["track"]
    ]
    words = [
        f"{key}={json.dumps(value)}"
        for key, value in group.conditions["rules"].items()
        if key != "NUMBER_OF_TRIALS" and any(other["rules"].get(key) != value for other in namesakes)
    ]
    return words + [f"route {digest[:8]}"] * any(other["track_digest"] != digest for other in namesakes)


def _standings(results: Sequence[Document], method: str, min_laps: int) -> list[Standing]:
    scored, unranked = [], []
    for result in sorted(results, key=lambda result: -sum(lap["progress"] for lap in result["laps"])):
        by_outcome = groupby(result["laps"], lambda lap: lap["complete"])
        runs = [[lap["time_ms"] for lap in laps] for complete, laps in by_outcome if complete]
        if (longest := max(map(len, runs), default=0)) >= min_laps:
            scored.append((_score(runs, method, min_laps), result))
        else:
            note = f"Finished {longest} of the {_laps(min_laps)} needed{' in a row' * (len(runs) > 1)}"
            unranked.append(Standing(result, None, None, note))
    standings: list[Standing] = []
    for (_, score), ties in groupby(sorted(scored, key=lambda pair: pair[0]), lambda pair: pair[0]):
        standings += [Standing(result, len(standings) + 1, score, "") for _, result in ties]
    return standings + unranked


def _score(runs: Sequence[Sequence[int]], method: str, min_laps: int) -> tuple[int, int]:
    """Less is better. `runs` are the unbroken runs of finished laps."""
    laps = [lap for run in runs for lap in run]
    if method == "total":
        return -len(laps), sum(laps)  # or stopping early would win
    if method == "best":
        return 0, min(laps)
    windows = (run[start : start + min_laps] for run in runs for start in range(len(run) - min_laps + 1))
    return 0, min(map(sum, windows)) // min_laps


def _laps(count: int) -> str:
    return f"{count} lap{'s' * (count != 1)}"


def _identity(result: Document) -> dict[str, Any]:
    return {name: result.get(name) for name in ("racer", "message_id", "location")}


def _entry(standing: Standing) -> dict[str, Any]:
    figures = {name: getattr(standing, name) for name in ("rank", "score_ms", "laps_ms", "resets", "note")}
    return _identity(standing.result) | figures


def _as_text(cell: Any) -> Any:
    """A spreadsheet would run a cell that starts like a formula."""
    if not isinstance(cell, str):
        return cell
    return f"'{cell}" if unicodedata.normalize("NFKC", cell).lstrip().startswith(tuple("=+-@")) else cell
