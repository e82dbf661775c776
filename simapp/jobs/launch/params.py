"""A launcher's YAML file, sorted into settings, locations, names, and keys that have no effect."""

from dataclasses import dataclass
from typing import Any

from simapp.errors import UserError, suggest
from simapp.jobs.launch.typed_yaml import parse_yaml
from simapp.resources import schema

MAX_PARAMS_BYTES = 1 << 20
BAD_KEYS = 47  # Upstream's fault code for a missing key, or lists of unequal length.

# What a job reads and writes, and how its cars look. In an evaluation each holds one value for each car.
_JOB_KEYS = (
    *("MODEL_S3_BUCKET", "MODEL_S3_PREFIX", "SAGEMAKER_SHARED_S3_BUCKET", "SAGEMAKER_SHARED_S3_PREFIX"),
    *("MODEL_METADATA_FILE_S3_KEY", "REWARD_FILE_S3_KEY", "METRICS_S3_BUCKET", "METRICS_S3_OBJECT_KEY"),
    *("SIMTRACE_S3_BUCKET", "SIMTRACE_S3_PREFIX", "MP4_S3_BUCKET", "MP4_S3_OBJECT_PREFIX"),
    *("CAR_COLOR", "DISPLAY_NAME", "RACER_NAME", "MODEL_NAME", "VIDEO_JOB_TYPE"),
)
_IDLE_KEYS = (
    *("JOB_TYPE", "BODY_SHELL_TYPE", "CAR_NAME", "LEADERBOARD_TYPE", "LEADERBOARD_NAME"),
    *("MAIN_CAMERA", "SUB_CAMERA", "ENABLE_EXTRA_KVS_OVERLAY"),
    *("KINESIS_VIDEO_STREAM_NAME", "KINESIS_WEBRTC_SIGNALING_CHANNEL_NAME"),
    *("ENABLE_EPISODE_SIMTRACE", "SIMTRACE_EPISODE_S3_PREFIX", "ENABLE_FIREHOSE_UPLOAD"),
    *("IS_PROFILER_ON", "PROFILER_S3_BUCKET", "PROFILER_S3_PREFIX"),
    *("ROBOMAKER_SIMULATION_JOB_ACCOUNT_ID", "TRAINING_JOB_ARN", "METRIC_NAME", "METRIC_NAMESPACE"),
    *("MULTI_CONFIG", "NUMBER_OF_EPISODES", "TARGET_REWARD_SCORE"),
)


@dataclass(frozen=True)
class Params:
    """`settings` is for `load_settings`. `job` holds locations and names, each as a list of texts.

    `idle` lists upstream's keys that simapp never acts on, and `unknown` has a sentence on each other key.
    """

    source: str
    settings: dict[str, Any]
    job: dict[str, list[str]]
    idle: list[str]
    unknown: list[str]

    def required(self, key: str) -> list[str]:
        if not (values := self.job.get(key)) or not all(values):
            raise UserError(f"{self.source} needs a value for {key}.", fault_code=BAD_KEYS)
        return values

    def of_car(self, key: str, car: int) -> str:
        """Return a car's value, or nothing if the file gives none."""
        return "".join(self.job.get(key, [])[car : car + 1])


def parse_params(content: bytes, source: str) -> Params:
    rules = schema("settings")["properties"]
    params = Params(source, {}, {}, [], [])
    for name, value in parse_yaml(content, source).items():
        key = name.strip().upper()
        if key in rules:
            params.settings[key] = value
        elif key in _JOB_KEYS:
            params.job[key] = _texts(value, f"{key} in {source}")
        elif key in _IDLE_KEYS or key.startswith("FIREHOSE_"):
            params.idle.append(key)
        else:
            params.unknown.append(
                f"{name} is not a setting.{suggest(key, [*rules, *_JOB_KEYS, *_IDLE_KEYS])}"
            )
    return params


def _texts(value: Any, what: str) -> list[str]:
    items = value if isinstance(value, list) else [value]
    if any(isinstance(item, list | dict) for item in items):
        raise UserError(f"{what} must be text, or a list of texts.", fault_code=BAD_KEYS)
    texts = ["" if item is None else str(item).strip() for item in items]
    return texts if any(texts) else []
