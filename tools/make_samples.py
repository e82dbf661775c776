"""Makes the sample models in simapp/models/samples: `python tools/make_samples.py`.

Each imitates a path follower from camera frames of the built-in tracks. They are standard full-size networks
that pack small, because most units are unused and the weights of the rest take few values.
"""

import io
import json
import math
import tarfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from simapp.models.layers import checkpoint_shapes, policy_network
from simapp.models.metadata import Metadata, parse_metadata
from simapp.models.writers import model_files
from simapp.settings import load_settings
from simapp.sim.camera.scene import Prop, Scene
from simapp.sim.kit import Kit
from simapp.sim.route import Pose, Route
from simapp.sim.tracks import BUILT_IN, find_track

SEED, FRAMES, EPOCHS, BATCH = 0, 18_000, 6, 64
FOLDER = Path(__file__).resolve().parents[1] / "simapp" / "models" / "samples"
ANGLES = (-30, -20, -10, 0, 10, 20, 30)


class Style(NamedTuple):
    look_ahead: float  # metres
    gain: float  # degrees of steering for each degree of bearing
    bend_speed: float
    straight_speed: float
    discrete: bool

    def command(self, route: Route, pose: Pose) -> tuple[float, float]:
        """Return the teacher's steering and speed, each from -1 to 1."""
        near, far = (_bearing(route, pose, metres) for metres in (self.look_ahead, 1.9))
        return np.clip(self.gain * near / 30, -1, 1), np.clip(1.3 - max(abs(near), abs(far)) / 12, -1, 1)

    def metadata(self) -> Metadata:
        speeds = self.bend_speed, self.straight_speed
        listed = [{"steering_angle": angle, "speed": speed} for angle in ANGLES for speed in speeds]
        bounds = {"steering_angle": {"low": -30, "high": 30}, "speed": {"low": speeds[0], "high": speeds[1]}}
        fields = {
            "action_space": listed if self.discrete else bounds,
            "action_space_type": "discrete" if self.discrete else "continuous",
            "sensor": ["FRONT_FACING_CAMERA"],
            "neural_network": "DEEP_CONVOLUTIONAL_NETWORK_SHALLOW",
            "training_algorithm": "clipped_ppo",
            "version": "5",
        }
        return parse_metadata(json.dumps(fields, indent=2).encode(), "a sample")

    def head(self, kernel: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Turn the layer that estimates a command into a head, whose logits favour the nearest action."""
        if not self.discrete:
            return kernel, bias
        actions = np.array([(angle / 30, speed) for angle in ANGLES for speed in (-1, 1)])
        return 20 * kernel @ actions.T, 20 * (actions @ bias - (actions**2).sum(axis=1) / 2)


STYLES = {
    "tortoise": Style(0.8, 1.5, 1.0, 1.4, discrete=True),
    "fox": Style(1.0, 1.6, 1.4, 2.4, discrete=False),
    "hare": Style(1.1, 1.6, 1.9, 3.2, discrete=True),
}


def _bearing(route: Route, pose: Pose, metres: float) -> float:
    x, y, yaw = pose
    target_x, target_y, _ = route.centre.pose_at(route.centre.project(x, y)[0] + metres)
    return math.degrees(math.remainder(math.atan2(target_y - y, target_x - x) - yaw, math.tau))


def lessons(rng: np.random.Generator) -> tuple[torch.Tensor, torch.Tensor]:
    """Return frames from random poses, and every teacher's command for each."""
    frames, commands = [], []
    for name in BUILT_IN:
        settings = load_settings({"WORLD_NAME": name})
        track = find_track(settings)
        scene = Scene(track, "classic", [Prop("racecar")], settings)
        routes = Route(track.rows), Route(track.rows, reverse=True)
        for number in range(FRAMES // len(BUILT_IN)):
            route = routes[number % 2]
            x, y, yaw = route.centre.pose_at(rng.uniform(0, route.length))
            left = np.clip(rng.normal(0, 0.24), -0.6, 0.6)
            pose = x - left * math.sin(yaw), y + left * math.cos(yaw), yaw + rng.normal(0, 0.27)
            frames.append(scene.observe(np.array([pose]), 0, Kit()))
            commands.append([style.command(route, pose) for style in STYLES.values()])
    return torch.tensor(np.array(frames)).permute(0, 3, 1, 2), torch.tensor(commands).flatten(1).float()


def varied(images: torch.Tensor) -> torch.Tensor:
    """Change the light and shuffle the scenery above the road, so that neither is learned."""
    images = images / 255
    images[:, :, :36] = images[torch.randperm(len(images)), :, :36]
    gamma, gain = (torch.empty(len(images), 1, 1, 1).uniform_(*span) for span in ((0.7, 1.4), (0.8, 1.15)))
    return (images**gamma * gain + 0.02 * torch.randn_like(images)).clamp(0, 1)


def learn(frames: torch.Tensor, commands: torch.Tensor) -> nn.Sequential:
    """Fit one narrow network to all the teachers. Its dense layer is a convolution of the whole map."""
    layers = [
        nn.Conv2d(1, 16, 8, 4),
        nn.Conv2d(16, 32, 4, 2),
        nn.Conv2d(32, 32, 3),
        nn.Conv2d(32, 48, (11, 16)),
    ]
    network = nn.Sequential(*(part for layer in layers for part in (layer, nn.ReLU())))
    network.append(nn.Conv2d(48, commands.shape[1], 1)).to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters())
    batches = EPOCHS * math.ceil(len(frames) / BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-3, total_steps=batches, pct_start=0.15)
    for epoch in range(EPOCHS):
        for batch in torch.randperm(len(frames)).split(BATCH):
            loss = nn.functional.mse_loss(network(varied(frames[batch])).flatten(1), commands[batch])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
        print(f"epoch {epoch + 1}: loss {loss.item():.4f}", flush=True)
    return network


def full_size(network: nn.Sequential, number: int, style: Style) -> dict[str, np.ndarray]:
    """Return the tensors of a whole checkpoint, with the narrow network in their first units."""
    metadata = style.metadata()
    tensors = {
        name: np.zeros(shape, np.float32) for name, shape in checkpoint_shapes(metadata).items() if shape
    }
    for layer, learned in zip(policy_network(metadata).layers, network[::2], strict=True):
        kernel, bias = learned.weight.detach().permute(2, 3, 1, 0).numpy(), learned.bias.detach().numpy()
        if layer.relu:
            step = abs(kernel).max() / 127
            kernel = np.round(kernel / step) * step + 0.0
        else:
            kernel, bias = style.head(kernel[0, 0, :, 2 * number :][:, :2], bias[2 * number :][:2])
        target = tensors[layer.kernel].reshape(*kernel.shape[:-2], -1, layer.kernel_shape[-1])
        target[..., : kernel.shape[-2], : kernel.shape[-1]] = kernel
        tensors[layer.bias][: len(bias)] = bias
    return tensors


def main() -> None:
    torch.manual_seed(SEED)
    torch.set_num_threads(1)
    network = learn(*lessons(np.random.default_rng(SEED)))
    for number, (name, style) in enumerate(STYLES.items()):
        files = model_files(style.metadata(), full_size(network, number, style), EPOCHS, FRAMES)
        with tarfile.open(FOLDER / f"{name}.tar.xz", "w:xz") as archive:
            for file, content in files.items():
                if not file.endswith(".pb"):  # it repeats the checkpoint, and `simapp export` makes one
                    member = tarfile.TarInfo(f"model/{file}")
                    member.size = len(content)
                    archive.addfile(member, io.BytesIO(content))


if __name__ == "__main__":
    main()
