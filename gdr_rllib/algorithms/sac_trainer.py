"""GDR-SAC: soft actor-critic toward the soft value at the worst next belief."""

import copy
import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from gdr_rllib.algorithms.off_policy import OffPolicyTrainer, critic_loss
from gdr_rllib.algorithms.trainer import Networks, Sizes
from gdr_rllib.config.training import Training
from gdr_rllib.networks.network import Mlp
from gdr_rllib.networks.optimizer import Adam
from gdr_rllib.networks.policy import HALF_LOG_TWO_PI, LOG_STD_RANGE, Policy
from gdr_rllib.robust.adversary import Gradient, Probe


class SacNetworks(Networks):
    def __init__(self, sizes: Sizes, settings: Training, generator: torch.Generator) -> None:
        super().__init__(sizes, settings)
        self.actor = Mlp(self.shape(2 * sizes.actions, is_critic=False), generator)
        critic_shape = self.shape(1, extra_inputs=sizes.actions, is_critic=True)
        self.first_critic, self.second_critic = Mlp(critic_shape, generator), Mlp(critic_shape, generator)
        self.first_target, self.second_target = copy.deepcopy((self.first_critic, self.second_critic))
        self.log_alpha = nn.Parameter(torch.tensor([math.log(settings.initial_alpha)]), requires_grad=False)

    def policy(self) -> Policy:
        return Policy("squashed", self.actor.frozen(self.input_mean, self.input_scale))

    def action_inputs(self, inputs: Tensor) -> Tensor:
        return self.actor.forward(inputs)


