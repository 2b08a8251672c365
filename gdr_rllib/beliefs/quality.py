"""How good a belief was, as the actions saw it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class BeliefQuality:
    """Means over the steps of each episode, then over each group's episodes, then by the groups' weights."""

    accuracy: float  # how often the likeliest group is the true one
    belief_error: float  # total variation from the truth
    calibration_error: float  # the gap between confidence and accuracy, over ten bins of confidence

    @classmethod
    def of(
        cls, beliefs: Sequence[np.ndarray], true_groups: Sequence[np.ndarray], group_weights: np.ndarray
    ) -> "BeliefQuality":
        """From each episode's `beliefs` [steps, groups] and `true_groups` [steps]."""
        weights = step_weights(true_groups, group_weights)
        belief, truth = np.concatenate(beliefs).astype(np.float64), np.concatenate(true_groups)
        confidence, on_truth = belief.max(1), belief[np.arange(len(truth)), truth]
        correct = (on_truth == confidence) / (belief == confidence[:, None]).sum(1)  # a tie is a guess
        gaps = np.bincount(np.minimum(confidence * 10, 9).astype(int), weights=weights * (confidence - correct))
        return cls(float(weights @ correct), float(weights @ (1 - on_truth)), float(np.abs(gaps).sum()))


def episode_weights(groups: Sequence[int], group_weights: np.ndarray) -> np.ndarray:
    """Each episode's share of a mean that weights the groups by `group_weights`, however often each was played."""
    weights = np.maximum(group_weights[list(groups)], 1e-300) / np.bincount(groups)[list(groups)]
    shares: np.ndarray = weights / weights.sum()
    return shares


def step_weights(true_groups: Sequence[np.ndarray], group_weights: np.ndarray) -> np.ndarray:
    """An episode counts under the group that it began in."""
    lengths = np.array([len(groups) for groups in true_groups])
    return np.repeat(episode_weights([groups[0] for groups in true_groups], group_weights) / lengths, lengths)
