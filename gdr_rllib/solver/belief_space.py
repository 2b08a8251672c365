"""The finitely many (belief, state) nodes on which values are kept."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from gdr_rllib.solver.model import TabularModel


@dataclass(frozen=True)
class Nodes:
    """The first nodes are the prior belief in each state, in order."""

    beliefs: np.ndarray  # [nodes, groups]
    states: np.ndarray  # [nodes]
    # [nodes * actions * next states, nodes]: V(SE(b, s, a, s'), s') from the nodes' values
    successors: sparse.csr_array


def state_nodes(model: TabularModel) -> Nodes:
    """The prior alone, which is exact with one group, or against an adversary who may pick any belief."""
    _, state_count, actions, _ = model.transitions.shape
    rows = np.arange(state_count * actions * state_count)
    successors = sparse.csr_array((np.ones(len(rows)), (rows, rows % state_count)))
    return Nodes(np.tile(model.tasks.group_weights, (state_count, 1)), np.arange(state_count), successors)


def reachable_nodes(model: TabularModel, *, most: int) -> Nodes | None:
    """Every node that can be reached, which makes the solution exact; None if there are over `most`."""
    _, state_count, actions, _ = model.transitions.shape
    prior, possible = model.tasks.group_weights, model.transitions.sum(0) > 0
    found = [(prior, state) for state in range(state_count)]
    index = {(_rounded(prior).tobytes(), state): state for state in range(state_count)}
    rows, columns, expanded, depth = [], [], 0, 1
    while expanded < len(found) and depth != model.horizon:
        frontier, expanded, depth = range(expanded, len(found)), len(found), depth + 1
        for node in frontier:
            belief, state = found[node]
            following = model.next_beliefs(belief[None], np.array([state]))[0]
            keys = _rounded(following)
            for action, next_state in np.argwhere(possible[state]).tolist():
                target = index.setdefault((keys[action, next_state].tobytes(), next_state), len(found))
                if target == len(found):
                    found.append((following[action, next_state], next_state))
                rows.append((node * actions + action) * state_count + next_state)
                columns.append(target)
            if len(found) > most:
                return None
    beliefs, states = (np.array(part) for part in zip(*found, strict=True))
    shape = len(found) * actions * state_count, len(found)
    return Nodes(beliefs, states, sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=shape))


def _rounded(beliefs: np.ndarray) -> np.ndarray:
    """In logarithms, since later evidence can bring back a group that is all but ruled out."""
    return (1 - np.log(beliefs.clip(1e-300))).round(10)


def grid_size(groups: int, resolution: int) -> int:
    return math.comb(resolution + groups - 1, groups - 1)


def grid_nodes(model: TabularModel, resolution: int) -> Nodes:
    """The beliefs whose entries are multiples of 1 / `resolution`, with values between them interpolated."""
    groups, state_count = model.tasks.group_count, model.transitions.shape[1]
    rising = np.array(list(itertools.combinations_with_replacement(range(resolution + 1), groups - 1)))
    rising = rising[np.argsort(_rank(rising))]
    grid = np.diff(rising, axis=1, prepend=0, append=resolution) / resolution
    beliefs = np.repeat(np.vstack([model.tasks.group_weights, grid]), state_count, axis=0)
    states = np.tile(np.arange(state_count), 1 + len(grid))

    points, weights = interpolation(model.next_beliefs(beliefs, states).reshape(-1, groups), resolution)
    rows = np.arange(len(points))
    columns = (1 + points) * state_count + (rows % state_count)[:, None]
    successors = sparse.csr_array(
        (weights.ravel(), (np.repeat(rows, groups), columns.ravel())), shape=(len(rows), len(states))
    )
    successors.eliminate_zeros()
    return Nodes(beliefs, states, successors)


def interpolation(beliefs: np.ndarray, resolution: int) -> tuple[np.ndarray, np.ndarray]:
    """Each belief as a mixture of the corners of its cell in Freudenthal's triangulation of the grid.

    Gives grid indices and weights, both [beliefs, groups].
    """
    position = (resolution * beliefs.cumsum(1)[:, :-1]).clip(0, resolution)
    corner = np.minimum(position.astype(np.int64), resolution - 1)
    fraction = position - corner
    # Raising later entries first among equals keeps every corner's cumulative sums in order.
    order = fraction.shape[1] - 1 - np.argsort(-fraction[:, ::-1], axis=1, kind="stable")
    weights = -np.diff(np.take_along_axis(fraction, order, 1), axis=1, prepend=1, append=0)
    points = [_rank(corner)]
    for raised in order.T:
        corner[np.arange(len(corner)), raised] += 1
        points.append(_rank(corner))
    return np.stack(points, 1), weights


def _rank(rising: np.ndarray) -> np.ndarray:
    """The place of each non-decreasing row among all such rows, by the combinatorial number system."""
    places = range(rising.shape[1])
    table = np.array([[math.comb(value + place, place + 1) for value in range(rising.max() + 1)] for place in places])
    return table[places, rising].sum(1)
