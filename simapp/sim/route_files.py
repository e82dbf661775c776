"""Reads a route from a .npy file, or from CSV as a spreadsheet saves it."""

import csv
import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from simapp.errors import UserError

ROUTE_SUFFIXES = (".npy", ".csv", ".tsv", ".txt")
ROAD_WIDTH = 1.07
MAX_BYTES, MAX_ROWS, MAX_LENGTH = 4 << 20, 10_000, 1000
_COLUMNS = "centre x, centre y, inner x, inner y, outer x, outer y, or centre x and y alone"
_NUMBERED_HEADER = list("012345")  # as pandas saves an array
_CELL_ERROR = re.compile(r"#[A-Z/0]{3,}[!?]?")
_PASTED_LIST = re.compile(r"\s*\[\s*[\[(]")  # such as a reward function's waypoints
_AXIS = re.compile(r"(?<![a-z])[xy](?![a-z])|[xy]$")
type _Rows = NDArray[np.float64]


def read_rows(path: Path) -> _Rows:
    """Return a file's table of finite numbers as it stands."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UserError(f"{path} is too large for a route: the limit is {MAX_BYTES >> 20} MB.")
        if path.suffix.lower() == ".npy":
            rows = np.array(np.lib.format.open_memmap(path, "r"), np.float64)
        else:
            rows = _table(path)
    except OSError as error:
        raise UserError(f"The route {path} cannot be read: {error.strerror}.") from error
    except (ValueError, TypeError, csv.Error) as error:
        remedy = " Download or save it again." * (path.suffix.lower() == ".npy")
        raise UserError(f"{path} is not a table of numbers: {str(error).rstrip('.')}.{remedy}") from error
    if rows.ndim != 2 or rows.shape[1] not in (2, 6) or not 2 <= len(rows) <= MAX_ROWS:
        raise UserError(
            f"{path} has the shape {rows.shape}. A route has 2 to {MAX_ROWS:,} rows of {_COLUMNS}."
        )
    if not (finite := np.isfinite(rows).all(axis=1)).all():
        raise UserError(f"Waypoint {finite.argmin()} of {path} has a value that is not a finite number.")
    return rows


def read_route(path: Path) -> _Rows:
    """Return a user's route as six columns, closed if its ends meet, with the inner border innermost."""
    rows = read_rows(path)
    steps = np.hypot(*np.diff(rows[:, :2], axis=0).T)
    if not 1 <= steps.sum() <= MAX_LENGTH:
        raise UserError(f"{path} is {steps.sum():,.4g} m long. Give metres, from 1 to {MAX_LENGTH:,} in all.")
    if abs(rows).max() > MAX_LENGTH:
        raise UserError(f"{path} reaches over {MAX_LENGTH:,} m from the origin. Move it nearer to 0, 0.")
    gap = np.hypot(*(rows[-1, :2] - rows[0, :2]))
    if gap <= min(1.5 * steps.max(), steps.sum() / 3):
        rows = np.vstack([rows[:-1] if gap < 1e-3 else rows, rows[0]])
    if rows.shape[1] == 2:
        return with_borders(rows)

    centre, inner, outer = rows[:, :2], rows[:, 2:4], rows[:, 4:]
    width = np.hypot(*(outer - inner).T)
    askew = (width < 0.2) | (width > 5) | (np.hypot(*((inner + outer) / 2 - centre).T) > 0.75 * width)
    if askew.any():
        raise UserError(
            f"At waypoint {askew.argmax()} of {path}, the centre is not between borders that are 0.2 to 5 m "
            f"apart. The columns are {_COLUMNS}."
        )
    if (rows[0] == rows[-1]).all() and abs(signed_area(inner)) > abs(signed_area(outer)):
        return np.hstack([centre, outer, inner])
    return rows


def with_borders(centre: _Rows) -> _Rows:
    """Return the six columns for a road of the usual width along a centre line."""
    line = centre[:, 0] + 1j * centre[:, 1]
    line = line[np.r_[True, np.diff(line) != 0]]
    closed = line[0] == line[-1]
    headings = np.exp(1j * np.angle(np.diff(line)))
    before, after = (headings[-1], headings[0]) if closed else (headings[0], headings[-1])
    left = 1j * np.exp(1j * np.angle(np.r_[before, headings] + np.r_[headings, after]))
    inward = left * ROAD_WIDTH / 2 * (-1 if closed and signed_area(centre) < 0 else 1)
    return np.column_stack([line, line + inward, line - inward]).view(np.float64)


def signed_area(loop: _Rows) -> float:
    """Positive for an anticlockwise loop."""
    x, y = loop.T
    return float(x[:-1] @ y[1:] - x[1:] @ y[:-1]) / 2


def _table(path: Path) -> _Rows:
    """Return the numbers below any title and header. Empty rows and columns count for nothing."""
    text = path.read_text("utf-8-sig", errors="replace").replace("\N{MINUS SIGN}", "-")
    if _PASTED_LIST.match(text):
        text = re.sub(r"[\[(]", "", re.sub(r"[\])]\s*,?\s*", "\n", text))
    lines = text.splitlines()
    last = next((line for line in reversed(lines) if any(map(str.isdigit, line))), "")
    if "\0" in last:
        raise ValueError("it is not UTF-8 text. Save it as CSV UTF-8.")
    delimiter = next((mark for mark in ";\t|," if mark in last), " ")
    records = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    table = [[cell.strip() for cell in record if cell.strip()] for record in records]
    width = max(map(len, table[len(table) // 2 :]), default=0)
    rows: list[list[float]] = []
    for number, cells in enumerate(table, 1):
        values = [_number(cell) for cell in cells]
        numbers = [value for value in values if value is not None]
        if not cells or cells[0].split()[0] == "#":
            continue
        # A first waypoint with a slip or a spreadsheet's error in it must not pass for a title.
        damaged = len(cells) == width and (numbers or any(map(_CELL_ERROR.fullmatch, cells)))
        if not rows and (cells == _NUMBERED_HEADER or (None in values and not damaged)):
            if [_AXIS.findall(cell.lower())[-1:] for cell in cells[:2]] == [["y"], ["x"]]:
                raise ValueError(f"line {number} puts y before x. The columns are {_COLUMNS}.")
        elif None in values:
            raise ValueError(f"line {number} has {cells[values.index(None)]!r}. The columns are {_COLUMNS}.")
        elif len(numbers) != width:
            raise ValueError(f"line {number} has {len(numbers)} values, where others have {width}.")
        else:
            rows.append(numbers)
    found = np.array(rows)
    # pandas and spreadsheets put a row's number first.
    if rows and width in (3, 7) and found[0, 0] in (0, 1) and (np.diff(found[:, 0]) == 1).all():
        return found[:, 1:]
    return found


def _number(cell: str) -> float | None:
    """No coordinate reaches a thousand metres, so a comma in one is a decimal comma."""
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return None
