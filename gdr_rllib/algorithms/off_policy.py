"""Algorithm 2: many replayed updates per call, with their targets attacked a block at a time."""

import math
from abc import abstractmethod
from typing import Any

import torch
from ray.rllib.core.columns import Columns
from torch import Tensor, nn

from gdr_rllib.algorithms.learner import GDRLearner, UpdateRequest
from gdr_rllib.algorithms.replay import Replay, Transitions, n_step_transitions, replay_fields
from gdr_rllib.compiling.tracing import Tensors
from gdr_rllib.sampling.fragment import Fragment
from gdr_rllib.sampling.privileged import observed_rows

# Target networks stand still between moves, so several updates can share one attack and its overhead.
_MOST_BLOCK_ROWS, _MOST_BLOCK_VALUES = 16_384, 2**22


def robust_target(rewards: Tensor, discounts: Tensor, worst_next_value: Tensor) -> Tensor:
    """Section 6: y = r + gamma * (1 - terminated) * min_p V(p, s'), each [batch]."""
    return rewards + discounts * worst_next_value


def critic_loss(values: Tensor, targets: Tensor, huber_delta: float | None) -> Tensor:
    """The mean of (Q(b, s, a) - y)^2, made linear beyond `huber_delta`."""
    if huber_delta is None:
        return (values - targets).square().mean()
    return 2 * nn.functional.huber_loss(values, targets, delta=huber_delta)


class OffPolicyLearner(GDRLearner):
    """A batch holds observations, actions and the robust targets y, as `Columns.VALUE_TARGETS`."""

    def build(self) -> None:
        if hasattr(self, "replay"):
            return
        super().build()
        fields = replay_fields(self.experiment, self.networks.spaces)
        self.replay = Replay(self.settings.replay_size, fields, self.device)
        self._attack_metrics: Tensors = {}

    @abstractmethod
    def target_pairs(self) -> list[tuple[nn.Module, nn.Module]]:
        """Each target network with the network that it follows."""

    def parts_due(self) -> tuple[str, ...]:
        return ("critic",)

    def noise(self, rows: int) -> Tensors:
        """The random draws that the module needs for that many rows."""
        return {}

    def attacked_rows(self) -> int:
        return self.settings.batch_size * (1 if self.device.type == "cpu" else self._updates_per_block())

    def learn(self, fragment: Fragment[Tensor], request: UpdateRequest) -> Tensors:
        settings = self.settings
        metrics: Tensors = {}
        self.remember(n_step_transitions(fragment, gamma=settings.gamma, n_step=settings.n_step))
        gamma = settings.gamma_at(request.env_steps / self.experiment.steps)
        end = int((request.env_steps - settings.learning_starts) * settings.updates_per_step)
        while self.updates < end:
            since_move = self.updates % settings.target_period
            if since_move == 0:
                self.networks.rescale()
            count = min(self._updates_per_block(), end - self.updates, settings.target_period - since_move)
            slots = self.draw_slots(count * settings.batch_size)
            block = self._block_at(slots, gamma)
            batches = zip(*(column.split(settings.batch_size) for column in (slots, *block.values())), strict=True)
            for own_slots, *batch in batches:
                metrics |= self.replayed_step(dict(zip(block, batch, strict=True)), own_slots)
            if self.updates % settings.target_period == 0:
                self.move_targets()
        return metrics | self._attack_metrics

    @abstractmethod
    def remember(self, transitions: Transitions) -> None:
        """Adds them to replay."""

    def draw_slots(self, count: int) -> Tensor:
        return self.replay.draw(count, self.generator)

    def replayed_step(self, batch: Tensors, slots: Tensor) -> Tensors:
        return self.gradient_step(batch, self.parts_due())

    def worst_next_values(self, following: Tensors, slots: Tensor) -> Tensor:
        """`slots` says where the rows lie in replay."""
        attack = self.attack.worst(following | self.noise(len(following[Columns.OBS])))
        self._attack_metrics = self.attack.metrics(attack)
        return attack.value

    @torch.no_grad()
    def move_targets(self) -> None:
        share = 1 - (1 - self.settings.tau) ** self.settings.target_period
        for target, online in self.target_pairs():
            torch._foreach_lerp_(list(target.parameters()), list(online.parameters()), share)
            for own, followed in zip(target.buffers(), online.buffers(), strict=True):
                own.copy_(followed)

    def _block_at(self, slots: Tensor, gamma: float) -> Tensors:
        rows = self.replay.at(slots)
        following = observed_rows(rows.next_observations, rows.next_privileged)
        worst = self.worst_next_values(following, slots)
        discounts = rows.discounts[:, 0]
        if gamma != self.settings.gamma:  # replay holds powers of the final one
            discounts = discounts ** math.log(gamma, self.settings.gamma)
        targets = robust_target(self.networks.scaled_rewards(rows.rewards[:, 0]), discounts, worst)
        actions = rows.actions[:, 0].long() if self.networks.spaces.discrete else rows.actions.contiguous()
        block = observed_rows(rows.observations.contiguous(), rows.privileged.contiguous())
        return block | {Columns.ACTIONS: actions, Columns.VALUE_TARGETS: targets} | self.noise(len(slots))

    def _updates_per_block(self) -> int:
        rows = min(_MOST_BLOCK_ROWS, _MOST_BLOCK_VALUES // self.networks.state_size)
        return max(1, min(rows // self.settings.batch_size, self.settings.target_period))

    def whole_state(self) -> dict[str, Any]:
        return super().whole_state() | {"replay": self.replay.state()}

    def load_whole_state(self, state: dict[str, Any]) -> None:
        super().load_whole_state(state)
        self.replay.load(state["replay"])
