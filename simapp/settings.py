"""One typed, frozen object that holds every setting, built once from parsed mappings."""

import math
import os
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any

import platformdirs
import yaml

from simapp.errors import UserError, suggest
from simapp.locations import local_path
from simapp.resources import CONFIG, schema
from simapp.validation import validator

_BOOLEANS = {"true": True, "yes": True, "on": True, "1": True}
_BOOLEANS |= {"false": False, "no": False, "off": False, "0": False}
OTHER_NAMES = {"track": "WORLD_NAME", "world": "WORLD_NAME", "laps": "NUMBER_OF_TRIALS"}
# Upstream reads these without a prefix, and botocore ignores them.
_UPSTREAM_VARIABLES = {
    "APP_REGION": "AWS_REGION",
    "AWS_REGION": "AWS_REGION",
    "S3_ENDPOINT_URL": "S3_ENDPOINT_URL",
    "SQS_ENDPOINT_URL": "SQS_ENDPOINT_URL",
    "S3_KMS_CMK_ARN_ENV": "S3_KMS_CMK_ARN",
}


@dataclass(frozen=True)
class Settings:
    """Upstream's YAML keys and our own, in lower case. schemas/settings.json describes each."""

    world_name: str
    track_direction_clockwise: bool | None
    reverse_dir: bool
    race_type: str
    number_of_trials: int
    is_continuous: bool
    number_of_resets: int
    off_track_penalty: float
    collision_penalty: float
    race_duration: float | None
    num_sectors: int
    start_pos_offset: float
    start_position_offset: float
    number_of_reverse_counts: int
    reset_behind_dist: float
    enable_mercy_reset: bool
    max_resets_after_crash: int
    reset_ahead_dist: float
    done_condition: str
    park_positions: tuple[tuple[float, float], ...]
    park_location: str
    enable_domain_randomization: bool
    generation: str | None
    seed: int
    eval_checkpoint: str
    number_of_obstacles: int
    object_positions: tuple[tuple[float, float], ...]
    min_distance_between_obstacles: float
    randomize_obstacle_locations: bool
    obstacle_type: str
    is_obstacle_bot_car: bool
    number_of_bot_cars: int
    bot_car_speed: float
    min_distance_between_bot_cars: float
    randomize_bot_car_locations: bool
    is_lane_change: bool
    lower_lane_change_time: float
    upper_lane_change_time: float
    lane_change_distance: float
    penalty_seconds: float
    change_start_position: bool
    round_robin_advance_dist: float
    alternate_driving_direction: bool
    num_workers: int
    min_eval_trials: int
    best_model_metric: str
    allow_unconfined_reward: bool
    video: bool
    camera_main_enable: bool
    camera_sub_enable: bool
    aws_region: str | None
    s3_endpoint_url: str | None
    sqs_endpoint_url: str | None
    s3_kms_cmk_arn: str | None
    sqs_queue_url: str | None
    dead_letter_queue_url: str | None
    visibility_timeout: int
    max_deliveries: int
    allowed_locations: tuple[str, ...]
    event_location: str | None
    worlds: Path
    cache_dir: Path
    cache_size_mb: int

    def to_mapping(self) -> dict[str, Any]:
        """Return the settings as JSON values under their keys, as `load_settings` reads them."""
        return {name.upper(): _plain(value) for name, value in asdict(self).items()}

    def of_race(self) -> dict[str, Any]:
        """Return the part of `to_mapping` that decides a race's outcome, which holds no addresses."""
        rules = schema("settings")["properties"]
        return {key: value for key, value in self.to_mapping().items() if rules[key].get("x-race")}


