"""SAC's networks: the actor, the critics with their targets, and the temperature."""

import math
from typing import Any

import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.distribution.torch.torch_distribution import TorchDeterministic, TorchSquashedGaussian
from torch import Tensor, nn

from gdr_rllib.algorithms.module import GDRModule, frozen_copy
from gdr_rllib.algorithms.sac.loss import soft_value
from gdr_rllib.algorithms.sac.value_bins import ValueBins
from gdr_rllib.compiling.tracing import Tensors
from gdr_rllib.networks.heads import LOG_STD_RANGE, squashed_sample

CRITIC_NAMES = ("q1", "q2")


class SquashedGaussian(TorchSquashedGaussian):
    """RLlib's leaves the tanh out of its deterministic action."""

    @classmethod
    def from_logits(cls, logits: Tensor, **bounds: Any) -> Any:
        mean, log_std = logits.chunk(2, -1)
        return super().from_logits(torch.cat([mean, log_std.clamp(*LOG_STD_RANGE)], -1), **bounds)

    def to_deterministic(self) -> Any:
        return TorchDeterministic(loc=self.low + (self.high - self.low) * (self.loc.tanh() + 1) / 2)


class GDRSACModule(GDRModule):
    continuous_head = "squashed"

    def setup(self) -> None:
        super().setup()
        self.action_dist_cls = SquashedGaussian

    def setup_critics(self) -> None:
        count, entries = self.settings.value_bins, self.spaces.actions.size
        self.bins = ValueBins(count, gamma=self.settings.gamma) if count else None
        self.critics = nn.ModuleList(
            self.make_critic(action_inputs=entries, outputs=count or 1) for _ in range(self.settings.critics)
        )
        self.targets = frozen_copy(self.critics)
        self.log_alpha = nn.Parameter(torch.tensor([math.log(self.settings.initial_alpha)]))

    def trained_parts(self) -> dict[str, tuple[str, ...]]:
        return {"critic": ("critics.",), "actor": ("policy.",), "alpha": ("log_alpha",)}

    def rescale(self) -> None:
        super().rescale()
        if self.bins:
            self.bins.fit(self.scaled_rewards(self.bins.largest_reward))

    def action_value(self, outputs: Tensor) -> Tensor:
        """Q, [batch], from what a critic gives."""
        return self.bins.mean(outputs) if self.bins else outputs[:, 0]

    def value(self, state: Tensor, belief: Tensor, rows: Tensors) -> Tensor:
        # One draw of noise for all candidates, or the adversary would pick unlucky actions instead of bad beliefs.
        actions, log_density = squashed_sample(self.policy.network(state, belief), rows["noise"])
        inputs = self.critic_inputs(state, belief, rows)
        action_values = [self.action_value(target(*inputs, actions)) for target in self.targets]
        return soft_value(action_values, log_density, self.log_alpha.exp())

    def _forward_train(self, batch: Tensors, *, parts: tuple[str, ...] = ("critic", "actor"), **kwargs: Any) -> Tensors:
        """`q1` and `q2` value the replayed actions. If the actor is due, the other outputs are for its own."""
        state, belief = self.split(batch[Columns.OBS])
        inputs = self.critic_inputs(state, belief, batch)
        critics = dict(zip(CRITIC_NAMES, self.critics, strict=False))
        outputs = {}
        for name, critic in critics.items():
            given = critic(*inputs, batch[Columns.ACTIONS])
            outputs[name] = self.action_value(given)
            if self.bins:
                outputs[f"{name}_logits"] = given
        if "actor" in parts:
            outputs[Columns.ACTION_DIST_INPUTS] = parameters = self.policy.network(state, belief)
            outputs[Columns.ACTIONS], outputs[Columns.ACTION_LOGP] = squashed_sample(parameters, batch["noise"])
            for name, critic in critics.items():
                # The actor's loss must not train the critics.
                fixed = {key: weight.detach() for key, weight in critic.named_parameters()}
                given = torch.func.functional_call(critic, fixed, (*inputs, outputs[Columns.ACTIONS]))
                outputs[f"actor_{name}"] = self.action_value(given)
        return outputs
