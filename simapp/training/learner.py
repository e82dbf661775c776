"""Clipped PPO, in the order in which it runs. docs/training.md says how it differs from upstream's."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.distributions import Categorical, Independent, Normal
from torch.nn import functional

from simapp.models.layers import Tensors, value_network
from simapp.models.metadata import Metadata
from simapp.training.driving import LOG_DEVIATION_LIMITS
from simapp.training.experience import SITUATION, VISIBLE, Experience
from simapp.training.hyperparameters import Hyperparameters
from simapp.training.initial import whole_checkpoint
from simapp.training.network import PolicyNetwork

_CLIP, _LAMBDA = 0.2, 0.8
_STRAY = 0.7  # the change in an action's log probability past which the policy is pulled back
_WARM_UP_UPDATES, _HEAD_PACE, _MOST_INPUTS = 10, 5.0, 3000
_VALUE_WEIGHT, _SIGHT_HALF_STEPS = 0.25, 20_000
_CRITIC_WIDTH, _CRITIC_LR, _CRITIC_BATCH, _CRITIC_ROUNDS, _CRITIC_UPDATES = 64, 0.005, 256, 3, 20


class Learner:
    """Beside the policy, the network predicts the return and what of the situation is in sight."""

    def __init__(self, metadata: Metadata, tensors: Tensors, hyperparameters: Hyperparameters, seed: int):
        self._metadata, self._hyperparameters = metadata, hyperparameters
        self._device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
        torch.manual_seed(seed)
        self._network = network = PolicyNetwork(metadata, tensors, extras=1 + VISIBLE).to(self._device)
        groups = [
            {"params": [parameter], "lr": hyperparameters.lr * _pace(name, parameter)}
            for name, parameter in network.named_parameters()
        ]
        self._optimiser = torch.optim.Adam(groups, hyperparameters.lr, eps=1e-5, fused=True)
        self._schedule = torch.optim.lr_scheduler.LinearLR(self._optimiser, 0.1, total_iters=_WARM_UP_UPDATES)

        width = _CRITIC_WIDTH
        self._critic = nn.Sequential(
            nn.Linear(SITUATION, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU(), nn.Linear(width, 1)
        )
        self._critic_optimiser = torch.optim.Adam(self._critic.parameters(), _CRITIC_LR, fused=True)
        self._value_loss = (
            functional.huber_loss if hyperparameters.loss_type == "huber" else functional.mse_loss
        )
        self._scale = 0.0  # of returns, in the reward's own units

    def updates(self, experience: Experience, steps_before: int) -> Iterator[None]:
        """Improve the policy on one iteration's steps. It yields after each update, and may be left."""
        hyperparameters, device = self._hyperparameters, self._device
        advantages, returns = self._advantages(experience)
        columns = {
            name: experience[name] for name in (*self._metadata.kit.shapes, "action", "log_probability")
        }
        columns["advantage"] = (advantages - advantages.mean()) / (advantages.std() + 1e-6)
        columns["extras"] = np.c_[returns, experience["situation"][:, :VISIBLE]]
        data = {name: _tensor(column).to(device) for name, column in columns.items()}
        sight_weight = VISIBLE / (1 + steps_before / _SIGHT_HALF_STEPS)

        self._network.recentre()
        batches = max(round(len(returns) / hyperparameters.batch_size), 1)
        for _ in range(hyperparameters.num_epochs):
            for rows in torch.randperm(len(returns)).to(device).tensor_split(batches):
                batch = {name: column[rows] for name, column in data.items()}
                outputs, extras = self._network(batch)
                loss = self._policy_loss(outputs, batch)
                loss += _VALUE_WEIGHT * self._value_loss(extras[:, 0], batch["extras"][:, 0])
                loss += sight_weight * functional.huber_loss(extras[:, 1:], batch["extras"][:, 1:])
                _descend(self._optimiser, loss)
                self._schedule.step()
                yield

    def tensors(self) -> Tensors:
        """Return a whole checkpoint, whose value network gives returns in the reward's own units."""
        tensors, (head,) = self._network.tensors(), value_network(self._metadata).head
        tensors[head.kernel] = tensors.pop("extras/kernel")[:, :1] * np.float32(self._scale)
        tensors[head.bias] = tensors.pop("extras/bias")[:1] * np.float32(self._scale)
        return whole_checkpoint(self._metadata, tensors)

    def _policy_loss(self, outputs: Tensor, batch: dict[str, Tensor]) -> Tensor:
        policy: Any  # The methods of torch's distributions have no types.
        if self._network.log_deviation:
            deviation = self._network.log_deviation[0].clamp(*LOG_DEVIATION_LIMITS).exp()
            policy = Independent(Normal(outputs, deviation, validate_args=False), 1, validate_args=False)
            # Past its bounds every draw is the same action, so no reward could bring a mean back.
            penalty = functional.softshrink(outputs, 1).square().mean(1)
        else:
            policy, penalty = Categorical(logits=outputs, validate_args=False), outputs.new_zeros(())

        change = policy.log_prob(batch["action"]) - batch["log_probability"]
        ratio, advantage = change.clamp(max=1).exp(), batch["advantage"]
        gain = torch.min(ratio * advantage, ratio.clamp(1 - _CLIP, 1 + _CLIP) * advantage)
        # Clipping only stops pushing. The other heads move the trunk too, so something must pull back.
        penalty = penalty + functional.softshrink(change, _STRAY).square()
        loss: Tensor = penalty - gain - self._hyperparameters.beta_entropy * policy.entropy()
        return loss.mean()

    def _advantages(self, experience: Experience) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Fit the critic, and return each step's advantage and return, both over `_scale`."""
        discount, last = self._hyperparameters.discount_factor, experience["last"]
        returns = _discounted(experience["reward"], last, discount)
        # Returns are brought to about unit size, so no reward is too large or too small to learn from.
        size = float(np.abs(returns).mean())
        before, self._scale = self._scale, max(size, 0.9 * self._scale, math.ulp(0))
        for parameter in self._critic[-1].parameters():
            parameter.data *= before / self._scale
        rewards, returns = experience["reward"] / self._scale, returns / self._scale

        situations = _tensor(experience["situation"])
        # The first round fits the plain returns, so a new critic needs no iterations to catch up.
        for _ in range(_CRITIC_ROUNDS):
            targets = _tensor(returns)
            for rows in torch.randint(len(targets), (_CRITIC_UPDATES, _CRITIC_BATCH)):
                loss = self._value_loss(self._critic(situations[rows])[:, 0], targets[rows])
                _descend(self._critic_optimiser, loss)
            values = self._critic(situations)[:, 0].detach().double().numpy()
            surprises = rewards + discount * np.where(last, 0, np.roll(values, -1)) - values
            advantages = _discounted(surprises, last, discount * _LAMBDA)
            returns = values + advantages
        return advantages, returns


def _pace(name: str, parameter: Tensor) -> float:
    """Return a multiple of the learning rate.

    Adam moves every weight about as far, so a unit with many inputs would overshoot. Heads start small.
    """
    if not name.startswith(("branches", "middleware")):
        return _HEAD_PACE
    return min(1, _MOST_INPUTS / math.prod(parameter.shape[:-1]))


def _discounted(values: NDArray[np.float64], last: NDArray[np.bool_], discount: float) -> NDArray[np.float64]:
    """Sum what follows each step in its episode."""
    sums, total = np.empty(len(values)), 0.0
    for step in reversed(range(len(values))):
        sums[step] = total = values[step] + (0.0 if last[step] else discount * total)
    return sums


def _tensor(array: NDArray[np.generic]) -> Tensor:
    tensor = torch.from_numpy(array)
    return tensor.float() if tensor.is_floating_point() else tensor


def _descend(optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
    optimiser.zero_grad()
    loss.backward()  # type: ignore[no-untyped-call]
    optimiser.step()
