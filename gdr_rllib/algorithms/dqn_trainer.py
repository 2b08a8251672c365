"""GDR-DQN: Q-learning toward the greedy value at the worst next belief."""

import copy

import torch
from torch import Tensor

from gdr_rllib.algorithms.off_policy import OffPolicyTrainer, critic_loss
from gdr_rllib.algorithms.trainer import Networks, Sizes
from gdr_rllib.config.training import Training
from gdr_rllib.networks.network import Mlp
from gdr_rllib.networks.optimizer import Adam
from gdr_rllib.networks.policy import Policy
from gdr_rllib.robust.adversary import Gradient, Probe


class DqnNetworks(Networks):
    def __init__(self, sizes: Sizes, settings: Training, generator: torch.Generator) -> None:
        super().__init__(sizes, settings)
        self.q = Mlp(self.shape(sizes.actions, is_critic=True), generator)
        self.target_q = copy.deepcopy(self.q)

    def policy(self) -> Policy:
        return Policy("greedy", self.q.frozen(self.input_mean, self.input_scale))

    def action_inputs(self, inputs: Tensor) -> Tensor:
        return self.q.forward(inputs)


def greedy_value(q: Mlp, inputs: Tensor) -> tuple[Tensor, Gradient]:
    """V = max_a Q, [batch]."""
    action_values, tape = q.record(inputs)

    def gradient(columns: slice) -> Tensor:
        best = action_values.argmax(1, keepdim=True)
        return q.input_gradient(tape, torch.zeros_like(action_values).scatter_(1, best, 1.0), columns)

    return action_values.amax(1), gradient


class DqnTrainer(OffPolicyTrainer):
    has_fixed_targets = True

    def __init__(self, networks: DqnNetworks, generator: torch.Generator, view: Tensor) -> None:
        super().__init__(networks, generator, view)
        self.q, self.target_q = networks.q, networks.target_q
        self.optimizers["critic"] = Adam([self.q.flat], [self.q.gradient], max_norm=self.settings.grad_clip)

    def next_value_probe(self, rows: int) -> Probe:
        return lambda inputs: greedy_value(self.target_q, inputs)

    def target_pairs(self) -> list[tuple[Mlp, Mlp]]:
        return [(self.target_q, self.q)]

    def learn(self, inputs: Tensor, actions: Tensor, targets: Tensor) -> dict[str, Tensor]:
        return {"critic_loss": self.run_step(self._step, inputs, actions, targets)}

    def _step(self, inputs: Tensor, actions: Tensor, targets: Tensor) -> Tensor:
        """Loss: the mean of (Q(b, s, a) - y)^2."""
        taken = actions.long()
        action_values, tape = self.q.record(inputs)
        loss, gradient = critic_loss(action_values.gather(1, taken).sub_(targets), self.settings.huber_delta)
        self.q.backward(tape, action_values.zero_().scatter_(1, taken, gradient))
        self.optimizers["critic"].step()
        return loss
