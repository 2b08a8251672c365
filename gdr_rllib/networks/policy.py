"""Acting: from `[state, belief]` to an action index, or to a vector scaled to [-1, 1]."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from gdr_rllib.beliefs.filter import log_normalize
from gdr_rllib.networks.frozen_network import FrozenMlp

LOG_STD_RANGE = (-10.0, 2.0)
HALF_LOG_TWO_PI = 0.9189385332046727


@dataclass(frozen=True)
class Policy:
    """`greedy` is DQN's head, `squashed` SAC's, and `categorical` and `gaussian` PPO's."""

    head: Literal["greedy", "squashed", "categorical", "gaussian"]
    network: FrozenMlp
    log_std: np.ndarray | None = None  # gaussian only

    def act(self, observations: np.ndarray) -> np.ndarray:
        """The deterministic action for each row."""
        outputs = self.network(observations)
        if self.head == "squashed":
            return np.tanh(outputs[:, : outputs.shape[1] // 2])
        return outputs if self.head == "gaussian" else outputs.argmax(1)

    def explore(
        self, observations: np.ndarray, rng: np.random.Generator, epsilon: float
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Sampled actions, with their log-probabilities for PPO. DQN and SAC act uniformly with chance `epsilon`."""
        outputs = self.network(observations)
        batch, width = outputs.shape
        if self.head == "greedy":
            draws = rng.random(batch)
            uniform = (draws * (width / max(epsilon, 1e-12))).astype(np.int64)
            return np.where(draws < epsilon, uniform, outputs.argmax(1)), None
        if self.head == "categorical":
            actions = (outputs + rng.gumbel(size=outputs.shape)).argmax(1)
            return actions, log_normalize(outputs)[np.arange(batch), actions]
        if self.head == "gaussian":
            assert self.log_std is not None
            noise = rng.standard_normal(outputs.shape, dtype=np.float32)
            return outputs + np.exp(self.log_std) * noise, -(noise**2 / 2 + self.log_std + HALF_LOG_TWO_PI).sum(1)
        mean, log_std = outputs[:, : width // 2], outputs[:, width // 2 :].clip(*LOG_STD_RANGE)
        actions = np.tanh(mean + np.exp(log_std) * rng.standard_normal(mean.shape, dtype=np.float32))
        if epsilon > 0:
            uniform = rng.uniform(-1, 1, mean.shape).astype(np.float32)
            actions = np.where(rng.random((batch, 1)) < epsilon, uniform, actions)
        return actions, None

    def state(self) -> dict[str, Any]:
        return {"head": self.head, "network": self.network.state(), "log_std": self.log_std}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Policy":
        return cls(state["head"], FrozenMlp.from_state(state["network"]), state["log_std"])
