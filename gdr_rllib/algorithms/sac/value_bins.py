"""A critic that classifies its value into bins, as in HL-Gauss (Imani and White, 2018; Farebrother et al., 2024).

A squared error is ruled by the few targets that are far off, such as those of a fall. Cross-entropy's gradient is
bounded, so the critic also learns the small differences that the actor climbs.
"""

import math

import torch
from torch import Tensor, nn

_SMOOTHING = 0.75  # the standard deviation of a target, in bins
_MARGIN = 1.1  # leaves room for the entropy bonus


class ValueBins(nn.Module):
    """Equal bins around 0, out to the value of getting the largest reward so far at every step."""

    edges: Tensor  # from -1 to 1
    largest_reward: Tensor  # in the environment's units
    limit: Tensor  # in scaled units

    def __init__(self, count: int, *, gamma: float) -> None:
        super().__init__()
        self._horizon, self._width = 1 / (1 - gamma), 2 / count
        self.register_buffer("edges", torch.linspace(-1, 1, count + 1), persistent=False)
        self.register_buffer("largest_reward", torch.zeros(()))
        self.register_buffer("limit", torch.ones(()))

    def notice(self, rewards: Tensor) -> None:
        self.largest_reward.copy_(torch.maximum(self.largest_reward, rewards.abs().max()))

    def fit(self, largest_scaled_reward: Tensor) -> None:
        self.limit.copy_(_MARGIN * self._horizon * largest_scaled_reward.clamp(min=1))

    def mean(self, logits: Tensor) -> Tensor:
        """[batch, bins] to [batch]."""
        centres = self.edges[:-1] + self._width / 2
        return self.limit * (logits.softmax(1) * centres).sum(1)

    def shares(self, targets: Tensor) -> Tensor:
        """[batch, bins]: how much of a normal distribution around each target falls in each bin."""
        distances = self.edges - (targets / self.limit).clamp(-1, 1)[:, None]
        below = torch.erf(distances / (_SMOOTHING * self._width * math.sqrt(2)))
        return (below[:, 1:] - below[:, :-1]) / (below[:, -1:] - below[:, :1])

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        return -(self.shares(targets) * logits.log_softmax(1)).sum(1).mean()