def load_settings(*layers: Mapping[str, Any], kind: str = "league") -> Settings:
    """Lay mappings over the defaults for a kind of job; later wins. Keys may be in any letter case.

    A value may be native or text, and an empty one counts as not given. One error names every problem.
    """
    rules = schema("settings")["properties"]
    values = _defaults()["league"] | _defaults()[kind]
    problems = []
    for layer in layers:
        for name, value in layer.items():
            key = str(name).strip().upper()
            if key not in rules:
                problems.append(
                    f"{name} is not a setting.{suggest(OTHER_NAMES.get(key.lower(), key), rules)}"
                )
            elif value is not None and value != "":
                values[key] = converted(value, rules[key])
    for key in sorted({str(error.path[0]) for error in validator(schema("settings")).iter_errors(values)}):
        problems.append(f"{key} cannot be {values[key]!r}. {expectation(values[key], rules[key])}")
    if problems := problems or _conflicts(values):
        raise UserError("\n".join(problems))

    values["EVAL_CHECKPOINT"] = values["EVAL_CHECKPOINT"].lower()
    values["WORLDS"] = local_path(values["WORLDS"] or platformdirs.user_data_path("simapp") / "worlds")
    values["CACHE_DIR"] = local_path(values["CACHE_DIR"] or platformdirs.user_cache_path("simapp"))
    return Settings(**{key.lower(): _frozen(value) for key, value in values.items()})


def environment_layer(environment: Mapping[str, str] = os.environ) -> dict[str, str]:
    """Return the settings given as SIMAPP_<KEY> or as one of upstream's variables."""
    keys = schema("settings")["properties"]
    variables = _UPSTREAM_VARIABLES | {f"SIMAPP_{key}": key for key in keys}
    return {key: environment[variable] for variable, key in variables.items() if environment.get(variable)}


@cache
def _defaults() -> dict[str, dict[str, Any]]:
    return dict(yaml.load((CONFIG / "defaults.yaml").read_bytes(), yaml.CSafeLoader))


def _type(rule: Mapping[str, Any]) -> str:
    return str(rule["type"] if isinstance(rule["type"], str) else rule["type"][0])


def converted(value: Any, rule: Mapping[str, Any]) -> Any:
    """Convert a value to its rule's type, or to text, which the schema then refuses."""
    kind = _type(rule)
    if kind == "array":
        if not isinstance(value, list | tuple):
            separators = ";" if _type(rule["items"]) == "array" else r"[,;\s]"
            value = [part for part in re.split(separators, str(value)) if part.strip()]
        return [converted(item, rule["items"]) for item in value]
    if isinstance(value, list | tuple) and len(value) == 1:
        value = value[0]
    if isinstance(value, list | tuple | dict):
        return [] if value == [] else "[several values]"
    text = str(value).strip()
    if kind == "boolean":
        return _BOOLEANS.get(text.lower(), text)
    if kind == "string":
        return next((word for word in rule.get("enum", ()) if word and word.lower() == text.lower()), text)
    try:
        number = float(text)
    except ValueError:
        return text
    if not math.isfinite(number):
        return text
    return int(number) if kind == "integer" and number.is_integer() else number


def expectation(value: Any, rule: Mapping[str, Any]) -> str:
    if "enum" in rule:
        words = [word for word in rule["enum"] if word]
        return f"Use one of {', '.join(words)}.{suggest(str(value), words)}"
    if "maximum" in rule:
        noun = "a whole number" if _type(rule) == "integer" else "a number"
        return f"Use {noun} from {rule['minimum']} to {rule['maximum']}."
    if rule.get("pattern", "").startswith("^http"):
        return "Use a URL that starts with http:// or https://."
    return "Use true or false." if _type(rule) == "boolean" else f"It means: {rule['description']}"


def _conflicts(values: Mapping[str, Any]) -> list[str]:
    problems = []
    if values["LOWER_LANE_CHANGE_TIME"] > values["UPPER_LANE_CHANGE_TIME"]:
        problems.append("LOWER_LANE_CHANGE_TIME must not be above UPPER_LANE_CHANGE_TIME.")
    if any(not 0 <= fraction <= 1 for fraction, _ in values["OBJECT_POSITIONS"]):
        problems.append(
            'Each of OBJECT_POSITIONS must start with a lap fraction from 0 to 1, as in "0.25, 1".'
        )
    return problems


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return list(map(_plain, value))
    return str(value) if isinstance(value, Path) else value
