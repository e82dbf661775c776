"""Says what a model is, or exactly what is wrong with it."""

import math
from dataclasses import dataclass
from typing import Any

from simapp.cloud.faults import Forbidden, NotFound
from simapp.cloud.storage import Storage
from simapp.errors import UserError
from simapp.models.choice import Choice, choose, evaluated, locate, newest, present, read_metadata
from simapp.models.folders import Model, ModelFolder, with_model
from simapp.models.layers import checkpoint_shapes, policy_network
from simapp.models.metadata import Metadata
from simapp.models.pointers import EVALUATED, FINISHED, LOCK, NEWEST
from simapp.models.weights import digest, read_tensors
from simapp.settings import Settings

_BAD_METADATA = 36  # Upstream's fault code for it during validation.


@dataclass(frozen=True)
class Report:
    """A model that can race. `checkpoints` maps "best" and "last" to a name and a digest."""

    location: str
    metadata: Metadata
    checkpoints: dict[str, tuple[str, str]]
    warnings: tuple[str, ...]

    @property
    def parameters(self) -> int:
        return sum(map(math.prod, policy_network(self.metadata).shapes.values()))

    def to_mapping(self) -> dict[str, Any]:
        return {
            "valid": True,
            "location": self.location,
            "metadata": self.metadata.to_mapping(),
            "generation": self.metadata.kit.generation,
            "parameters": self.parameters,
            "checkpoints": {
                which: {"name": name, "digest": digest} for which, (name, digest) in self.checkpoints.items()
            },
            "warnings": list(self.warnings),
        }


def validate_model(
    model: Model, *, settings: Settings | None = None, storage: Storage | None = None
) -> Report:
    """Check the metadata, the pointers and every variable of the best and last checkpoints.

    A fault in them is a UserError. One in a file that a race does without is a warning.
    """
    return with_model(model, _validate, settings, storage)


def _validate(folder: ModelFolder) -> Report:
    try:
        metadata = read_metadata(folder)
    except UserError as error:
        error.fault_code = _BAD_METADATA
        raise
    warnings = _pointer_warnings(folder)
    choices = {"best": choose(folder, "best")}
    last = evaluated(folder).get("last") or newest(folder)
    if last and last.number not in present(folder):
        warnings.append(f"{folder.path(last.index)} and {last.data} are missing. Add them to race `last`.")
    elif present(folder):
        choices["last"] = choose(folder, "last")
    digests = {
        choice: _check(folder, metadata, choice, warnings) for choice in dict.fromkeys(choices.values())
    }
    if metadata.kit.camera == "LEFT_CAMERA":
        warnings.append("AWS's own validation refuses LEFT_CAMERA. Train with FRONT_FACING_CAMERA for it.")
    checkpoints = {which: (choice.name, digests[choice]) for which, choice in choices.items()}
    return Report(folder.location, metadata, checkpoints, tuple(warnings))


def _pointer_warnings(folder: ModelFolder) -> list[str]:
    warnings: list[str] = []
    named, scored = newest(folder), evaluated(folder)
    if not present(folder):
        return warnings
    if not named:
        warnings.append(
            f"{folder.path(NEWEST)} is missing. AWS's tools need it: write a checkpoint's name in it."
        )
    elif named not in scored.values():
        try:
            locate(folder, named, f"which {NEWEST} names")
        except NotFound as error:
            warnings.append(error.error_msg)
    if EVALUATED not in folder.files:
        warnings.append(f"{folder.path(EVALUATED)} is missing. Restore it, or `best` may not be the best.")
    if LOCK in folder.files and FINISHED not in folder.files:
        warnings.append(f"{folder.path(LOCK)} is there. If no trainer is running, delete it.")
    return warnings


def _check(folder: ModelFolder, metadata: Metadata, choice: Choice, warnings: list[str]) -> str:
    """Read all that a choice holds, add to `warnings`, and return the policy's digest."""
    policy = policy_network(metadata).shapes
    if choice.graph or not choice.checkpoint:
        warnings.append(
            f"{folder.path(choice.files[0])} is a frozen graph without its checkpoint. It can race here; "
            "to train on, or to import it to AWS, add the checkpoint's .index and .data files."
        )
        return digest(metadata, read_tensors(folder, choice, policy, {}))

    whole = checkpoint_shapes(metadata)
    tensors = read_tensors(folder, choice, policy, whole)
    if missing := sorted(whole.keys() - tensors.keys()):
        raise UserError(
            f"{folder.path(choice.checkpoint.index)} lacks {missing[0]}, so it can race but not be restored "
            "for training or by AWS. Use the checkpoint as the trainer wrote it.",
            fault_code=60,
        )
    found = digest(metadata, tensors)
    graph, remedy = (
        choice.checkpoint.graph,
        "A race does not need it, and `simapp export` makes the car's anew.",
    )
    try:
        if graph not in folder.files:
            warnings.append(f"{folder.path(graph)} is missing. {remedy}")
        elif digest(metadata, read_tensors(folder, Choice(None, graph), policy, {})) != found:
            warnings.append(f"{folder.path(graph)} has other weights than {choice.name}. {remedy}")
    except Forbidden:
        raise
    except UserError:
        warnings.append(f"{folder.path(graph)} is damaged. {remedy}")
    return found
