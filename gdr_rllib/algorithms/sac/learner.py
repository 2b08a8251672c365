"""SAC's Learner."""

from typing import Any

import torch
from ray.rllib.core.columns import Columns
from torch import Tensor, nn

from gdr_rllib.algorithms.learner import UpdateRequest
from gdr_rllib.algorithms.off_policy import OffPolicyLearner, critic_loss
from gdr_rllib.algorithms.replay import Transitions
from gdr_rllib.algorithms.sac.loss import actor_loss, temperature_loss
from gdr_rllib.algorithms.sac.module import CRITIC_NAMES
from gdr_rllib.algorithms.sac.priorities import Priorities
from gdr_rllib.compiling.tracing import Tensors
from gdr_rllib.sampling.fragment import Fragment


class GDRSACLearner(OffPolicyLearner):
    def build(self) -> None:
        if hasattr(self, "priorities"):
            return
        super().build()
        capacity, exponent = self.settings.replay_size, self.settings.priority
        self.priorities = Priorities(capacity, exponent, self.device) if exponent else None

    def compute_loss_for_module(self, *, module_id: str, config: Any, batch: Tensors, fwd_out: Tensors) -> Tensor:
        """The sum of three losses, each of which trains its own weights."""
        settings, terms, log_alpha = self.settings, self.terms, self.networks.log_alpha
        names = CRITIC_NAMES[: settings.critics]
        targets, bins = batch[Columns.VALUE_TARGETS], self.networks.bins
        if bins:
            losses = [bins.loss(fwd_out[f"{name}_logits"], targets) for name in names]
        else:
            losses = [critic_loss(fwd_out[name], targets, settings.huber_delta) for name in names]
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

    def learn(self, fragment: Fragment[Tensor], request: UpdateRequest) -> Tensors:
        if self.networks.bins:
            self.networks.bins.notice(fragment.rewards)
        return super().learn(fragment, request)

    def remember(self, transitions: Transitions) -> None:
        slots = self.replay.add(transitions)
        if self.priorities:
            self.priorities.add(slots)

    def draw_slots(self, count: int) -> Tensor:
        if self.priorities:
            return self.priorities.draw(count, len(self.replay), self.generator)
        return super().draw_slots(count)

    def row_results(self, batch: Tensors, outputs: Tensors) -> Tensors:
        return {"errors": (outputs["q1"] - batch[Columns.VALUE_TARGETS]).abs()} if self.priorities else {}

    def replayed_step(self, batch: Tensors, slots: Tensor) -> Tensors:
        found = super().replayed_step(batch, slots)
        if self.priorities:
            self.priorities.update(slots, found.pop("errors"))
        return found

    def whole_state(self) -> dict[str, Any]:
        return super().whole_state() | {"priorities": self.priorities and self.priorities.state(len(self.replay))}

    def load_whole_state(self, state: dict[str, Any]) -> None:
        super().load_whole_state(state)
        if self.priorities:
            self.priorities.load(state.get("priorities"))
