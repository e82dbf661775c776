"""model_metadata.json: a model's sensors, network, algorithm and actions."""

import json
import reprlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NoReturn

from simapp.errors import UserError, misnamed, suggest
from simapp.models.actions import ContinuousActions, DiscreteActions
from simapp.resources import schema
from simapp.sim.kit import CAMERAS, DISCRETIZED_LIDAR, LIDAR_RAYS, LIDARS, Kit, LidarConfig
from simapp.validation import CORRECT_THE_JSON, validator

METADATA = "model_metadata.json"
MAX_METADATA_BYTES = 1 << 20
MAX_VALUES_PER_SECTOR = 256

SHALLOW, FIVE_LAYER, DEEP = NETWORKS = (
    "DEEP_CONVOLUTIONAL_NETWORK_SHALLOW",
    "DEEP_CONVOLUTIONAL_NETWORK",
    "DEEP_CONVOLUTIONAL_NETWORK_DEEP",
)
PPO, SAC = ALGORITHMS = ("clipped_ppo", "sac")
DISCRETE, CONTINUOUS = ACTION_SPACE_TYPES = ("discrete", "continuous")
VERSION_1_CAMERA = "observation"
_OTHER_NAMES = {"algorithm": "training_algorithm", "network": "neural_network"}


@dataclass(frozen=True)
class Metadata:
    """What a model is. `content` is the file that it was read from, if any."""

    kit: Kit
    actions: DiscreteActions | ContinuousActions
    network: str = SHALLOW
    algorithm: str = PPO
    content: bytes = field(default=b"", repr=False, compare=False)

    def to_mapping(self) -> dict[str, Any]:
        """Return the file's keys in the strict form that the physical car needs."""
        mapping: dict[str, Any] = {}
        if isinstance(self.actions, DiscreteActions):
            mapping["action_space"] = [
                {"steering_angle": steering, "speed": speed, "index": index}
                for index, (steering, speed) in enumerate(self.actions.choices)
            ]
        else:
            bounds = {"steering_angle": self.actions.steering, "speed": self.actions.speed}
            mapping["action_space"] = {key: {"low": low, "high": high} for key, (low, high) in bounds.items()}
        # The car sizes any lidar input from this key, so it must be absent where it has no meaning.
        if self.kit.lidar == DISCRETIZED_LIDAR:
            mapping["lidar_config"] = asdict(self.kit.lidar_config)
        return mapping | {
            "action_space_type": DISCRETE if isinstance(self.actions, DiscreteActions) else CONTINUOUS,
            "sensor": list(self.kit.shapes),
            "neural_network": self.network,
            "training_algorithm": self.algorithm,
            "version": str(self.kit.version),
        }

    def to_json(self) -> bytes:
        return json.dumps(self.to_mapping(), indent=2).encode() + b"\n"


def parse_metadata(content: bytes, source: str) -> Metadata:
    """Read the file with upstream's defaults. `source` names it in a UserError."""
    try:
        fields = _checked_json(content)
        algorithm = _one_of(ALGORITHMS, "training_algorithm", fields.get("training_algorithm", PPO).lower())
        network = _one_of(NETWORKS, "neural_network", fields.get("neural_network", SHALLOW))
        return Metadata(_kit(fields), _actions(fields, algorithm), network, algorithm, content)
    except ValueError as error:
        raise UserError(f"{source}: {error}", fault_code=13) from error


def _checked_json(content: bytes) -> dict[str, Any]:
    if len(content) > MAX_METADATA_BYTES:
        raise ValueError(f"it is above the limit of {MAX_METADATA_BYTES:,} bytes. Is it the right file?")
    try:
        fields = json.loads(content, parse_constant=_refuse_constant)
        problem = next(iter(validator(schema("model_metadata")).iter_errors(fields)), None)
    except RecursionError:
        raise ValueError("it is nested too deeply. Is it the right file?") from None
    except ValueError as error:
        raise ValueError(f"it is not valid JSON: {error}. {CORRECT_THE_JSON}") from error
    if problem is None:
        # Such a slip would quietly give a default, such as another version's car.
        for name, meant in misnamed(fields, schema("model_metadata")["properties"], _OTHER_NAMES).items():
            raise ValueError(f'"{name}" is not a key. Name it "{meant}", or remove it for the default.')
        return dict(fields)
    where = problem.json_path.removeprefix("$").removeprefix(".") or "the file"
    found = problem.message if problem.validator == "required" else f"it is {reprlib.repr(problem.instance)}"
    rule: Any = problem.schema
    raise ValueError(f"{where} must be {rule['description']}, but {found}.")


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a number")


def _one_of(choices: Sequence[str], key: str, text: str) -> str:
    if (word := text.strip()) not in choices:
        raise ValueError(
            f"{key} cannot be {word[:80]!r}. Use {', '.join(choices)}.{suggest(word[:80], choices)}"
        )
    return word


def _kit(fields: dict[str, Any]) -> Kit:
    version = int(float(fields.get("version", 2 if "sensor" in fields else 1)))
    lidar_config = _lidar_config(asdict(LidarConfig()) | fields.get("lidar_config", {}))
    if version < 2:
        return Kit(VERSION_1_CAMERA, None, lidar_config, version=1)
    sensors = [_one_of(CAMERAS + LIDARS, "a sensor", name) for name in fields.get("sensor", [])]
    cameras = [name for name in sensors if name in CAMERAS]
    lidars = [name for name in sensors if name in LIDARS]
    if len(cameras) != 1 or len(lidars) > 1:
        expected = schema("model_metadata")["properties"]["sensor"]["description"]
        raise ValueError(f"sensor must be {expected}, but it is {sensors or 'missing'}.")
    return Kit(cameras[0], lidars[0] if lidars else None, lidar_config, version)


def _lidar_config(config: dict[str, Any]) -> LidarConfig:
    sectors, values = int(float(config["num_sectors"])), int(float(config["num_values_per_sector"]))
    if sectors < 1 or LIDAR_RAYS % sectors:
        raise ValueError(f"lidar_config.num_sectors must divide {LIDAR_RAYS}, but it is {sectors}.")
    if not 1 <= values <= MAX_VALUES_PER_SECTOR:
        raise ValueError(
            f"lidar_config.num_values_per_sector must be 1 to {MAX_VALUES_PER_SECTOR}, but it is {values}."
        )
    return LidarConfig(sectors, values, min(max(float(config["clipping_dist"]), 0.15), 12.0))


def _actions(fields: dict[str, Any], algorithm: str) -> DiscreteActions | ContinuousActions:
    space = fields["action_space"]
    kind = _one_of(ACTION_SPACE_TYPES, "action_space_type", fields.get("action_space_type", DISCRETE).lower())
    if kind != (written_as := DISCRETE if isinstance(space, list) else CONTINUOUS):
        raise ValueError(
            f'action_space is written as a {written_as} one. Set "action_space_type": "{written_as}".'
        )
    if kind == DISCRETE:
        if algorithm == SAC:
            raise ValueError(f"sac needs a continuous action_space. With a discrete one, use {PPO}.")
        return DiscreteActions(tuple((float(row["steering_angle"]), float(row["speed"])) for row in space))
    bounds = {
        key: (float(space[key]["low"]), float(space[key]["high"])) for key in ("steering_angle", "speed")
    }
    for key, (low, high) in bounds.items():
        if low >= high:
            raise ValueError(
                f"action_space.{key} must have low below high, but they are {low:g} and {high:g}."
            )
    return ContinuousActions(bounds["steering_angle"], bounds["speed"], squashed=algorithm == SAC)
