"""The simulator as a Gymnasium environment: `gymnasium.make("simapp.env:DeepRacer-v0", track=...)`."""

import json
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from simapp.errors import UserError
from simapp.models.actions import DiscreteActions
from simapp.models.metadata import Metadata, parse_metadata
from simapp.results.chase import Chase
from simapp.settings import environment_layer, load_settings
from simapp.sim.car import MAX_SPEED, MAX_STEERING, MIN_SPEED, STEP
from simapp.sim.kit import FRONT_CAMERA
from simapp.sim.reward import RewardFunction, checked, default_reward, load_reward
from simapp.sim.rules import Status
from simapp.sim.simulation import CALM, Action, Disturbance, Observation, Simulation
from simapp.sim.tracks import find_track

type _File = str | os.PathLike[str]
_ANY_ACTION = {
    "action_space_type": "continuous",
    "action_space": {
        "steering_angle": {"low": -MAX_STEERING, "high": MAX_STEERING},
        "speed": {"low": MIN_SPEED, "high": MAX_SPEED},
    },
}


class DeepRacerEnv(gymnasium.Env[Any, Any]):
    """One car, under upstream's training rules. docs/gymnasium.md describes the arguments and spaces."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": round(1 / STEP)}  # noqa: RUF012

    def __init__(
        self,
        track: _File | None = None,
        *,
        reward_function: RewardFunction | _File | None = None,
        model_metadata: Metadata | _File | None = None,
        sensors: Sequence[str] = (FRONT_CAMERA,),
        model_version: int = 5,
        disturbance: Disturbance = CALM,
        render_mode: str | None = None,
        **settings: Any,
    ) -> None:
        self.render_mode = render_mode
        self.settings = load_settings(environment_layer(), settings, {"WORLD_NAME": track}, kind="training")
        if model_metadata is None:
            fields = {"sensor": list(sensors), "version": model_version} | _ANY_ACTION
            model_metadata = parse_metadata(json.dumps(fields).encode(), "The environment's arguments")
        elif not isinstance(model_metadata, Metadata):
            model_metadata = parse_metadata(_read(model_metadata), str(model_metadata))
        if isinstance(reward_function, str | os.PathLike):
            self._reward: RewardFunction | None = load_reward(_read(reward_function), str(reward_function))
        else:
            self._reward = checked(reward_function) if reward_function else None

        kit, actions = model_metadata.kit, model_metadata.actions
        self.simulation = Simulation(find_track(self.settings), self.settings, [kit], disturbance=disturbance)
        self.observation_space = spaces.Dict(
            {
                name: spaces.Box(0, 255, shape, np.uint8) if name == kit.camera else spaces.Box(0, 1, shape)
                for name, shape in kit.shapes.items()
            }
        )
        self._choices = actions.choices if isinstance(actions, DiscreteActions) else ()
        if isinstance(actions, DiscreteActions):
            self.action_space = spaces.Discrete(len(actions.choices))
        else:
            self.action_space = spaces.Box(*np.array([actions.steering, actions.speed], np.float32).T)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Begin the next episode, or the first again if given a seed. `options` may hold a "pose"."""
        super().reset(seed=seed)
        simulation, pose = self.simulation, (options or {}).get("pose")
        if seed is not None:
            simulation.restart(seed)
        if pose is not None:
            x, y, yaw = _finite(pose, 3, "A pose is x and y in metres and a yaw in radians")
            pose = x, y, yaw
        self._deadline = simulation.time + (self.settings.race_duration or np.inf)
        simulation.reset(training=True, pose=pose)
        (prepare,) = simulation.step([(0.0, 0.0)])
        return simulation.observe(), simulation.parameters(prepare, (0.0, 0.0)) | {
            "episode_status": "prepare"
        }

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        simulation, command = self.simulation, self._command(action)
        if not simulation.referees or simulation.finished:
            raise gymnasium.error.ResetNeeded("No episode is under way. Call reset().")
        (step,) = simulation.step([command], time_up=simulation.time + STEP > self._deadline + 1e-9)
        info, reward = simulation.parameters(step, command), 0.0
        if step.driven:
            # A user's function may change what it is given, so it gets its own copy.
            reward = (
                self._reward(simulation.parameters(step, command)) if self._reward else default_reward(info)
            )
        info["episode_status"] = step.status.name.lower()
        truncated = step.status is Status.TIME_UP
        return simulation.observe(), reward, step.done and not truncated, truncated, info

    def render(self) -> NDArray[np.uint8] | None:
        """Return a 640x480 view from behind the car."""
        if self.render_mode is None:
            return None
        (scene,) = self.simulation.scenes.values()
        poses = self.simulation.course.poses
        return scene.picture(poses, Chase().follow(poses[0], Status.PREPARE))

    def _command(self, action: Any) -> Action:
        if not self._choices:
            steering, speed = _finite(
                action, 2, "An action is a steering angle in degrees and a speed in m/s"
            )
            return steering, speed
        if not self.action_space.contains(action):
            raise UserError(
                f"An action is a whole number from 0 to {len(self._choices) - 1}, not {action!r}."
            )
        return self._choices[int(action)]


