"""Models with seeded random weights, and the same network in plain NumPy to check them against."""

import io
import json
import math
import tarfile
import zipfile
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from simapp.cloud.storage import Storage
from simapp.locations import Location
from simapp.models.layers import PIXEL_RANGE, RESCALER, checkpoint_shapes, policy_network
from simapp.models.metadata import DEEP, parse_metadata
from simapp.models.weights import digest
from simapp.models.writers import model_files
from simapp.sim.kit import CAMERAS

FIELDS = {
    "action_space": [{"steering_angle": angle, "speed": 1.5} for angle in (-20, 0, 20)],
    "sensor": ["FRONT_FACING_CAMERA"],
    "neural_network": DEEP,  # It has the fewest weights.
    "version": "5",
}
CONTINUOUS = {
    "action_space": {"steering_angle": {"low": -30, "high": 10}, "speed": {"low": 1, "high": 3}},
    "action_space_type": "continuous",
}


def metadata(**changes):
    return parse_metadata(json.dumps(FIELDS | changes).encode(), "model_metadata.json")


def random_tensors(shapes, seed=0):
    """Dense weights, scaled so that about half of each layer's outputs pass ReLU."""
    random = np.random.default_rng(seed)
    tensors = {}
    for name, shape in shapes.items():
        scale = math.sqrt(24 / math.prod(shape[:-1])) if name.endswith("kernel") else 0.1
        if not name.endswith(RESCALER):
            tensors[name] = (random.random(shape, np.float32) - 0.5) * scale
    return tensors


def observation(kit, seed=0):
    random = np.random.default_rng(seed)
    return {
        sensor: random.integers(0, 256, shape, np.uint8) if sensor in CAMERAS else random.random(shape)
        for sensor, shape in kit.shapes.items()
    }


def numpy_outputs(network, tensors, inputs):
    def through(layers, x):
        for layer in layers:
            kernel = tensors[layer.kernel]
            if kernel.ndim == 4:
                windows = sliding_window_view(x, kernel.shape[:3])[:: layer.stride, :: layer.stride]
                x = windows.reshape(-1, math.prod(kernel.shape[:3]))
            x = x.reshape(-1, x.shape[-1]) @ kernel.reshape(-1, kernel.shape[-1]) + tensors[layer.bias]
            x = (np.maximum(x, 0) if layer.relu else x).reshape(layer.output_shape)
        return x.ravel()

    branches = [
        through(layers, np.float32(inputs[sensor]) / (PIXEL_RANGE if sensor in CAMERAS else 1))
        for sensor, layers in network.branches.items()
    ]
    return through(network.middleware + network.head, np.concatenate(branches))


@cache
def tensors_of(number):
    return random_tensors(checkpoint_shapes(metadata()), seed=number)


@cache
def files_of(number):
    """A model folder whose only checkpoint is `number`_Step-100.ckpt. Callers must not change the mapping."""
    return model_files(metadata(), tensors_of(number), number, 100)


def digest_of(number):
    return digest(metadata(), tensors_of(number))


def policy_bytes():
    return sum(4 * math.prod(shape) for shape in policy_network(metadata()).shapes.values())


def trained():
    """A folder as training leaves it: 7 is the best, 9 the last evaluated and 10 the newest."""
    names = {"best_checkpoint": {"name": "7_Step-100.ckpt"}, "last_checkpoint": {"name": "9_Step-100.ckpt"}}
    return (
        files_of(7) | files_of(9) | files_of(10) | {"deepracer_checkpoints.json": json.dumps(names).encode()}
    )


def without(files, *parts):
    return {name: content for name, content in files.items() if not any(part in name for part in parts)}


def under(prefix, files):
    return {prefix + name: content for name, content in files.items()}


def put(folder, files):
    storage = Storage()
    for name, content in files.items():
        storage.write(Location.parse(folder) / name, content)
    return folder


def pack(path, files):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in files.items():
                archive.writestr(name, content)
        return path
    with tarfile.open(path, "w:gz", compresslevel=0) as archive:
        for name, content in files.items():
            header = tarfile.TarInfo(name)
            header.size = len(content)
            archive.addfile(header, io.BytesIO(content))
    return path


def flipped(content, position):
    damaged = bytearray(content)
    damaged[position] ^= 0x10
    return bytes(damaged)
