"""Training a model: check what was given, claim the folder, start the workers and run the trainer."""

import hashlib
import math
import os
import threading
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

from simapp.cloud.folder import check_folder
from simapp.cloud.storage import Storage
from simapp.cores import usable_cores
from simapp.errors import UserError, missing_extra
from simapp.locations import Location
from simapp.models.choice import read_metadata
from simapp.models.folders import Model, resolve_model, with_model
from simapp.models.layers import Tensors, policy_network
from simapp.models.metadata import MAX_METADATA_BYTES, PPO, Metadata, parse_metadata
from simapp.models.weights import check_shapes, load_weights
from simapp.resources import CONFIG
from simapp.settings import Settings
from simapp.sim.tracks import find_track
from simapp.training import store
from simapp.training.checkpoints import Checkpoints, steps_of, store_checkpoint, whole_checkpoints
from simapp.training.hyperparameters import Hyperparameters, load_hyperparameters, parse_hyperparameters
from simapp.training.initial import random_policy, whole_checkpoint
from simapp.training.ownership import own_run
from simapp.training.processes import Starter, local_processes
from simapp.training.rollout import Rollout
from simapp.training.sandbox import Reward, Sandbox, read_reward
from simapp.training.store import Plan, describe_track, rules_of
from simapp.training.traces import Outputs
from simapp.training.trainer import Progress, Trainer
from simapp.worker.signals import stop_on_signals

type File = str | os.PathLike[str] | Location
_MOST_DEFAULT_WORKERS = 4  # More would mostly wait for the learner.


class _Stopped(BaseException):
    """SIGTERM or Ctrl-C has come."""


def train(
    out: File,
    settings: Settings,
    *,
    reward: File | None = None,
    metadata: File | None = None,
    hyperparameters: File | Mapping[str, Any] | None = None,
    tracks: Sequence[str] = (),
    from_model: Model | None = None,
    from_checkpoint: str | int = "best",
    minutes: float | None = None,
    workers: int | None = None,
    outputs: Outputs | None = None,
    start_workers: Starter = local_processes,
    report: Callable[[Progress], None] = lambda _: None,
) -> Progress:
    """Train with PPO in the folder or s3:// prefix `out`, or resume the same run there.

    `settings` are of the kind "training", and name the track unless `tracks` does. A `reward` that is a
    Location or in S3 counts as coming from a store. `metadata` defaults to that of `from_model`, or ours.
    `workers` are started by `start_workers` and write to `outputs`; with 0, NUM_WORKERS others are expected.
    SIGTERM or Ctrl-C ends the call early, with `stopped` set.
    """
    deadline = time.monotonic() + 60 * (math.inf if minutes is None else minutes)
    if not find_spec("torch"):
        raise missing_extra("train", "Training")
    run, storage, stopping = Location.parse(out), Storage(settings), threading.Event()
    check_folder(run)
    function = read_reward(reward, storage)
    chosen = _hyperparameters(hyperparameters or {}, storage)
    started = _default_workers(settings) if workers is None else workers
    started = min(started, chosen.num_episodes_between_training)
    if started:  # A file that cannot be loaded is refused before anything is written.
        with Sandbox(function, allow_unconfined=settings.allow_unconfined_reward):
            pass
    model = _metadata(metadata, from_model, settings, storage)
    origin = "" if from_model is None else f"{resolve_model(from_model)} {from_checkpoint}"
    plan = _plan(settings, tracks, function, model, origin, started)

    with ExitStack() as stack:
        stack.enter_context(stop_on_signals(stopping.set))
        plan, claim = stack.enter_context(own_run(storage, run, plan, function.source))
        first = None
        if not whole_checkpoints(storage, run):
            first = _first_weights(model, from_model, from_checkpoint, settings, storage)
            plan = replace(plan, first=first[1])
        storage.write(run / store.REWARD, function.source)
        storage.write(run / store.HYPERPARAMETERS, chosen.to_json())
        plan.write(storage, run)
        if first:
            store_checkpoint(storage, run, model, *first, claim.check)
        del first
        checkpoints = Checkpoints(storage, run, model, claim.check)

        rollouts = [Rollout(run, settings, index, outputs, function) for index in range(started)]
        tend = stack.enter_context(start_workers(rollouts))

        def check() -> None:
            if stopping.is_set():
                raise _Stopped
            tend()

        trainer = Trainer(storage, run, plan, model, checkpoints, check, report)
        report(trainer.progress)
        try:
            _learn(trainer, settings, chosen, deadline)
        except _Stopped:
            trainer.progress.stopped = True
        except UserError:
            checkpoints.finish()
            raise
        else:
            checkpoints.finish()

        from simapp.training.plot import plot_training

        storage.write(run / store.PLOT, plot_training(trainer.progress))
    return trainer.progress