def squashed_sample(mean: Tensor, log_std: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """tanh(mean + std * noise) [batch, entries] and its log-density [batch]."""
    doubled = 2 * torch.addcmul(mean, log_std.exp(), noise)
    # log(1 - tanh(u)^2) = log 4 + 2 log sigmoid(2u) - 2u, which stays exact where tanh saturates.
    log_slope = 2 * nn.functional.logsigmoid(doubled) - doubled
    log_density = -(torch.addcmul(log_std, noise, noise, value=0.5) + log_slope).sum(1)
    return 2 * doubled.sigmoid() - 1, log_density - mean.shape[1] * (HALF_LOG_TWO_PI + math.log(4))


class SoftValue:
    """V = min(Q1, Q2)(x, a) - alpha * log pi(a | x), with a drawn from the actor by a given noise.

    Under the target critics it is what the adversary lowers; under the live ones, what the actor raises.
    """

    def __init__(self, actor: Mlp, critics: Sequence[Mlp], alpha: Tensor, inputs: Tensor, noise: Tensor) -> None:
        self._actor, self._critics, self._alpha, self._noise = actor, critics, alpha, noise
        outputs, self._actor_tape = actor.record(inputs)
        mean, self._raw_log_std = (part.contiguous() for part in outputs.chunk(2, 1))
        self._log_std = self._raw_log_std.clamp(*LOG_STD_RANGE)
        self._actions, self.log_density = squashed_sample(mean, self._log_std, noise)
        critic_inputs = torch.cat([inputs, self._actions], 1)
        (first, first_tape), (second, second_tape) = (critic.record(critic_inputs) for critic in critics)
        self._critic_tapes = first_tape, second_tape
        self._first_is_lower = first <= second
        self.value = torch.minimum(first, second)[:, 0] - alpha * self.log_density

    def input_gradient(self, columns: slice) -> Tensor:
        entries = self._actions.shape[1]
        start, stop, _ = columns.indices(self._actor.shape.inputs)
        direct = self._critic_gradient(slice(start, None))
        through_actor = self._actor.input_gradient(self._actor_tape, self._head_gradient(direct[:, -entries:]), columns)
        return through_actor.add_(direct[:, : stop - start])

    def actor_backward(self) -> None:
        """Set the actor's gradient to that of the mean of -V."""
        by_action = self._critic_gradient(slice(self._actor.shape.inputs, None))
        self._actor.backward(self._actor_tape, self._head_gradient(by_action).mul_(-1 / len(by_action)))

    def _critic_gradient(self, columns: slice) -> Tensor:
        (first, second), (first_tape, second_tape) = self._critics, self._critic_tapes
        share = self._first_is_lower.float()
        return first.input_gradient(first_tape, share, columns).add_(
            second.input_gradient(second_tape, 1 - share, columns)
        )

    def _head_gradient(self, by_action: Tensor) -> Tensor:
        """dV by the actor's outputs, given dQ/da."""
        by_mean = by_action * (1 - self._actions.square()) - 2 * self._alpha * self._actions
        by_log_std = (by_mean * self._log_std.exp() * self._noise + self._alpha) * (self._log_std == self._raw_log_std)
        return torch.cat([by_mean, by_log_std], 1)


class SacTrainer(OffPolicyTrainer):
    def __init__(self, networks: SacNetworks, generator: torch.Generator, view: Tensor) -> None:
        super().__init__(networks, generator, view)
        self.actor, self.log_alpha = networks.actor, networks.log_alpha.data
        self.critics = [networks.first_critic, networks.second_critic]
        self.targets = [networks.first_target, networks.second_target]
        wanted = self.settings.target_entropy
        self.target_entropy = -self.sizes.actions if wanted is None else wanted
        clip = self.settings.grad_clip
        self.optimizers["critic"] = Adam(
            [q.flat for q in self.critics], [q.gradient for q in self.critics], max_norm=clip
        )
        self.optimizers["actor"] = Adam([self.actor.flat], [self.actor.gradient], max_norm=clip)
        self.optimizers["alpha"] = Adam([self.log_alpha], [torch.zeros_like(self.log_alpha)])

    def next_value_probe(self, rows: int) -> Probe:
        # One draw for all candidates, or the adversary would pick unlucky actions instead of bad beliefs.
        noise, alpha = self._noise(rows), self.log_alpha.exp()

        def probe(inputs: Tensor) -> tuple[Tensor, Gradient]:
            soft = SoftValue(self.actor, self.targets, alpha, inputs, noise)
            return soft.value, soft.input_gradient

        return probe

    def target_pairs(self) -> list[tuple[Mlp, Mlp]]:
        return list(zip(self.targets, self.critics, strict=True))

    def learn(self, inputs: Tensor, actions: Tensor, targets: Tensor) -> dict[str, Tensor]:
        metrics = {"critic_loss": self.run_step(self._critic_step, inputs, actions, targets)}
        if self.updates % self.settings.policy_delay == 0:
            results = self.run_step(self._actor_step, inputs, self._noise(len(inputs)))
            metrics |= dict(zip(("actor_loss", "entropy", "alpha"), results, strict=True))
        return metrics

    def _critic_step(self, inputs: Tensor, actions: Tensor, targets: Tensor) -> Tensor:
        """Loss: the mean of (Q(b, s, a) - y)^2 over the batch and both critics."""
        critic_inputs = torch.cat([inputs, actions], 1)
        losses = []
        for critic in self.critics:
            values, tape = critic.record(critic_inputs)
            loss, gradient = critic_loss(values.sub_(targets), self.settings.huber_delta)
            critic.backward(tape, gradient / 2)
            losses.append(loss)
        self.optimizers["critic"].step()
        return torch.stack(losses).mean()

    def _actor_step(self, inputs: Tensor, noise: Tensor) -> Tensor:
        """Losses: the mean of -V for the actor, and log alpha * (entropy - target) for the temperature."""
        alpha = self.log_alpha.exp()
        soft = SoftValue(self.actor, self.critics, alpha, inputs, noise)
        soft.actor_backward()
        self.optimizers["actor"].step()
        entropy = -soft.log_density.mean()
        self.optimizers["alpha"].gradients[0].copy_(entropy - self.target_entropy)
        self.optimizers["alpha"].step()
        return torch.stack([-soft.value.mean(), entropy, alpha[0]])

    def _noise(self, rows: int) -> Tensor:
        return torch.randn(rows, self.sizes.actions, generator=self.generator, device=self.device)
