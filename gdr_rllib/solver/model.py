"""A hierarchical latent MDP given by tables."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gdr_rllib.tasks import TaskModel


@dataclass(frozen=True)
class TabularModel:
    tasks: TaskModel
    rewards: np.ndarray  # [tasks, states, actions]
    transitions: np.ndarray  # [tasks, states, actions, next states]
    discount: float
    horizon: int | None  # None is infinite

    @cached_property
    def group_transitions(self) -> np.ndarray:
        """The likelihood of Equation 1: [states, actions, next states, groups]."""
        return np.einsum("zm,msan->sanz", self.tasks.task_weights, self.transitions)

    @cached_property
    def least_reward(self) -> float:
        """The smallest size of a reward besides 0. Tolerances follow it, so that a huge reward hides no other."""
        sizes = np.abs(self.rewards[self.rewards != 0])
        return float(sizes.min()) if sizes.size else 0.0

    def next_beliefs(self, beliefs: np.ndarray, states: np.ndarray) -> np.ndarray:
        """SE for each action and next state: [nodes, actions, next states, groups].

        A transition that the belief rules out leaves it as it was.
        """
        prior = beliefs[:, None, None, :]
        joint = prior * self.group_transitions[states]
        evidence = joint.sum(-1, keepdims=True)
        return np.where(evidence > 0, joint / np.where(evidence > 0, evidence, 1), prior)
