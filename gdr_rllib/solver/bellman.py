"""The robust Bellman operator, for each of Section 5.2's formulations."""

from typing import Literal, NamedTuple

import numpy as np

from gdr_rllib.solver.belief_space import Nodes
from gdr_rllib.solver.max_min import best_policies, guaranteed_value
from gdr_rllib.solver.model import TabularModel

_TOLERANCE = 1e-9  # as a share of each node's value
_SWEEPS_PER_IMPROVEMENT = 50


class Formulation(NamedTuple):
    """All five keep the same belief, and differ in the set that the adversary picks from."""

    over: Literal["groups", "tasks"]
    radius: float | None  # None is xi

    def radius_for(self, xi: float) -> float:
        return xi if self.radius is None else self.radius


FORMULATIONS = {
    "gdr": Formulation("groups", None),
    "dr": Formulation("tasks", None),
    "gr": Formulation("groups", 1.0),
    "r": Formulation("tasks", 1.0),
    "nominal": Formulation("groups", 0.0),
}


class BellmanOperator:
    """Values are [nodes], and policies [nodes, actions]."""

    def __init__(self, model: TabularModel, nodes: Nodes, formulation: Formulation, xi: float) -> None:
        self._model, self._nodes = model, nodes
        self._radius = formulation.radius_for(xi)
        weights = model.tasks.task_weights
        mixing = weights if formulation.over == "groups" else np.eye(weights.shape[1])
        self._centers = nodes.beliefs if formulation.over == "groups" else nodes.beliefs @ weights
        self._rewards = np.einsum("em,msa->sea", mixing, model.rewards)[nodes.states]
        self._transitions = np.einsum("em,msan->sean", mixing, model.transitions)[nodes.states]

    def expectation(self, values: np.ndarray, policies: np.ndarray) -> np.ndarray:
        """Equation 4."""
        return guaranteed_value(self._payoffs(values), policies, self._centers, self._radius)

    def optimality(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Equation 5: the new values, and the policies that reach them."""
        payoffs = self._payoffs(values)
        policies = best_policies(payoffs, self._centers, self._radius, least_reward=self._model.least_reward)
        return guaranteed_value(payoffs, policies, self._centers, self._radius), policies

    def solve(self) -> tuple[np.ndarray, np.ndarray]:
        """The optimal values and policies; with a finite horizon, those of its first step."""
        model, values = self._model, np.zeros(len(self._nodes.states))
        if model.horizon is not None:
            for _ in range(model.horizon):
                values, policies = self.optimality(values)
            return values, policies
        # Modified policy iteration. From a lower bound it only rises, which robust backups need to converge.
        values += model.rewards.min(0).max(1).min() / (1 - model.discount)
        while True:
            improved, policies = self.optimality(values)
            if (improved - values <= _TOLERANCE * (np.abs(values) + model.least_reward)).all():
                return improved, policies
            for _ in range(_SWEEPS_PER_IMPROVEMENT):
                values = np.maximum(values, improved)  # or rounding could go round in circles
                improved = self.expectation(values, policies)

    def _payoffs(self, values: np.ndarray) -> np.ndarray:
        """Each action's value if each group, or task, were the true one: [nodes, entries, actions]."""
        nodes, _, actions, states = self._transitions.shape
        following = (self._nodes.successors @ values).reshape(nodes, actions, states)
        return self._rewards + self._model.discount * np.einsum("neas,nas->nea", self._transitions, following)
