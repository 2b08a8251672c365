"""Algorithm 3's advantages and loss."""

import torch
from torch import Tensor

from gdr_rllib.sampling.fragment import Fragment

_LARGEST_IMPORTANCE_WEIGHT = 2.0


def value_targets(
    fragment: Fragment[Tensor], values: Tensor, next_values: Tensor, *, gamma: float, gae_lambda: float
) -> Tensor:
    """GAE plus the value, [envs, steps]. Truncation bootstraps and termination does not."""
    errors = (fragment.rewards + gamma * ~fragment.terminated * next_values - values).T.contiguous()
    carries = (gamma * gae_lambda * ~(fragment.terminated | fragment.truncated)).T.contiguous()
    advantages, carry = errors.unbind(), carries.unbind()
    for step in reversed(range(len(advantages) - 1)):
        advantages[step].addcmul_(carry[step], advantages[step + 1])
    return errors.T + values


def robust_advantages(advantages: Tensor, value_drop: Tensor, real: Tensor | None = None) -> Tensor:
    """A - R_drop, standardised over the `real` rows; the others are bootstrap rows and get 0."""
    weights = torch.ones_like(advantages) if real is None else real.float()
    robust = advantages - value_drop
    centered = (robust - (robust * weights).sum() / weights.sum()) * weights
    return centered / (centered.square().sum() / weights.sum()).sqrt().clamp(min=1e-8)


def importance_weights(current_log_probabilities: Tensor, sampled_log_probabilities: Tensor) -> Tensor:
    """Remote runners sample while the learner works, so their policy is one update old.

    Clipping is about the current policy, and this weight makes up the difference.
    """
    return (current_log_probabilities - sampled_log_probabilities).exp().clamp(max=_LARGEST_IMPORTANCE_WEIGHT)


def clipped_policy_loss(ratio: Tensor, advantages: Tensor, *, clip_range: float) -> Tensor:
    """The mean of -min(ratio * A, clip(ratio) * A), where ratio = pi(a) / pi_old(a)."""
    return -torch.minimum(ratio * advantages, ratio.clamp(1 - clip_range, 1 + clip_range) * advantages).mean()
