"""Solves every formulation on the best nodes that fit, and says how far off a grid may be."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gdr_rllib.solver.belief_space import Nodes, grid_nodes, state_nodes
from gdr_rllib.solver.bellman import FORMULATIONS, BellmanOperator
from gdr_rllib.solver.model import TabularModel

_SETTLED_SHARE = 1e-4  # of the largest formulation's value, since any one may be near 0
_FIRST_GRID = 32  # coarser ones take nearly as long
_COARSEST_TRUSTED_GRID = 8  # coarser ones often agree with each other by chance


class Solution(NamedTuple):
    """At the prior belief."""

    values: np.ndarray  # [states]
    policies: np.ndarray  # [states, actions]
    resolution: int | None = None  # None is exact
    grid_error: float = 0.0


def solve_on(model: TabularModel, nodes: Nodes, name: str, xi: float) -> Solution:
    states = model.rewards.shape[1]
    values, policies = BellmanOperator(model, nodes, FORMULATIONS[name], xi).solve()
    return Solution(values[:states], policies[:states])


def solve_exactly(model: TabularModel, nodes: Nodes | None, xi: float) -> dict[str, Solution]:
    """Without `nodes`, only the formulations whose adversary makes the belief irrelevant."""
    solutions = {}
    for name, formulation in FORMULATIONS.items():
        if enough := state_nodes(model) if formulation.radius_for(xi) == 1 else nodes:
            solutions[name] = solve_on(model, enough, name, xi)
    return solutions


def solve_on_grids(model: TabularModel, xi: float, *, start: int, finest: int, may_stop: bool) -> dict[str, Solution]:
    """Doubles the resolution up to `finest`. With `may_stop`, only until the values in state `start` settle."""
    solutions = solve_exactly(model, None, xi)
    history: dict[str, list[float]] = {name: [] for name in FORMULATIONS if name not in solutions}
    resolutions = [finest >> halvings for halvings in range(finest.bit_length())]
    coarser = [found for found in resolutions[3:] if may_stop and found >= _FIRST_GRID]
    for resolution in reversed(resolutions[:3] + coarser):
        nodes = grid_nodes(model, resolution)
        found = {name: solve_on(model, nodes, name, xi) for name in history}
        for name, solution in found.items():
            value = solution.values[start]
            history[name].append(value)
            # Theorem 3 brackets the true value, since a grid can only raise the convex nominal one.
            low = solutions["r" if name == "dr" else "gr"].values[start]
            bound = max(value - low, found["nominal"].values[start] - value, 0)
            error = min(bound, _estimated_error(history[name], resolution))
            solutions[name] = solution._replace(resolution=resolution, grid_error=error)
        size = max(abs(solution.values[start]) for solution in solutions.values())
        if may_stop and all(solution.grid_error <= _SETTLED_SHARE * size for solution in solutions.values()):
            break
    return {name: solutions[name] for name in FORMULATIONS}


def _estimated_error(values: Sequence[float], resolution: int) -> float:
    """From the values on grids each twice as fine as the last. Two alone can agree by chance."""
    if len(values) < 3 or resolution < _COARSEST_TRUSTED_GRID:
        return np.inf
    return 2 * max(abs(values[-1] - values[-2]), abs(values[-2] - values[-3]))
