"""DQN's Learner."""

from typing import Any

import torch
from ray.rllib.core.columns import Columns
from torch import Tensor, nn

from gdr_rllib.algorithms.dqn.loss import q_loss
from gdr_rllib.algorithms.dqn.value_cache import ValueCache
from gdr_rllib.algorithms.off_policy import OffPolicyLearner
from gdr_rllib.algorithms.replay import Transitions
from gdr_rllib.compiling.tracing import Tensors

_CPU_ATTACK_ROWS = 512


class GDRDQNLearner(OffPolicyLearner):
    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.cache = ValueCache()

    def compute_loss_for_module(self, *, module_id: str, config: Any, batch: Tensors, fwd_out: Tensors) -> Tensor:
        actions, targets = batch[Columns.ACTIONS], batch[Columns.VALUE_TARGETS]
        self.terms["critic_loss"] = q_loss(
            fwd_out["action_values"], actions, targets, huber_delta=self.settings.huber_delta
        )
        return self.terms["critic_loss"]

    def target_pairs(self) -> list[tuple[nn.Module, nn.Module]]:
        return [(self.networks.target, self.networks.policy.network)]

    def attacked_rows(self) -> int:
        is_small = self.device.type == "cpu" and self.networks.policy.network.encoder is None
        return _CPU_ATTACK_ROWS if is_small else super().attacked_rows()

    def remember(self, transitions: Transitions) -> None:
        slots = self.replay.add(transitions)
        if slots.is_cpu:
            self.cache.forget(slots)

    def worst_next_values(self, following: Tensors, slots: Tensor) -> Tensor:
        attack = super().worst_next_values
        if not slots.is_cpu:
            return attack(following, slots)
        # The checksum notices weights that were copied in from outside.
        checksum = torch.stack([weight.sum() for weight in self.networks.target.parameters()]).sum()
        key = [self.updates // self.settings.target_period, self.attack.adversary.budget, float(checksum)]
        return self.cache.lookup(
            slots, lambda places: attack({Columns.OBS: following[Columns.OBS][places]}, slots[places]), key=key
        )

    def whole_state(self) -> dict[str, Any]:
        return super().whole_state() | {"cache": self.cache.state()}

    def load_whole_state(self, state: dict[str, Any]) -> None:
        super().load_whole_state(state)
        self.cache.load(state["cache"])
