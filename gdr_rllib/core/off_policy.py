"""Algorithm 2: many replayed updates per call, with their targets attacked a block at a time."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from gdr_rllib.core.adversary import Attack, Probe
from gdr_rllib.core.cuda_graph import CapturedStep
from gdr_rllib.core.network import Mlp
from gdr_rllib.core.replay import Fragment, Replay, Transitions, n_step_transitions
from gdr_rllib.core.trainer import Networks, Trainer

# Target networks stand still between refreshes, so several updates can share one attack and its
# overhead. More rows than this fall out of a CPU's cache.
BLOCK_ROWS = {"cpu": 2048}
GPU_BLOCK_ROWS = 65_536


def robust_target(rewards: Tensor, discounts: Tensor, worst_next_value: Tensor) -> Tensor:
    """Section 6: y = r + gamma * (1 - terminated) * min_p V(p, s'), each [batch, 1]."""
    return torch.addcmul(rewards, discounts, worst_next_value)


def critic_loss(errors: Tensor, huber_delta: float | None) -> tuple[Tensor, Tensor]:
    """The mean squared error, made linear beyond `huber_delta`, and its gradient in `errors` [batch, 1]."""
    limited = errors if huber_delta is None else errors.clamp(-huber_delta, huber_delta)
    gradient = limited * (2 / len(errors))
    return (gradient * errors.sub(limited, alpha=0.5)).sum(), gradient


class OffPolicyTrainer(Trainer):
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
        self._block_updates = max(1, BLOCK_ROWS.get(self.device.type, GPU_BLOCK_ROWS) // self.settings.batch_size)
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
        self.replay.add(n_step_transitions(fragment, gamma=self.settings.gamma, n_step=self.settings.n_step))

    def train(
        self, updates: int, attack: Callable[[Tensor], Attack], *, wrong_beliefs: float = 0.0
    ) -> dict[str, Tensor]:
        """Make `updates` gradient steps. `attack` gives the worst case of standardised next observations."""
        if self.updates == 0:
            self._networks.fit_input_scaling(self.replay.contents().observations)
        size, period = self.settings.batch_size, self.settings.target_period
        metrics: dict[str, Tensor] = {}
        end = self.updates + updates
        while self.updates < end:
            count = min(self._block_updates, end - self.updates, period - self.updates % period)
            block = self._sample(count * size, wrong_beliefs)
            worst = attack(block.next_observations)
            targets = robust_target(block.rewards, block.discounts, worst.value[:, None])
            for batch in zip(
                block.observations.split(size), block.actions.split(size), targets.split(size), strict=True
            ):
                metrics |= self.learn(*batch)
                self.updates += 1
            if self.updates % period == 0:
                for target, online in self.target_pairs():
                    target.flat.lerp_(online.flat, 1 - (1 - self.settings.tau) ** period)
        return metrics | {"value_drop": worst.value_drop.mean(), "value": worst.nominal_value.mean()}

    def run_step(self, step: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
        if not (self.settings.cuda_graphs and self.device.type == "cuda"):
            return step(*tensors)
        return self._captured.setdefault(step, CapturedStep(step))(*tensors)

    def _sample(self, rows: int, wrong_beliefs: float) -> Transitions:
        block = self.replay.sample(rows, self.generator)
        current, following = map(self._networks.standardized, (block.observations, block.next_observations))
        if wrong_beliefs > 0:
            replaced = torch.rand(rows, 1, generator=self.generator, device=self.device) < wrong_beliefs
            invented = self._invented_beliefs(rows)
            for inputs in (current, following):
                inputs[:, self.sizes.state :] = torch.where(replaced, invented, inputs[:, self.sizes.state :])
        return block._replace(observations=current, next_observations=following)

    def _invented_beliefs(self, rows: int) -> Tensor:
        """Beliefs that owe nothing to the true group, from vague to certain."""
        sharpness = torch.rand(rows, 1, generator=self.generator, device=self.device).mul_(4).exp_()
        logits = torch.randn(rows, len(self.view), generator=self.generator, device=self.device)
        return (sharpness * logits).softmax(1) @ self.view

    def state(self) -> dict[str, Any]:
        return super().state() | {"replay": self.replay.state()}

    def load(self, state: dict[str, Any]) -> None:
        super().load(state)
        self.replay.load(state["replay"])
