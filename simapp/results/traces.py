"""Reads the car's motion from a simtrace, or from the SIM_TRACE_LOG lines of a job's log."""

import csv
import math
import re
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from simapp.errors import UserError

_NUMBERS = ("steps", "x", "y", "yaw", "steer", "throttle")
# Where a row with no header has them. The simulator of 2019 wrote 15 columns, with no status.
_PLACES = {name: place for place, name in enumerate(_NUMBERS, 1)} | {"done": 9, "episode_status": 15}
_FEWEST_COLUMNS = 15
# What deepracer-utils calls them in the tables that people save from it.
_ALIASES = {"step": "steps", "heading": "yaw", "steering_angle": "steer", "speed": "throttle"}
_LOG_LINE = re.compile(r"SIM_TRACE_LOG: *(-?\d[^\"\\\n\x1b]*)")
_ACTION_PAIR = re.compile(r"\[[^][]*\]")

type _Record = tuple[int, dict[str, str]]


@dataclass(frozen=True)
class Trace:
    """An entry a row. A row's pose is from before its command."""

    steps: NDArray[np.float64]
    position: NDArray[np.complex128]  # x + iy of the reference point, in metres
    yaw: NDArray[np.float64]  # radians, unwrapped
    commands: NDArray[np.float64]  # degrees, m/s
    driving: NDArray[np.bool_]  # whether the command was applied and the episode went on


def read_trace(path: Path) -> Trace:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return _trace(_records(file))
    except OSError as error:
        raise UserError(f"The trace {path} cannot be read: {error.strerror}.") from error
    except (ValueError, csv.Error) as error:
        raise UserError(f"{path} is not a simtrace or a simulation log: {error}") from error


def _trace(records: Iterable[_Record]) -> Trace:
    values = array("d")
    previous: dict[str, str] = {}
    for line, cells in records:
        if cells != previous:  # a job with two log handlers prints each line twice
            values.extend(_number(cells[name], name, line) for name in _NUMBERS)
            values.append(_driving(cells))
        previous = cells
    if not values:
        raise ValueError("it has no rows under a header with X, Y and yaw, and no SIM_TRACE_LOG lines.")
    steps, x, y, yaw, steer, throttle, driving = np.reshape(values, (-1, len(_NUMBERS) + 1)).T
    # Rounding takes half a turn a little past pi, and no car steers by more than 0.6 radians.
    if "episode_status" not in previous and abs(yaw).max() < 3.15 and abs(steer).max() < 0.6:
        yaw, steer = np.degrees(yaw), np.degrees(steer)
    return Trace(
        steps, x + 1j * y, np.unwrap(np.radians(yaw)), np.column_stack([steer, throttle]), driving > 0
    )


def _driving(cells: dict[str, str]) -> bool:
    if "episode_status" in cells:
        return cells["episode_status"].lower() == "in_progress"
    return cells["done"].lower() in ("false", "0")


def _records(file: Iterable[str]) -> Iterator[_Record]:
    """Pass over titles and other output until a line shows which form the file has."""
    lines = enumerate(file, 1)
    for number, line in lines:
        if "\0" in line:
            raise ValueError("it is not UTF-8 text. Unpack it if it is an archive, or save it as UTF-8.")
        from_here = chain([(number, line)], lines)
        if _LOG_LINE.search(line):
            logged = ((at, found[1]) for at, text in from_here for found in _LOG_LINE.finditer(text))
            return _rows(logged, ",")
        delimiter = max(";\t|,", key=lambda mark: line.count(mark) * (1 if mark == "," else 2))
        cells = _cells(line, delimiter)
        if _header(cells) or (len(cells) >= _FEWEST_COLUMNS and cells[9].lower() in ("true", "false")):
            return _rows(from_here, delimiter)
    return iter(())


def _rows(lines: Iterable[tuple[int, str]], delimiter: str) -> Iterator[_Record]:
    """Joined files repeat their header. Only the last row may be cut short, as a stopped job leaves it."""
    places: dict[str, int] = {}
    width, short = 0, ""
    for number, line in lines:
        cells = _cells(line, delimiter)
        if not any(cells) or line.startswith("#"):
            continue
        if short:
            raise ValueError(short)
        if header := _header(cells):
            places, width = header, max(header.values()) + 1
            needed = (*_NUMBERS, "done" if len(cells) == _FEWEST_COLUMNS else "episode_status")
            if missing := [name for name in needed if name not in places]:
                raise ValueError(f"the header in line {number} lacks {' and '.join(missing)}.")
            continue
        if not places:
            width = max(_FEWEST_COLUMNS, min(len(cells), max(_PLACES.values()) + 1))
            places = {name: place for name, place in _PLACES.items() if place < width}
        if len(cells) < width:
            short = f"line {number} has only {len(cells)} columns. Mend or delete it."
        else:
            yield number, {name: cells[place] for name, place in places.items()}


def _cells(line: str, delimiter: str) -> list[str]:
    """A continuous action is one cell, though some logs put a bare comma inside it."""
    row = next(csv.reader([_ACTION_PAIR.sub("pair", line)], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in row]


def _header(cells: list[str]) -> dict[str, int]:
    """Return the place of each column that is read, or nothing if this row is no header."""
    names = [cell.lower() for cell in cells]
    if "x" not in names or "y" not in names:
        return {}
    names = [name.replace(" ", "_").replace("-", "_") for name in names]
    names = [name if _ALIASES.get(name) in names else _ALIASES.get(name, name) for name in names]
    return {name: names.index(name) for name in _PLACES if name in names}


def _number(cell: str, name: str, line: int) -> float:
    """No pose or command reaches a thousand, so a comma in one is a decimal comma."""
    try:
        number = float(cell.replace("\N{MINUS SIGN}", "-").replace(",", "."))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"line {line} has {cell!r} for {name}, where a number belongs.")
    return number
