"""Trying a reward file before training with it."""

from typing import Any

from simapp.cloud.storage import Storage
from simapp.errors import UserError
from simapp.locations import Location
from simapp.settings import Settings
from simapp.sim.tracks import find_track
from simapp.training.reward_trial import scripted_laps, warnings_for
from simapp.training.sandbox import Sandbox, read_reward


def try_reward(file: str, settings: Settings, plot: str | None = None) -> dict[str, Any]:
    """Return the scores of each scripted lap, and any warnings. `plot` says where to put a picture."""
    if plot and not plot.lower().endswith(".png"):
        raise UserError(f"The plot is a PNG, so its name must end in .png, unlike {plot}.")
    storage, track = Storage(settings), find_track(settings)
    reward = read_reward(file, storage)
    with Sandbox(reward, allow_unconfined=settings.allow_unconfined_reward) as function:
        laps = scripted_laps(function, track, settings)
    if plot:
        from simapp.training.plot import plot_reward

        storage.write(Location.parse(plot), plot_reward(laps, track))
    scores = {name: lap.summary() for name, lap in laps.items()}
    return {"track": track.name, "laps": scores, "warnings": warnings_for(laps, reward.source), "plot": plot}
