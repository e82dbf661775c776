"""What a store says about the things that it holds."""

from dataclasses import dataclass

from simapp.errors import UserError
from simapp.locations import Location


@dataclass(frozen=True)
class Entry:
    """One object of a listing. `name` is relative to the folder listed; `modified` is in epoch seconds."""

    location: Location
    name: str
    size: int
    etag: str
    modified: float


@dataclass(frozen=True)
class Version:
    """An object's content, with its age in seconds by the store's own clock."""

    data: bytes
    etag: str
    age: float


def check_size(location: Location, size: int, limit: int) -> None:
    if size > limit:
        raise UserError(f"{location} is larger than the limit of {limit:,} bytes. Is it the right file?")
