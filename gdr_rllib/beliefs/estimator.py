"""The learned likelihood: how well each group explains one observed transition."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from gdr_rllib.networks.frozen_network import FrozenMlp


def transition_features(
    states: np.ndarray, action_features: np.ndarray, next_states: np.ndarray, rewards: np.ndarray | None
) -> np.ndarray:
    """[batch, state + action + change of state + reward + whether the reward is known]."""
    reward_columns = np.zeros((len(states), 2), np.float32)
    if rewards is not None:
        reward_columns[:, 0], reward_columns[:, 1] = rewards, 1
    return np.concatenate([states, action_features, next_states - states, reward_columns], 1)


@dataclass(frozen=True)
class BeliefQuality:
    """Means over steps."""

    accuracy: float  # how often the likeliest group is the true one
    belief_error: float  # total variation from the truth
    calibration_error: float  # the gap between confidence and accuracy, over ten bins of confidence

    @classmethod
    def of(cls, beliefs: np.ndarray, groups: np.ndarray) -> "BeliefQuality":
        """From `beliefs` [steps, groups] and the true `groups` [steps]."""
        confidence, on_truth = beliefs.max(1), beliefs[np.arange(len(groups)), groups]
        correct = (on_truth == confidence) / (beliefs == confidence[:, None]).sum(1)  # a tie is a guess
        gaps = np.bincount(np.minimum(confidence * 10, 9).astype(int), weights=confidence - correct)
        return cls(float(correct.mean()), float(1 - on_truth.mean()), float(np.abs(gaps).sum() / len(groups)))


@dataclass(frozen=True)
class Estimator:
    network: FrozenMlp
    floor: float
    uses_reward: bool
    # Calibrated weights on the network's logits. They discount steps that repeat each other's evidence.
    weight_with_reward: float
    weight_without_reward: float
    held_out: BeliefQuality

    def log_likelihood(
        self, states: np.ndarray, action_features: np.ndarray, next_states: np.ndarray, rewards: np.ndarray | None
    ) -> np.ndarray:
        """[batch, groups], up to a constant per row."""
        rewards = rewards if self.uses_reward else None
        weight = self.weight_without_reward if rewards is None else self.weight_with_reward
        return weight * self.network(transition_features(states, action_features, next_states, rewards))

    def state(self) -> dict[str, Any]:
        return vars(self) | {"network": self.network.state(), "held_out": asdict(self.held_out)}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Estimator":
        parts: dict[str, Any] = {
            "network": FrozenMlp.from_state(state["network"]),
            "held_out": BeliefQuality(**state["held_out"]),
        }
        return cls(**(state | parts))
