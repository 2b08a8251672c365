"""From a network's outputs to an action: an index, or a vector scaled to [-1, 1].

A head's `forward` gives its distribution's parameters, and its other methods take them.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn

FORBIDDEN = -1e30  # the logit or value of an action that the mask rules out
LOG_STD_RANGE = (-10.0, 2.0)
_HALF_LOG_TWO_PI = math.log(2 * math.pi) / 2


class Head(nn.Module):
    outputs_per_action = 1

    def __init__(self, actions: int) -> None:
        super().__init__()

    def forward(self, outputs: Tensor) -> Tensor:
        return outputs

    def best(self, parameters: Tensor) -> Tensor:
        """The deterministic action."""
        return parameters.argmax(1)

    def explore(self, parameters: Tensor, rng: np.random.Generator, epsilon: float) -> Tensor:
        """A sampled action. DQN and SAC act uniformly with chance `epsilon`."""
        raise NotImplementedError

    def log_probability(self, parameters: Tensor, actions: Tensor) -> Tensor:
        """log pi(a), [batch]. Only PPO needs it, of actions already taken."""
        return parameters.new_zeros(len(parameters))

    def entropy(self, parameters: Tensor) -> Tensor:
        raise NotImplementedError


class Greedy(Head):
    """DQN's. The parameters are action values."""

    def explore(self, parameters: Tensor, rng: np.random.Generator, epsilon: float) -> Tensor:
        values = parameters.numpy()
        at_random = np.where(values > FORBIDDEN, rng.random(values.shape), -1)
        return torch.from_numpy(np.where(rng.random((len(values), 1)) < epsilon, at_random, values).argmax(1))


class Categorical(Head):
    """PPO's, for discrete actions. The parameters are logits."""

    def explore(self, parameters: Tensor, rng: np.random.Generator, epsilon: float) -> Tensor:
        return (parameters + torch.from_numpy(rng.gumbel(size=parameters.shape))).argmax(1)

    def log_probability(self, parameters: Tensor, actions: Tensor) -> Tensor:
        return chosen(parameters.log_softmax(1), actions)

    def entropy(self, parameters: Tensor) -> Tensor:
        return -(parameters.softmax(1) * parameters.log_softmax(1)).sum(1)


class Gaussian(Head):
    """PPO's, for continuous actions. The parameters are [mean, log_std], and the latter is the same in every state."""

    def __init__(self, actions: int) -> None:
        super().__init__(actions)
        self.log_std = nn.Parameter(torch.full((actions,), -0.5))

    def forward(self, outputs: Tensor) -> Tensor:
        return torch.cat([outputs, self.log_std.expand_as(outputs)], 1)

    def best(self, parameters: Tensor) -> Tensor:
        return parameters.chunk(2, 1)[0]

    def explore(self, parameters: Tensor, rng: np.random.Generator, epsilon: float) -> Tensor:
        mean, log_std = parameters.chunk(2, 1)
        return mean + log_std.exp() * _normal_noise(mean, rng)

    def log_probability(self, parameters: Tensor, actions: Tensor) -> Tensor:
        mean, log_std = parameters.chunk(2, 1)
        return _normal_log_density((actions - mean) / log_std.exp(), log_std).sum(1)

    def entropy(self, parameters: Tensor) -> Tensor:
        return (parameters.chunk(2, 1)[1] + 0.5 + _HALF_LOG_TWO_PI).sum(1)


class Squashed(Head):
    """SAC's: the tanh of a Gaussian. The parameters are [mean, log_std]."""

    outputs_per_action = 2

    def best(self, parameters: Tensor) -> Tensor:
        return parameters.chunk(2, 1)[0].tanh()

    def explore(self, parameters: Tensor, rng: np.random.Generator, epsilon: float) -> Tensor:
        noise = _normal_noise(parameters.chunk(2, 1)[0], rng)
        actions = squashed_sample(parameters, noise)[0]
        if epsilon == 0:
            return actions
        uniform = torch.from_numpy(rng.uniform(-1, 1, noise.shape)).float()
        return torch.where(torch.from_numpy(rng.random((len(noise), 1)) < epsilon), uniform, actions)


HEADS = {"greedy": Greedy, "categorical": Categorical, "gaussian": Gaussian, "squashed": Squashed}


def squashed_sample(parameters: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """tanh(mean + std * noise) [batch, entries], and its log-density [batch]."""
    mean, log_std = parameters.chunk(2, 1)
    log_std = log_std.clamp(*LOG_STD_RANGE)
    raw = mean + log_std.exp() * noise
    log_slope = 2 * (math.log(2) - raw - nn.functional.softplus(-2 * raw))  # of tanh; exact where it saturates
    return raw.tanh(), (_normal_log_density(noise, log_std) - log_slope).sum(1)


def chosen(per_action: Tensor, actions: Tensor) -> Tensor:
    """Each row's entry for its action. Unlike `gather`'s, its gradient fuses with the operations around it."""
    is_taken = torch.arange(per_action.shape[1], device=actions.device) == actions[:, None]
    return torch.where(is_taken, per_action, 0).sum(1)


def _normal_log_density(scores: Tensor, log_std: Tensor) -> Tensor:
    return -scores.square() / 2 - log_std - _HALF_LOG_TWO_PI


def _normal_noise(like: Tensor, rng: np.random.Generator) -> Tensor:
    return torch.from_numpy(rng.standard_normal(like.shape, dtype=np.float32))
