"""Names, folders and colours for racers that were given none."""

import re
from collections.abc import Sequence

from simapp.locations import Location

_COLOURS = ("Red", "Blue", "Orange", "Purple", "White", "Grey", "Black")


def default_alias(model: Location) -> str:
    name = model.parent.name if model.name == "model" else model.name
    return re.sub(r"\.(tar\.\w+|tgz|tar|zip|pb)$", "", name) or model.bucket or "racer"


def folder_name(alias: str) -> str:
    """Return as much of an alias as is safe in a key and on every file system."""
    return re.sub(r"[^\w-]+", "-", alias)[:40].strip("-") or "racer"


def distinct(names: Sequence[str]) -> list[str]:
    """Number the names that repeat. Letter case does not count, as some file systems ignore it."""
    taken: dict[str, str] = {}
    for name in names:
        candidates = (name if number == 1 else f"{name}-{number}" for number in range(1, len(names) + 1))
        free = next(candidate for candidate in candidates if candidate.lower() not in taken)
        taken[free.lower()] = free
    return list(taken.values())


def racing_colour(number: int) -> str:
    return _COLOURS[number % len(_COLOURS)]