def _learn(trainer: Trainer, settings: Settings, hyperparameters: Hyperparameters, deadline: float) -> None:
    # By default torch's idle threads spin, which takes the cores from a worker that is evaluating.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    from simapp.training.learner import Learner

    newest = trainer.checkpoints.newest
    weights = load_weights(trainer.run, newest.number, settings=settings, storage=trainer.storage)
    learner = Learner(weights.metadata, weights.tensors, hyperparameters, settings.seed + newest.number)
    del weights
    trainer.train(learner, deadline, hyperparameters.term_cond_max_episodes)


def _default_workers(settings: Settings) -> int:
    return settings.num_workers if settings.num_workers > 1 else min(usable_cores(), _MOST_DEFAULT_WORKERS)


def _hyperparameters(given: File | Mapping[str, Any], storage: Storage) -> Hyperparameters:
    if isinstance(given, Mapping):
        return load_hyperparameters(given)
    return parse_hyperparameters(storage.read(Location.parse(given), limit=MAX_METADATA_BYTES), str(given))


def _metadata(file: File | None, from_model: Model | None, settings: Settings, storage: Storage) -> Metadata:
    if file is None and from_model is not None:
        metadata = with_model(from_model, read_metadata, settings, storage)
    else:
        location = Location.parse(file or CONFIG / "model_metadata.json")
        metadata = parse_metadata(storage.read(location, limit=MAX_METADATA_BYTES), str(location))
    if metadata.algorithm != PPO:
        raise UserError(
            f"{file or from_model} is for {metadata.algorithm}, and simapp trains only {PPO} models."
        )
    return metadata


def _plan(
    settings: Settings,
    names: Sequence[str],
    reward: Reward,
    metadata: Metadata,
    origin: str,
    started: int,
) -> Plan:
    tracks = [find_track(replace(settings, world_name=name)) for name in names or [settings.world_name]]
    rules, workers = rules_of(settings), started or settings.num_workers
    identity = {
        "reward function": _digest(reward.source),
        "metadata": _digest(metadata.to_json()),
        "set of tracks": [track.digest for track in tracks],
        "starting model": _digest(origin.encode()),
    }
    identity |= rules
    return Plan(
        identity, rules, list(map(describe_track, tracks)), workers, started, workers > 1, uuid.uuid4().hex
    )


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _first_weights(
    metadata: Metadata, from_model: Model | None, checkpoint: str | int, settings: Settings, storage: Storage
) -> tuple[Tensors, int, int]:
    """Return the tensors, number and step count of the checkpoint from which a run starts."""
    if from_model is None:
        return whole_checkpoint(metadata, random_policy(metadata, settings.seed)), 0, 0
    weights = load_weights(from_model, checkpoint, settings=settings, storage=storage)
    shapes = {name: tensor.shape for name, tensor in weights.tensors.items()}
    check_shapes(shapes, policy_network(metadata).shapes, str(from_model))
    name = weights.source.checkpoint
    number = int(digits) + 1 if (digits := name.partition("_")[0]).isdecimal() else 1
    return whole_checkpoint(metadata, weights.tensors), number, steps_of(name)
