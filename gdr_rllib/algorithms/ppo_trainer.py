"""GDR-PPO: clipped policy gradients on advantages less the value that a wrong belief would cost."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from gdr_rllib.algorithms.advantages import value_targets
from gdr_rllib.algorithms.replay import Fragment
from gdr_rllib.algorithms.trainer import Networks, Sizes, Trainer
from gdr_rllib.config.training import Training
from gdr_rllib.networks.network import Mlp, to_numpy
from gdr_rllib.networks.optimizer import Adam
from gdr_rllib.networks.policy import HALF_LOG_TWO_PI, Policy
from gdr_rllib.robust.adversary import Gradient

_VALUE_SCALE_MOMENTUM = 0.9
_LARGEST_LAG_CORRECTION = 2.0


class PpoNetworks(Networks):
    value_moments: Tensor

    def __init__(self, sizes: Sizes, settings: Training, generator: torch.Generator) -> None:
        super().__init__(sizes, settings)
        self.actor = Mlp(self.shape(sizes.actions, is_critic=False), generator, output_gain=0.01)
        self.critic = Mlp(self.shape(1, is_critic=True), generator)
        self.log_std = nn.Parameter(torch.full((0 if sizes.discrete else sizes.actions,), -0.5), requires_grad=False)
        # The critic's output is in units of the returns' spread: their mean and standard deviation.
        self.register_buffer("value_moments", torch.tensor([0.0, 1.0]))

    def policy(self) -> Policy:
        network = self.actor.frozen(self.input_mean, self.input_scale)
        return (
            Policy("categorical", network)
            if self.sizes.discrete
            else Policy("gaussian", network, to_numpy(self.log_std))
        )

    def action_inputs(self, inputs: Tensor) -> Tensor:
        outputs = self.actor.forward(inputs)
        return outputs if self.sizes.discrete else torch.cat([outputs, self.log_std.expand_as(outputs)], 1)

    def value_probe(self, inputs: Tensor) -> tuple[Tensor, Gradient]:
        mean, std = self.value_moments
        outputs, tape = self.critic.record(inputs)
        return outputs[:, 0] * std + mean, lambda columns: self.critic.input_gradient(
            tape, std.expand_as(outputs), columns
        )


class PpoBatch(NamedTuple):
    inputs: Tensor
    actions: Tensor
    old_log_probabilities: Tensor
    advantages: Tensor
    scaled_targets: Tensor


class PpoTrainer(Trainer):
    def __init__(
        self, networks: PpoNetworks, generator: torch.Generator, average: Callable[[Tensor], object] = lambda _: None
    ) -> None:
        """With several learners, `average` replaces a tensor by its mean over all of them."""
        super().__init__(networks, generator)
        self.networks, self.average = networks, average
        self.actor, self.critic, self.log_std = networks.actor, networks.critic, networks.log_std.data
        self.log_std_gradient = torch.zeros_like(self.log_std)
        count, clip = (1 if self.sizes.discrete else 2), self.settings.grad_clip
        weights, gradients = [self.actor.flat, self.log_std], [self.actor.gradient, self.log_std_gradient]
        self.optimizers["actor"] = Adam(weights[:count], gradients[:count], max_norm=clip)
        self.optimizers["critic"] = Adam([self.critic.flat], [self.critic.gradient], max_norm=clip)

    def train(
        self, fragment: Fragment, advantages_of: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]], *, minibatches: int
    ) -> dict[str, Tensor]:
        """`advantages_of(inputs, value targets)` gives the robust advantages and the value drops."""
        if self.updates == 0:
            self.networks.fit_input_scaling(fragment.observations.flatten(0, 1))
            self.average(self.networks.input_mean)
            self.average(self.networks.input_scale)
        inputs, next_inputs = (
            self.networks.standardized(part.flatten(0, 1))
            for part in (fragment.observations, fragment.next_observations)
        )
        values, next_values = (
            self.networks.value_probe(part)[0].view_as(fragment.rewards) for part in (inputs, next_inputs)
        )
        targets = value_targets(
            fragment, values, next_values, gamma=self.settings.gamma, gae_lambda=self.settings.gae_lambda
        ).flatten()
        advantages, value_drop = advantages_of(inputs, targets)

        # Remote runners sample while the learner works, so their policy is one update old. Clipping
        # is about the current policy, and an importance weight makes up the difference.
        actions = fragment.actions.reshape(len(inputs), -1)
        current = self._log_probabilities(self.actor.forward(inputs), actions)[0]
        lag_correction = (current - fragment.log_probabilities.reshape(-1, 1)).exp().clamp(max=_LARGEST_LAG_CORRECTION)
        rollout = PpoBatch(
            inputs, actions, current, advantages[:, None] * lag_correction, self._rescale_values(targets)
        )

        for _ in range(self.settings.epochs):
            order = torch.randperm(len(inputs), generator=self.generator, device=self.device)
            for batch in zip(
                *(column.index_select(0, order).tensor_split(minibatches) for column in rollout), strict=True
            ):
                metrics = self.learn(PpoBatch(*batch))
        return metrics() | {"value_drop": value_drop.mean(), "value": values.mean()}

    def learn(self, batch: PpoBatch) -> Callable[[], dict[str, Tensor]]:
        """One step on -min(ratio A, clipped A) - c_e entropy + c_v (V - target)^2. Its metrics come on demand."""
        settings, rows = self.settings, len(batch.inputs)
        outputs, tape = self.actor.record(batch.inputs)
        log_probabilities, detail = self._log_probabilities(outputs, batch.actions)
        ratio = (log_probabilities - batch.old_log_probabilities).exp_()
        gain = ratio * batch.advantages
        clipped_gain = ratio.clamp(1 - settings.clip_range, 1 + settings.clip_range).mul_(batch.advantages)
        by_log_probability = (gain * (gain <= clipped_gain)).mul_(-1 / rows)
        if self.sizes.discrete:
            probabilities = detail.exp()
            entropy = -(probabilities * detail).sum(1, keepdim=True)
            by_outputs = (
                (detail + entropy).mul_(settings.entropy_coeff / rows).sub_(by_log_probability).mul_(probabilities)
            )
            by_outputs.scatter_add_(1, batch.actions, by_log_probability)
        else:
            entropy = (self.log_std + (0.5 + HALF_LOG_TWO_PI)).sum()
            by_outputs = by_log_probability * detail / self.log_std.exp()
            self.log_std_gradient.copy_((by_log_probability * (detail.square() - 1)).sum(0) - settings.entropy_coeff)
        self.actor.backward(tape, by_outputs)

        values, tape = self.critic.record(batch.inputs)
        errors = values.sub_(batch.scaled_targets)
        self.critic.backward(tape, errors * (2 * settings.value_coeff / rows))

        for optimizer in self.optimizers.values():
            for gradient in optimizer.gradients:
                self.average(gradient)
            optimizer.step()
        self.updates += 1
        return lambda: {
            "actor_loss": -torch.minimum(gain, clipped_gain).mean(),
            "critic_loss": errors.square().mean(),
            "entropy": entropy.mean(),
            "kl": (ratio - 1 - ratio.log()).mean(),
        }

    def _log_probabilities(self, outputs: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """log pi(a) [batch, 1], with the log-probabilities of all choices or the actions' z-scores."""
        if self.sizes.discrete:
            everything = outputs.log_softmax(1)
            return everything.gather(1, actions), everything
        scores = (actions - outputs) / self.log_std.exp()
        return -(scores.square() / 2 + self.log_std + HALF_LOG_TWO_PI).sum(1, keepdim=True), scores

    def _rescale_values(self, targets: Tensor) -> Tensor:
        """Follow the returns' scale while keeping the critic's values (PopArt); gives the scaled targets [rows, 1]."""
        old_mean, old_std = self.networks.value_moments.clone()
        moments = torch.stack([targets.mean(), targets.std(correction=0).clamp(min=1e-4)])
        self.average(moments)
        self.networks.value_moments.lerp_(moments, 1.0 if self.updates == 0 else 1 - _VALUE_SCALE_MOMENTUM)
        mean, std = self.networks.value_moments
        self.critic.output_weight.mul_(old_std / std)
        self.critic.output_bias.mul_(old_std).add_(old_mean - mean).div_(std)
        return ((targets - mean) / std)[:, None]
