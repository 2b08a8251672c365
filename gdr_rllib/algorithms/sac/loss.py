"""SAC's value and losses. Its critics share `off_policy.critic_loss` with DQN."""

from collections.abc import Sequence
from functools import reduce

import torch
from torch import Tensor


def soft_value(action_values: Sequence[Tensor], log_density: Tensor, alpha: Tensor) -> Tensor:
    """V = min(Q1, Q2)(b, s, a) - alpha * log pi(a | b, s) for one drawn action, [batch].

    Under the target critics it is what the adversary lowers; under the live ones, what the actor raises.
    """
    return reduce(torch.minimum, action_values) - alpha * log_density


def actor_loss(action_values: Sequence[Tensor], log_density: Tensor, alpha: Tensor) -> Tensor:
    return -soft_value(action_values, log_density, alpha.detach()).mean()


def temperature_loss(log_alpha: Tensor, entropy: Tensor, *, target_entropy: float) -> Tensor:
    """Lowers alpha while the entropy is above its target."""
    return (log_alpha * (entropy.detach() - target_entropy)).sum()
