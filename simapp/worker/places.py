"""Where a racer's outputs go, and where they may not."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from simapp.cloud.storage import Storage
from simapp.errors import UserError
from simapp.locations import Location
from simapp.messages import Racer

STATUS, RESULT, CLAIM = ".race_status", "result.json", ".race_claim"
_CAMERAS = ("camera-pip", "camera-45degree", "camera-topview")


def output_places(racer: Racer) -> list[Location]:
    """Return the key and the prefixes to which a racer's outputs go."""
    return [place for place in (racer.metrics, racer.status, racer.simtrace, racer.video) if place]


def usual_outputs(racer: Racer) -> list[Location]:
    """Return every file that a race may leave for this racer, but for its result and status."""
    beside = [(racer.status, "record.npz"), (racer.simtrace, "evaluation-simtrace/0-iteration.csv")]
    beside += [(racer.video, f"{camera}/0-video.mp4") for camera in _CAMERAS]
    return [racer.metrics, *(prefix / name for prefix, name in beside if prefix)]


def check_racer(racer: Racer, racers: Sequence[Racer], allowed: Sequence[str], storage: Storage) -> None:
    """Raise UserError if a racer names a place that it may not use. An empty `allowed` confines nothing."""
    _check_allowed(racer.model, allowed)
    for place in output_places(racer):
        check_output(place, [other.model for other in racers], allowed, storage)
    if racer.status and str(racer.metrics) in (str(racer.status / name) for name in (STATUS, RESULT, CLAIM)):
        raise UserError(f"simapp itself writes {racer.metrics}. Give the metrics another name.")


def check_output(
    output: Location, models: Iterable[Location], allowed: Sequence[str], storage: Storage
) -> None:
    _check_allowed(output, allowed)
    if folder := model_folder_of(output, models, storage):
        raise UserError(f"{output} is inside the model {folder}. Put outputs beside that folder, not in it.")


def model_folder_of(output: Location, models: Iterable[Location], storage: Storage) -> Location | None:
    """Return the `model/` folder that holds `output`, be it one of these models' or any other's."""
    for model in models:
        if (model / "model").contains(output):
            return model / "model"
    parts = output.key.split("/")
    for depth in (index + 1 for index, part in enumerate(parts) if part == "model"):
        folder = replace(output, key="/".join(parts[:depth]))
        with suppress(UserError):
            storage.read_range(folder / "model_metadata.json", 0, 1)
            return folder
    return None


def _check_allowed(location: Location, allowed: Sequence[str]) -> None:
    if allowed and not any(Location.parse(prefix).contains(location) for prefix in allowed):
        raise UserError(f"{location} is outside this worker's ALLOWED_LOCATIONS. Use one of those prefixes.")
