"""DQN's value and loss."""

from torch import Tensor

from gdr_rllib.algorithms.off_policy import critic_loss
from gdr_rllib.networks.heads import chosen


def q_loss(action_values: Tensor, actions: Tensor, targets: Tensor, *, huber_delta: float | None) -> Tensor:
    """Section 6: the mean of (Q(b, s, a) - y)^2, for `action_values` [batch, actions]."""
    return critic_loss(chosen(action_values, actions), targets, huber_delta)


def greedy_value(action_values: Tensor) -> Tensor:
    """V = max_a Q, [batch]."""
    return action_values.amax(1)
