"""From a launcher's YAML file to the settings and the cars of its job."""

import logging
from dataclasses import dataclass, replace

from simapp.cloud.storage import Storage
from simapp.errors import UserError
from simapp.jobs.launch.commands import EVALUATION, TRAINING, VIRTUAL_EVENT, Launch, LauncherError
from simapp.jobs.launch.params import BAD_KEYS, MAX_PARAMS_BYTES, Params, parse_params
from simapp.jobs.names import default_alias
from simapp.locations import Location
from simapp.messages import COLOURS, Racer
from simapp.settings import Settings, environment_layer, load_settings
from simapp.sim.tracks import properly_spelt

# The beginnings of the locations and names that each kind of job has no use for.
_UNUSED = {
    EVALUATION: ("SAGEMAKER_", "MODEL_METADATA_", "REWARD_"),
    TRAINING: ("MODEL_S3_", "MP4_", "VIDEO_", "CAR_COLOR", "DISPLAY_NAME", "RACER_NAME", "MODEL_NAME"),
    VIRTUAL_EVENT: ("",),
}
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    """A virtual event has no `racers`, because its queue brings them. Training has one."""

    settings: Settings
    params: Params
    racers: tuple[Racer, ...]


def fetch_plan(launch: Launch, storage: Storage) -> Plan:
    try:
        location = launch.folder / _yaml_name(launch, storage)
        return plan_job(launch, parse_params(storage.read(location, limit=MAX_PARAMS_BYTES), str(location)))
    except UserError as error:
        raise LauncherError(str(error), error.fault_code if type(error) is UserError else 0) from error


def _yaml_name(launch: Launch, storage: Storage) -> str:
    """deepracer-for-cloud names no file to its trainer, and numbers the files if each worker has its own."""
    if launch.command != "trainer" or "S3_YAML_NAME" in launch.variables:
        return launch.need("S3_YAML_NAME")
    names = ("training_params.yaml", "training_params_1.yaml")
    written = {entry.name: entry.modified for entry in storage.list(launch.folder)}
    return max(names, key=lambda name: written.get(name, 0))


def plan_job(launch: Launch, params: Params) -> Plan:
    """Unknown keys only warn, as a launcher may be newer than simapp."""
    if idle := [*params.idle, *(key for key in params.job if key.startswith(_UNUSED[launch.kind]))]:
        _log.info("These keys of %s have no effect on this job: %s.", params.source, ", ".join(idle))
    for problem in params.unknown:
        _log.warning("Ignored in %s: %s", params.source, problem)
    settings = _settings(launch, params)
    if launch.kind == VIRTUAL_EVENT:
        if not settings.sqs_queue_url:
            raise UserError(f"{params.source} needs a value for SQS_QUEUE_URL.", fault_code=BAD_KEYS)
        event = settings.event_location or str(launch.folder)
        return Plan(replace(settings, event_location=event), params, ())
    return Plan(
        settings, params, _racers(params, "MODEL" if launch.kind == EVALUATION else "SAGEMAKER_SHARED")
    )


def _settings(launch: Launch, params: Params) -> Settings:
    variable = {"WORLD_NAME": launch.variables.get("WORLD_NAME")}
    layers = (variable, params.settings, environment_layer(launch.variables))
    if not any(layer.get("WORLD_NAME") for layer in layers):
        raise UserError(f"{params.source} needs a value for WORLD_NAME.", fault_code=BAD_KEYS)
    settings = load_settings(*layers, kind=launch.kind)
    world = properly_spelt(settings.world_name)
    # The variable may add a direction's suffix.
    if (named := variable["WORLD_NAME"]) and not named.lower().startswith(world.lower()):
        _log.warning("The track is %s, although the variable WORLD_NAME says %s.", world, named)
    return replace(settings, world_name=world, aws_region=settings.aws_region and settings.aws_region.lower())


def _racers(params: Params, model: str) -> tuple[Racer, ...]:
    for key in (f"{model}_S3_PREFIX", "METRICS_S3_BUCKET", "METRICS_S3_OBJECT_KEY"):
        params.required(key)
    cars = len(params.required(f"{model}_S3_BUCKET"))
    for key, values in params.job.items():
        if "_S3_" in key and len(values) not in (0, cars):
            raise UserError(
                f"{params.source} has {len(values)} of {key} and {cars} of {model}_S3_BUCKET. "
                "Give one of each for each car.",
                fault_code=BAD_KEYS,
            )
    racers = tuple(_racer(params, model, car) for car in range(cars))
    for output in ("metrics", "simtrace", "video"):
        places = [place for racer in racers if (place := getattr(racer, output))]
        if len(set(places)) < len(places):
            message = f"{params.source} sends the {output} of two cars to one place. Give each its own."
            raise UserError(message, fault_code=BAD_KEYS)
    return racers


def _racer(params: Params, model: str, car: int) -> Racer:
    def value(key: str) -> str:
        return params.of_car(key, car)

    def output(bucket: str, prefix: str) -> Location | None:
        return Location(value(bucket), "") / value(prefix) if value(bucket) else None

    folder = Location(value(f"{model}_S3_BUCKET"), "") / value(f"{model}_S3_PREFIX")
    caption = params.of_car("VIDEO_JOB_TYPE", 0).upper()
    shown = {"": "DISPLAY_NAME", "RACING": "RACER_NAME"}.get(caption, "MODEL_NAME")
    colour = value("CAR_COLOR").capitalize()
    return Racer(
        alias=value(shown) or value("RACER_NAME") or default_alias(folder),
        model=folder,
        metrics=Location(value("METRICS_S3_BUCKET"), value("METRICS_S3_OBJECT_KEY")),
        status=None,
        simtrace=output("SIMTRACE_S3_BUCKET", "SIMTRACE_S3_PREFIX"),
        video=output("MP4_S3_BUCKET", "MP4_S3_OBJECT_PREFIX"),
        colour=colour if colour in COLOURS else "Black",
    )
