"""The game at each node: the agent mixes its actions, then the adversary moves the belief."""

import numpy as np
import torch
from scipy import sparse
from scipy.optimize import linprog

from gdr_rllib.robust.ambiguity import TotalVariationBall

_GAMES_PER_PROGRAMME = 200


def worst_mixture(values: np.ndarray, centers: np.ndarray, radius: float) -> np.ndarray:
    """The distribution of lowest expected value within `radius` of each center; all [nodes, entries]."""
    return TotalVariationBall(torch.from_numpy(centers), radius).lowest_corner(torch.from_numpy(values)).numpy()


def guaranteed_value(payoffs: np.ndarray, policies: np.ndarray, centers: np.ndarray, radius: float) -> np.ndarray:
    """Equation 4's minimum, for `payoffs` [nodes, entries, actions] and `policies` [nodes, actions]."""
    values = np.einsum("nea,na->ne", payoffs, policies)
    return (worst_mixture(values, centers, radius) * values).sum(1)


def best_policies(payoffs: np.ndarray, centers: np.ndarray, radius: float) -> np.ndarray:
    """Equation 5's maximiser [nodes, actions]: one action where that is optimal, and otherwise a mixture."""
    nodes, entries, actions = payoffs.shape
    by_action = payoffs.transpose(0, 2, 1).reshape(-1, entries)
    replies = worst_mixture(by_action, np.repeat(centers, actions, 0), radius)
    secured = (replies * by_action).sum(1).reshape(nodes, actions)
    chosen, every = secured.argmax(1), np.arange(nodes)
    policies = np.eye(actions)[chosen]
    # No policy beats the best answer to any one belief of the set, so a small gap proves the action optimal.
    ceiling = np.einsum("nre,nea->nra", replies.reshape(nodes, actions, entries), payoffs).max(2).min(1)
    tolerance = 1e-9 * np.abs(payoffs).max()
    unsettled = np.flatnonzero(ceiling - secured[every, chosen] > tolerance)
    for start in range(0, len(unsettled), _GAMES_PER_PROGRAMME):
        part = unsettled[start : start + _GAMES_PER_PROGRAMME]
        mixed = _mixed_policies(payoffs[part], centers[part], radius)
        better = guaranteed_value(payoffs[part], mixed, centers[part], radius) > secured[part, chosen[part]] + tolerance
        policies[part[better]] = mixed[better]
    return policies


def _mixed_policies(payoffs: np.ndarray, centers: np.ndarray, radius: float) -> np.ndarray:
    """Many games as one linear programme.

    By duality, the minimum of p.q over the ball is the maximum of center.u - radius * (top - low),
    subject to u <= q, u <= top, low <= q and low <= top. Each game's variables are [policy, u, top, low].
    """
    games, entries, actions = payoffs.shape
    payoffs = payoffs - payoffs.min((1, 2), keepdims=True)
    payoffs /= payoffs.max((1, 2), keepdims=True)
    limits = np.zeros((games, 3 * entries + 1, actions + entries + 2))
    under_q, under_top, low_under_q = (limits[:, part * entries : (part + 1) * entries] for part in range(3))
    under_q[..., :actions] = low_under_q[..., :actions] = -payoffs
    under_q[..., actions:-2] = under_top[..., actions:-2] = np.eye(entries)
    under_top[..., -2], low_under_q[..., -1], limits[:, -1, -2:] = -1, 1, (-1, 1)
    costs = np.hstack([np.zeros((games, actions)), -centers, np.tile([radius, -radius], (games, 1))])
    sums = sparse.kron(sparse.eye(games), [[1.0] * actions + [0.0] * (entries + 2)])
    upper = sparse.block_diag([sparse.coo_array(block) for block in limits])
    solution = linprog(costs.ravel(), upper, np.zeros(upper.shape[0]), sums, np.ones(games), bounds=(0, 1))
    policies = solution.x.reshape(games, -1)[:, :actions].clip(0)
    return policies / policies.sum(1, keepdims=True)
