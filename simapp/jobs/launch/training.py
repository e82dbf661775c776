"""Training under a launcher: deepracer-for-cloud's trainer and workers, and SageMaker's one container."""

import logging
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from simapp.cloud.storage import Storage
from simapp.errors import GenericNonFatalException
from simapp.jobs.launch.commands import Launch, LauncherError
from simapp.jobs.launch.params import BAD_KEYS
from simapp.jobs.launch.plan import Plan
from simapp.jobs.launch.watch import Stop
from simapp.jobs.train import train
from simapp.locations import Location
from simapp.models.export import car_archive
from simapp.models.graph import write_graph
from simapp.models.metadata import MAX_METADATA_BYTES, METADATA
from simapp.models.pointers import CAR_GRAPH
from simapp.models.weights import load_weights
from simapp.resources import schema
from simapp.training.hyperparameters import parse_hyperparameters
from simapp.training.rollout import Rollout
from simapp.training.sandbox import read_reward
from simapp.training.traces import Outputs
from simapp.training.trainer import Progress
from simapp.worker.handler import Abandoned

_log = logging.getLogger(__name__)


def run_training(launch: Launch, plan: Plan, storage: Storage, stop: Stop) -> None:
    """A signal is how launchers end a training, so here it is no failure."""
    if len(plan.racers) > 1:
        raise LauncherError(f"{plan.params.source} names several cars, and training takes one.", BAD_KEYS)
    (car,) = plan.racers
    run, outputs = car.model, Outputs(car.simtrace, car.metrics)
    reward = _file(run, plan.params.required("REWARD_FILE_S3_KEY")[0])
    if launch.command in ("run", "multi"):
        function = read_reward(reward, storage)
        with suppress(Abandoned):
            Rollout(run, plan.settings, launch.worker_index, outputs, function, own_rules=True).run(
                stop.check
            )
        return

    given = launch.hyperparameters if launch.command == "train" else _trainer_service(launch, run, storage)
    metadata = given.get("model_metadata_s3_key") or plan.params.required("MODEL_METADATA_FILE_S3_KEY")[0]
    pretrained = None
    if prefix := given.get("pretrained_s3_prefix"):
        pretrained = Location(given.get("pretrained_s3_bucket") or run.bucket, "") / str(prefix)
    train(
        run,
        plan.settings,
        reward=reward,
        metadata=_file(run, metadata),
        hyperparameters={key: given.get(key) for key in schema("hyperparameters")["properties"]},
        from_model=pretrained,
        from_checkpoint=str(given.get("pretrained_checkpoint") or "best").lower(),
        # Several workers would number their folders, and DeepRacer on AWS looks in none of those.
        workers=1 if launch.command == "train" else 0,
        outputs=outputs,
        report=_Reporter(),
    )
    _pack_for_car(launch, plan, storage)


def _file(run: Location, key: str) -> Location:
    return Location.parse(key) if "://" in key else Location(run.bucket, "") / key


def _trainer_service(launch: Launch, run: Location, storage: Storage) -> dict[str, Any]:
    """Return the hyperparameters that deepracer-for-cloud's trainer service would hand to SageMaker."""
    variable = launch.variables.get
    file = _file(run, variable("HYPERPARAMETER_FILE_S3_KEY", "custom_files/hyperparameters.json"))
    given = asdict(parse_hyperparameters(storage.read(file, limit=MAX_METADATA_BYTES), str(file)))
    given["max_memory_steps"] = variable("MAX_MEMORY_STEPS", given["max_memory_steps"])
    given["model_metadata_s3_key"] = variable("MODELMETADATA_FILE_S3_KEY")
    if variable("PRETRAINED", "").lower() in ("yes", "true", "t", "1"):
        given["pretrained_s3_bucket"] = variable("PRETRAINED_S3_BUCKET")
        given["pretrained_s3_prefix"] = launch.need("PRETRAINED_S3_PREFIX")
        given["pretrained_checkpoint"] = variable("PRETRAINED_CHECKPOINT")
    return given


class _Reporter:
    """Logs each checkpoint once, when its evaluation has come."""

    _newest = -1

    def __call__(self, progress: Progress) -> None:
        for each in progress.iterations:
            if each.evaluation and each.checkpoint > self._newest:
                self._newest = each.checkpoint
                _log.info(
                    "Checkpoint %d: %.0f%% of a lap in evaluation. The best is %d.",
                    *(each.checkpoint, each.evaluation["progress"], progress.best),
                )


def _pack_for_car(launch: Launch, plan: Plan, storage: Storage) -> None:
    """SageMaker makes the archive itself, from its model folder. The checkpoints are safe either way."""
    run = plan.racers[0].model
    try:
        weights = load_weights(run, "best", settings=plan.settings, storage=storage)
        if launch.command == "train":
            folder = Location.parse(launch.variables.get("SM_MODEL_DIR", "/opt/ml/model"))
            storage.write(folder / METADATA, weights.metadata.to_json())
            storage.write(folder / CAR_GRAPH, write_graph(weights.metadata, weights.tensors))
        else:
            storage.write(run / "output/model.tar.gz", car_archive(weights.metadata, weights.tensors))
    except GenericNonFatalException as error:
        _log.warning("The model was not packed for the car. Try `simapp export %s`. %s", run, error)
