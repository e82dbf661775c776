"""Upstream's container commands, and the variables that go with each."""

import json
import os
import socket
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any

from simapp.errors import GenericNonFatalException, suggest
from simapp.locations import Location

EVALUATION, VIRTUAL_EVENT, TRAINING = "evaluation", "virtual_event", "training"
_KINDS = {"evaluation": EVALUATION, "virtual_event": VIRTUAL_EVENT, "distributed_training": TRAINING}
# The variables <name>_S3_BUCKET and <name>_S3_PREFIX give the folder of each kind's YAML file.
_FOLDERS = {EVALUATION: "MODEL", VIRTUAL_EVENT: "YAML", TRAINING: "SAGEMAKER_SHARED"}
_VARIABLES = {
    "aws_region": "APP_REGION",
    "world_name": "WORLD_NAME",
    "s3_bucket": "YAML_S3_BUCKET",
    "s3_prefix": "YAML_S3_PREFIX",
    "s3_yaml_name": "S3_YAML_NAME",
    "s3_kms_cmk_arn": "S3_KMS_CMK_ARN_ENV",
    "heartbeat_s3_location": "HEARTBEAT_S3_LOCATION",
    "crash_status_file_name": "CRASH_STATUS_FILE_NAME",
}
_NO_YAML = 72
WORKERS_FILE = Path("/mnt/comms/workers")


class LauncherError(GenericNonFatalException):
    """The command, the variables or the YAML file is at fault. The platform wrote those, so it is a 500."""

    def __init__(self, error_msg: str, fault_code: int = 0) -> None:
        super().__init__(error_msg)
        self.fault_code = fault_code


@dataclass(frozen=True)
class Launch:
    """`command` is run, multi, trainer or train. Only the last, SageMaker's, has `hyperparameters`.

    A rollout worker with no `worker_index` takes the first that is free.
    """

    command: str
    launch_file: str
    variables: dict[str, str]
    hyperparameters: dict[str, Any] = field(default_factory=dict)
    worker_index: int | None = None

    @property
    def kind(self) -> str:
        name = self.launch_file.removesuffix(".py").removesuffix(".launch")
        if name not in _KINDS:
            files = [f"{known}.launch.py" for known in _KINDS]
            hint = suggest(self.launch_file, files) or f" Use {', '.join(files)}."
            raise LauncherError(f"{self.launch_file} is not a launch file.{hint}")
        return _KINDS[name]

    @property
    def folder(self) -> Location:
        """Where the YAML file and the crash file are."""
        name = {"train": "YAML", "trainer": "MODEL"}.get(self.command) or _FOLDERS[self.kind]
        return Location(self.need(f"{name}_S3_BUCKET"), "") / self.need(f"{name}_S3_PREFIX")

    def need(self, variable: str) -> str:
        if variable in self.variables:
            return self.variables[variable]
        names = {variable: f"hyperparameter {name}" for name, variable in _VARIABLES.items()}
        what = names[variable] if self.command == "train" else f"variable {variable}"
        raise LauncherError(f"This job needs the {what}, which is missing or empty.", _NO_YAML)


def is_launch(words: Sequence[str]) -> bool:
    return _command(words) is not None


def read_launch(words: Sequence[str]) -> Launch:
    # Launchers pass an option that is not set as an empty string.
    variables = {name: value.strip() for name, value in os.environ.items() if value.strip()}
    command, *rest = _command(words) or []
    given = _sagemaker_hyperparameters(variables) if command == "train" else {}
    variables |= {variable: str(given[name]) for name, variable in _VARIABLES.items() if given.get(name)}
    launch_file = " ".join(rest) or given.get("simulation_launch_file") or "distributed_training.launch.py"
    return Launch(command, str(launch_file), variables, given)


def placed(launch: Launch) -> Launch:
    """Give a rollout worker its index and, where each has its own, its YAML file and world."""
    variables = launch.variables
    if launch.kind != TRAINING or launch.command not in ("run", "multi"):
        return launch
    try:
        if launch.command == "run":
            index = int(variables.get("ROLLOUT_IDX", 0))
        elif "DOCKER_REPLICA_SLOT" in variables:
            index = int(variables["DOCKER_REPLICA_SLOT"]) - 1
        elif "MULTI_CONFIG" in variables:
            with WORKERS_FILE.open("a") as workers:
                workers.write(f"{socket.gethostname()}\n")
            index = list(dict.fromkeys(WORKERS_FILE.read_text().split())).index(socket.gethostname())
        else:
            return launch
        if index < 0:
            raise ValueError(f"its index is {index}")
        if launch.command == "multi" and "MULTI_CONFIG" in variables:
            own = json.loads(variables["MULTI_CONFIG"])["multi_config"][index]
            variables = variables | {"S3_YAML_NAME": own["config_file"], "WORLD_NAME": own["world_name"]}
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise LauncherError(
            f"Cannot tell which worker this is: {error}. Check ROLLOUT_IDX, DOCKER_REPLICA_SLOT and "
            f"MULTI_CONFIG. The last, without a slot, needs to write {WORKERS_FILE}."
        ) from error
    return replace(launch, variables=variables, worker_index=index)


def _command(words: Sequence[str]) -> list[str] | None:
    """Upstream's commands name scripts inside its image. Here they are only recognised, never run."""
    if words and PurePosixPath(words[0]).name == "run.sh":
        words = words[1:] or ["run"]
    if list(words) == ["train"] or (words and words[0] in ("run", "multi")):
        return list(words)
    return ["trainer"] if words and words[-1].endswith("rl_coach/start.py") else None


def _sagemaker_hyperparameters(variables: dict[str, str]) -> dict[str, Any]:
    """SageMaker writes a file. Its training toolkit, where there is one, also sets the two variables."""
    path = Path(variables.get("SM_INPUT_CONFIG_DIR", "/opt/ml/input/config"), "hyperparameters.json")
    try:
        if "SM_HPS" in variables:
            pairs = json.loads(variables["SM_HPS"])
        elif "SM_USER_ARGS" in variables:
            words = json.loads(variables["SM_USER_ARGS"])
            pairs = zip((name.removeprefix("--") for name in words[::2]), words[1::2], strict=True)
        else:
            pairs = json.loads(path.read_bytes())
        return {name: _unquoted(value) for name, value in dict(pairs).items()}
    except (OSError, ValueError, TypeError, AttributeError, RecursionError) as error:
        raise LauncherError(
            f"`train` alone is SageMaker's command, and needs a JSON object in SM_HPS or {path}: {error}. "
            "For simapp's own training, see `train --help`."
        ) from error


def _unquoted(value: Any) -> Any:
    """SageMaker's SDK encodes each text as JSON once more. Its plain API does not."""
    if isinstance(value, str) and value.startswith('"'):
        with suppress(ValueError):
            return json.loads(value)
    return value
