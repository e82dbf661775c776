"""Small training runs, and what must hold of their folders at every instant."""

import csv
import io
import json
from dataclasses import replace

from simapp.cloud.storage import Storage
from simapp.locations import Location
from simapp.models.validation import validate_model
from simapp.models.weights import load_weights
from simapp.resources import CONFIG
from simapp.sim.tracks import find_track
from simapp.training import store
from simapp.training.checkpoints import Checkpoints, store_checkpoint
from simapp.training.hyperparameters import load_hyperparameters
from simapp.training.initial import random_policy, whole_checkpoint
from tests.models.making import metadata
from tests.support import settings

METADATA = metadata()
TINY = {"num_episodes_between_training": 3, "num_epochs": 1}


def begin_run(folder, reward=None, tracks=("meadow",), **changes):
    """Do a trainer's part up to its first checkpoint, for one worker. Return its Checkpoints and weights."""
    run, chosen = Location.parse(folder), settings("training", min_eval_trials=1, **changes)
    storage, tensors = Storage(chosen), whole_checkpoint(METADATA, random_policy(METADATA, 0))
    described = [store.describe_track(find_track(replace(chosen, world_name=name))) for name in tracks]
    store.Plan({}, store.rules_of(chosen), described, 1, 0, False, "session").write(storage, run)
    storage.write(run / store.REWARD, reward or (CONFIG / "reward_function.py").read_bytes())
    storage.write(run / store.HYPERPARAMETERS, load_hyperparameters(TINY).to_json())
    store_checkpoint(storage, run, METADATA, tensors, 0, 0, lambda: None)
    return Checkpoints(storage, run, METADATA, lambda: None), tensors


def trace_rows(folder):
    """Every row of one worker's simtrace, in order."""
    files = sorted(folder.glob("training-simtrace/*.csv"), key=lambda path: int(path.name.split("-")[0]))
    return [row for path in files for row in csv.DictReader(io.StringIO(path.read_text()))]


def assert_usable(folder):
    """Whatever a pointer names is whole, and no worker's episode numbers have a gap or a repeat."""
    model = folder / "model"
    names = [path.read_text() for path in model.glob(".coach_checkpoint")]
    for path in model.glob("deepracer_checkpoints.json"):
        names += [entry["name"] for entry in json.loads(path.read_text()).values()]
    for name in set(names):
        number = name.split("_")[0]
        assert (model / f"model_{number}.pb").exists()
        assert load_weights(folder, number).source.checkpoint == name
    if names:
        validate_model(folder)
    for traces in folder.glob("**/training-simtrace"):
        starts = [int(row["episode"]) for row in trace_rows(traces.parent) if row["steps"] == "1.0"]
        assert starts == list(range(len(starts)))
    for path in folder.glob("metrics/*.json"):
        numbers = [e["episode"] for e in json.loads(path.read_text())["metrics"] if e["phase"] == "training"]
        assert numbers == list(range(1, len(numbers) + 1))
