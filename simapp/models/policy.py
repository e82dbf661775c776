"""A model that drives: from an observation to degrees and metres a second."""

import math
from collections.abc import Mapping

from numpy.typing import ArrayLike

from simapp.cloud.storage import Storage
from simapp.errors import UserError
from simapp.models.actions import Decision
from simapp.models.folders import Model, resolve_model, sample_names
from simapp.models.inference import Inference
from simapp.models.layers import Tensor, Tensors, policy_network
from simapp.models.metadata import Metadata
from simapp.models.weights import Source, check_finite, check_shapes, digest, load_weights
from simapp.settings import Settings

__all__ = ["Decision", "Policy", "Source", "load_policy", "resolve_model", "sample_names"]

type Observation = Mapping[str, ArrayLike]


class Policy:
    """An observation maps each sensor's name to its network input. One thread at a time may use a policy."""

    def __init__(self, metadata: Metadata, tensors: Tensors, source: Source | None = None) -> None:
        """`tensors` go by their checkpoint names and must not change. Those with no source are checked."""
        network = policy_network(metadata)
        if source is None:
            shapes = {name: tensor.shape for name, tensor in tensors.items()}
            check_shapes(shapes, network.shapes, "The set of weights")
            check_finite(tensors, "The set of weights")
            source = Source("memory", "", digest(metadata, tensors))
        self.metadata, self.tensors, self.source = metadata, tensors, source
        self._inference = Inference(network, metadata.kit.shapes, tensors)

    def __reduce__(self) -> tuple[type[Policy], tuple[Metadata, Tensors, Source]]:
        """A copy needs buffers of its own: pickle would cut the links between those that overlap."""
        return Policy, (self.metadata, self.tensors, self.source)

    def outputs(self, observation: Observation) -> Tensor:
        """Return the logits of discrete actions, or the raw mean of continuous ones."""
        outputs = self._inference(observation)
        if not math.isfinite(sum(outputs.tolist())):
            raise UserError(
                f"The network of {self.source.location} overflows, so its training had diverged. "
                "Use an earlier checkpoint."
            )
        return outputs

    def decide(self, observation: Observation) -> Decision:
        """Choose as evaluation does, which never samples."""
        return self.metadata.actions.greedy(self.outputs(observation))

    def act(self, observation: Observation) -> tuple[float, float]:
        """Return degrees and m/s."""
        return self.decide(observation)[:2]


def load_policy(
    model: Model,
    checkpoint: str | int = "best",
    *,
    settings: Settings | None = None,
    storage: Storage | None = None,
) -> Policy:
    """Load "best", "last" or a numbered checkpoint of a folder, an s3:// prefix, an archive or a sample.

    Nothing is written to the model's folder, and a trainer's lock is not waited for.
    """
    weights = load_weights(model, checkpoint, settings=settings, storage=storage)
    return Policy(weights.metadata, weights.tensors, weights.source)
