"""SAC's Learner."""

from typing import Any

import torch
from ray.rllib.core.columns import Columns
from torch import Tensor, nn

from gdr_rllib.algorithms.off_policy import OffPolicyLearner, critic_loss
from gdr_rllib.algorithms.sac.loss import actor_loss, temperature_loss
from gdr_rllib.algorithms.sac.module import CRITIC_NAMES
from gdr_rllib.compiling.tracing import Tensors


class GDRSACLearner(OffPolicyLearner):
    def compute_loss_for_module(self, *, module_id: str, config: Any, batch: Tensors, fwd_out: Tensors) -> Tensor:
        """The sum of three losses, each of which trains its own weights."""
        settings, terms, log_alpha = self.settings, self.terms, self.networks.log_alpha
        names = CRITIC_NAMES[: settings.critics]
        losses = [critic_loss(fwd_out[name], batch[Columns.VALUE_TARGETS], settings.huber_delta) for name in names]
        terms["critic_loss"] = torch.stack(losses).mean()
        if Columns.ACTION_LOGP not in fwd_out:
            return terms["critic_loss"]
        log_density, alpha = fwd_out[Columns.ACTION_LOGP], log_alpha.exp()
        terms["actor_loss"] = actor_loss([fwd_out[f"actor_{name}"] for name in names], log_density, alpha)
        terms["entropy"], terms["alpha"] = -log_density.mean(), alpha
        wanted = -self.networks.spaces.actions.size if settings.target_entropy is None else settings.target_entropy
        return (
            terms["critic_loss"]
            + terms["actor_loss"]
            + temperature_loss(log_alpha, terms["entropy"], target_entropy=wanted)
        )

    def target_pairs(self) -> list[tuple[nn.Module, nn.Module]]:
        return [(self.networks.targets, self.networks.critics)]

    def parts_due(self) -> tuple[str, ...]:
        return ("critic", "actor", "alpha") if self.updates % self.settings.policy_delay == 0 else ("critic",)

    def noise(self, rows: int) -> Tensors:
        entries = self.networks.spaces.actions.size
        return {"noise": torch.randn(rows, entries, generator=self.generator, device=self.device)}