class DeepRacerVectorEnv(VectorEnv[Any, Any, Any]):
    """Many cars, each on its own copy of the track. The step after a car's last resets it."""

    metadata = DeepRacerEnv.metadata | {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(self, num_envs: int = 1, **arguments: Any) -> None:
        self.num_envs, self.envs = num_envs, [DeepRacerEnv(**arguments) for _ in range(num_envs)]
        first = self.envs[0]
        for number, env in enumerate(self.envs):
            env.simulation.restart(first.settings.seed + number)
        self.render_mode = first.render_mode
        self.single_observation_space, self.single_action_space = first.observation_space, first.action_space
        self.observation_space = batch_space(first.observation_space, num_envs)
        self.action_space = batch_space(first.action_space, num_envs)

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        seeds = range(seed, seed + self.num_envs) if isinstance(seed, int) else seed or [None] * self.num_envs
        starts = [env.reset(seed=own, options=options) for env, own in zip(self.envs, seeds, strict=True)]
        observations, infos = zip(*starts, strict=True)
        return _stacked(observations), _columns(infos)

    def step(self, actions: Any) -> tuple[Observation, Any, Any, Any, dict[str, Any]]:
        steps = []
        for env, action in zip(self.envs, np.asarray(actions).tolist(), strict=True):
            if env.simulation.referees and env.simulation.finished:
                observation, info = env.reset()
                steps.append((observation, 0.0, False, False, info))
            else:
                steps.append(env.step(action))
        observations, rewards, terminated, truncated, infos = zip(*steps, strict=True)
        return (
            _stacked(observations),
            np.array(rewards),
            np.array(terminated),
            np.array(truncated),
            _columns(infos),
        )

    def render(self) -> tuple[Any, ...] | None:
        return tuple(env.render() for env in self.envs) if self.render_mode else None


def _stacked(observations: Sequence[Observation]) -> Observation:
    return {name: np.array([observation[name] for observation in observations]) for name in observations[0]}


def _columns(infos: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Return an array for each key, with Gymnasium's mask beside it."""
    columns: dict[str, Any] = {}
    for key, values in zip(infos[0], zip(*map(dict.values, infos), strict=True), strict=True):
        kind = type(values[0])
        columns[key] = np.fromiter(
            values, bool if kind is bool else float if kind in (int, float) else object
        )
    return columns | dict(
        zip([f"_{key}" for key in columns], np.ones((len(columns), len(infos)), bool), strict=True)
    )


def _finite(values: Any, count: int, meaning: str) -> list[float]:
    try:
        numbers = [float(value) for value in values]
    except TypeError, ValueError:
        numbers = []
    if len(numbers) != count or not all(map(math.isfinite, numbers)):
        raise UserError(f"{meaning}, not {values!r}.")
    return numbers


def _read(path: _File) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error


gymnasium.register(
    "DeepRacer-v0", f"{__name__}:DeepRacerEnv", vector_entry_point=f"{__name__}:DeepRacerVectorEnv"
)
