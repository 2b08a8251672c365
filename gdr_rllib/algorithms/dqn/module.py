"""DQN's networks: Q, which is also the policy, and its target."""

from typing import Any

from ray.rllib.core.columns import Columns
from torch import Tensor

from gdr_rllib.algorithms.dqn.loss import greedy_value
from gdr_rllib.algorithms.module import GDRModule, frozen_copy
from gdr_rllib.compiling.tracing import Tensors


class GDRDQNModule(GDRModule):
    discrete_head = "greedy"

    def setup_critics(self) -> None:
        self.target = frozen_copy(self.policy.network)

    def trained_parts(self) -> dict[str, tuple[str, ...]]:
        return {"critic": ("policy.",)}

    def value(self, state: Tensor, belief: Tensor, rows: Tensors) -> Tensor:
        return greedy_value(self.policy.masked(self.target(state, belief), rows[Columns.OBS]))

    def _forward_train(self, batch: Tensors, **kwargs: Any) -> Tensors:
        return {"action_values": self.policy.network(self.policy.standardizer(batch[Columns.OBS]))}
