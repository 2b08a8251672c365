"""Algorithm 2: many replayed updates per call, with their targets attacked a block at a time."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from gdr_rllib.algorithms.replay import Fragment, Replay, n_step_transitions
from gdr_rllib.algorithms.trainer import Networks, Trainer
from gdr_rllib.algorithms.value_cache import ValueCache
from gdr_rllib.networks.cuda_graph import CapturedStep
from gdr_rllib.networks.network import Mlp
from gdr_rllib.robust.adversary import Attack, Probe

# Target networks stand still between moves, so several updates can share one attack and its overhead.
_SAMPLED_ROWS = 8192
_CPU_ATTACK_ROWS = 2048  # more fall out of the cache


def robust_target(rewards: Tensor, discounts: Tensor, worst_next_value: Tensor) -> Tensor:
    """Section 6: y = r + gamma * (1 - terminated) * min_p V(p, s'), each [batch, 1]."""
    return torch.addcmul(rewards, discounts, worst_next_value)


def critic_loss(errors: Tensor, huber_delta: float | None) -> tuple[Tensor, Tensor]:
    """The mean squared error, made linear beyond `huber_delta`, and its gradient in `errors` [batch, 1]."""
    limited = errors if huber_delta is None else errors.clamp(-huber_delta, huber_delta)
    gradient = limited * (2 / len(errors))
    return (gradient * errors.sub(limited, alpha=0.5)).sum(), gradient


class OffPolicyTrainer(Trainer):
    has_fixed_targets = False  # whether a row's next value depends on the target networks alone

    def __init__(self, networks: Networks, generator: torch.Generator, view: Tensor) -> None:
        """`view` [groups, entries] turns a belief over groups into the policy's input."""
        super().__init__(networks, generator)
        self.view = view.to(self.device)
        self.replay = Replay(
            capacity=self.settings.replay_size,
            observation_size=self.sizes.observation,
            action_entries=1 if self.sizes.discrete else self.sizes.actions,
            device=self.device,
        )
        on_cpu = self.device.type == "cpu"
        self._attack_rows = _CPU_ATTACK_ROWS if on_cpu else _SAMPLED_ROWS
        self._cache = ValueCache() if on_cpu and self.has_fixed_targets else None
        self._captured: dict[Callable[..., Any], Callable[..., Any]] = {}

    @abstractmethod
    def next_value_probe(self, rows: int) -> Probe:
        """V(p, s') under the target networks, for a batch of `rows` next observations."""

    @abstractmethod
    def learn(self, inputs: Tensor, actions: Tensor, targets: Tensor) -> dict[str, Tensor]:
        """One gradient step."""

    @abstractmethod
    def target_pairs(self) -> list[tuple[Mlp, Mlp]]:
        """Each target network with the network that it follows."""

    def remember(self, fragment: Fragment) -> None:
        slots = self.replay.add(n_step_transitions(fragment, gamma=self.settings.gamma, n_step=self.settings.n_step))
        if self._cache is not None:
            self._cache.forget(slots, replay_size=len(self.replay))

    def train(
        self, updates: int, attack: Callable[[Tensor], Attack], *, budget: float, wrong_beliefs: float = 0.0
    ) -> dict[str, Tensor]:
        """Make `updates` gradient steps. `attack` gives the worst case of standardised inputs, within `budget`."""
        if self.updates == 0:
            self._networks.fit_input_scaling(self.replay.contents().observations)
        size, period = self.settings.batch_size, self.settings.target_period
        metrics: dict[str, Tensor] = {}

        def worst_values(next_inputs: Tensor) -> Tensor:
            attacks = [attack(part) for part in next_inputs.split(self._attack_rows)]
            metrics.update(value_drop=attacks[0].value_drop.mean(), value=attacks[0].nominal_value.mean())
            return torch.cat([found.value for found in attacks])

        def worst_values_at(slots: Tensor) -> Tensor:
            return worst_values(self._networks.standardized(self.replay.at(slots).next_observations))

        end = self.updates + updates
        while self.updates < end:
            count = min(max(1, _SAMPLED_ROWS // size), end - self.updates, period - self.updates % period)
            slots = self.replay.draw(count * size, self.generator)
            block = self.replay.at(slots)
            inputs = self._networks.standardized(block.observations)
            if self._cache is not None and wrong_beliefs == 0:
                next_values = self._cache.lookup(slots, worst_values_at, budget=budget)
            else:
                next_inputs = self._networks.standardized(block.next_observations)
                self.invent_beliefs(inputs, next_inputs, share=wrong_beliefs)
                next_values = worst_values(next_inputs)
            targets = robust_target(block.rewards, block.discounts, next_values[:, None])
            for batch in zip(inputs.split(size), block.actions.split(size), targets.split(size), strict=True):
                metrics |= self.learn(*batch)
                self.updates += 1
            if self.updates % period == 0:
                self._move_targets()
        return metrics

    def _move_targets(self) -> None:
        for target, online in self.target_pairs():
            target.flat.lerp_(online.flat, 1 - (1 - self.settings.tau) ** self.settings.target_period)
        if self._cache is not None:
            self._cache.clear()

    def run_step(self, step: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
        if not (self.settings.cuda_graphs and self.device.type == "cuda"):
            return step(*tensors)
        return self._captured.setdefault(step, CapturedStep(step))(*tensors)

    def invent_beliefs(self, inputs: Tensor, next_inputs: Tensor, *, share: float) -> None:
        """Give a `share` of the rows a belief that owes nothing to the true group, from vague to certain."""
        if share == 0:
            return
        draws = torch.rand(len(inputs), 2, generator=self.generator, device=self.device)
        logits = torch.randn(len(inputs), len(self.view), generator=self.generator, device=self.device)
        invented = ((4 * draws[:, :1]).exp() * logits).softmax(1) @ self.view
        for rows in (inputs, next_inputs):
            rows[:, self.sizes.state :] = torch.where(draws[:, 1:] < share, invented, rows[:, self.sizes.state :])

    def state(self) -> dict[str, Any]:
        return super().state() | {"replay": self.replay.state(), "cache": self._cache and self._cache.state()}

    def load(self, state: dict[str, Any]) -> None:
        super().load(state)
        self.replay.load(state["replay"])
        if self._cache is not None:
            self._cache.load(state["cache"] or {"values": [torch.nan] * len(self.replay), "budget": 0.0})
