"""The game at each node: the agent mixes its actions, then the adversary moves the belief."""

import numpy as np
import torch
from scipy import sparse
from scipy.optimize import linprog

from gdr_rllib.errors import InputError
from gdr_rllib.robust.ambiguity import TotalVariationBall

_GAMES_PER_PROGRAMME = 200
_NEGLIGIBLE_GAIN, _MOST_REGRET = 1e-9, 1e-6  # as shares of the payoffs in play
_PRECISE = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}


def worst_mixture(values: np.ndarray, centers: np.ndarray, radius: float) -> np.ndarray:
    """The distribution of lowest expected value within `radius` of each center; all [nodes, entries]."""
    corner = TotalVariationBall(torch.from_numpy(centers), radius).lowest_corner(torch.from_numpy(values)).numpy()
    # What rounding leaves of a drained entry would count beside a huge value.
    return np.where((corner < 1e-14) & ((corner < centers) | (radius == 1)), 0, corner)


def guaranteed_value(payoffs: np.ndarray, policies: np.ndarray, centers: np.ndarray, radius: float) -> np.ndarray:
    """Equation 4's minimum, for `payoffs` [nodes, entries, actions] and `policies` [nodes, actions]."""
    values = np.einsum("nea,na->ne", payoffs, policies)
    return (worst_mixture(values, centers, radius) * values).sum(1)


def best_policies(payoffs: np.ndarray, centers: np.ndarray, radius: float, *, least_reward: float) -> np.ndarray:
    """Equation 5's maximiser [nodes, actions]: one action where that is optimal, and otherwise a mixture."""
    nodes, entries, actions = payoffs.shape
    by_action = payoffs.transpose(0, 2, 1).reshape(-1, entries)
    replies = worst_mixture(by_action, np.repeat(centers, actions, 0), radius)
    by_choice = (replies * by_action).sum(1).reshape(nodes, actions)
    policies, secured = np.eye(actions)[by_choice.argmax(1)], by_choice.max(1)
    replies = replies.reshape(nodes, actions, entries)
    # No policy beats the best answer to any one belief of the set, so a small gap proves a policy optimal.
    ceiling = np.einsum("nre,nea->nra", replies, payoffs).max(2).min(1)
    negligible = _NEGLIGIBLE_GAIN * (np.abs(secured) + least_reward)
    unsettled = np.flatnonzero(ceiling - secured > negligible)
    # The unit is first the largest action's stakes. Where those drown the others, smaller ones get a turn.
    for unit_rank in (-1, 1, 0):
        proven = np.zeros(nodes, bool)
        for start in range(0, len(unsettled), _GAMES_PER_PROGRAMME):
            part = unsettled[start : start + _GAMES_PER_PROGRAMME]
            games = payoffs[part]
            if (solution := _equilibria(games - secured[part, None, None], centers[part], radius, unit_rank)) is None:
                continue
            mixed, beliefs = solution
            value = guaranteed_value(games, mixed, centers[part], radius)
            better = value > secured[part] + negligible[part]
            policies[part[better]], secured[part[better]] = mixed[better], value[better]
            # A ruinous action is ruled out by a weight too small for the programme to give.
            for belief in (beliefs, beliefs + 1e-7 * (replies[part].mean(1) - beliefs)):
                ceiling[part] = np.minimum(ceiling[part], np.einsum("ne,nea->na", belief, games).max(1))
            in_play = np.einsum("ne,nea,na->n", beliefs, np.abs(games), policies[part])
            proven[part] = ceiling[part] - secured[part] <= _MOST_REGRET * (in_play + least_reward)
        unsettled = unsettled[~proven[unsettled]]
    if len(unsettled):
        raise InputError(
            "rewards: their sizes are too far apart to find the best mixture of actions; bring the largest nearer"
        )
    return policies


def _equilibria(
    payoffs: np.ndarray, centers: np.ndarray, radius: float, unit_rank: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """Many games as one linear programme: the policies, and the adversary's beliefs. None if it fails.

    By duality, the minimum of p.q over the ball is the maximum of center.u - radius * (top - low),
    subject to u <= q, u <= top, low <= q and low <= top. Each game's variables are [policy, u, top, low].
    """
    games, entries, actions = payoffs.shape
    stakes = np.abs(payoffs).max(1)
    unit = np.sort(np.where(stakes > 0, stakes, stakes.max(1, keepdims=True)))[:, [unit_rank]]
    # An action of higher stakes than the unit has its probability counted in smaller steps.
    stakes = np.maximum(stakes, unit)
    steps = unit / stakes
    limits = np.zeros((games, 3 * entries + 1, actions + entries + 2))
    under_q, under_top, low_under_q = (limits[:, part * entries : (part + 1) * entries] for part in range(3))
    under_q[..., :actions] = low_under_q[..., :actions] = -payoffs / stakes[:, None]
    under_q[..., actions:-2] = under_top[..., actions:-2] = np.eye(entries)
    under_top[..., -2], low_under_q[..., -1], limits[:, -1, -2:] = -1, 1, (-1, 1)
    costs = np.hstack([np.zeros((games, actions)), -centers, np.tile([radius, -radius], (games, 1))])
    sums = _block_diagonal(np.pad(steps, ((0, 0), (0, entries + 2)))[:, None])
    upper = _block_diagonal(limits)
    bounds = ([(0, 1e3)] * actions + [(-1e3, 1e3)] * (entries + 2)) * games
    found = linprog(costs.ravel(), upper, np.zeros(upper.shape[0]), sums, np.ones(games), bounds, options=_PRECISE)
    if not found.success:
        return None
    shares = found.x.reshape(games, -1)[:, :actions]
    policies = np.where(shares > 1e-12, shares * steps, 0)
    prices = -found.ineqlin.marginals.reshape(games, -1)
    beliefs = (prices[:, :entries] + prices[:, 2 * entries : -1]).clip(0)
    return policies / policies.sum(1, keepdims=True), _into_ball(beliefs, centers, radius)


def _into_ball(beliefs: np.ndarray, centers: np.ndarray, radius: float) -> np.ndarray:
    """A belief proves a ceiling only if it is in the set, whatever the programme's tolerances."""
    totals = beliefs.sum(1, keepdims=True)
    beliefs = np.divide(beliefs, totals, out=centers.copy(), where=totals > 0)
    distance = np.abs(beliefs - centers).sum(1, keepdims=True) / 2
    return np.where(distance > radius + 1e-12, centers + (beliefs - centers) * radius / distance.clip(radius), beliefs)


def _block_diagonal(blocks: np.ndarray) -> sparse.coo_array:
    count, height, width = blocks.shape
    block, row, column = blocks.nonzero()
    places = block * height + row, block * width + column
    return sparse.coo_array((blocks[block, row, column], places), shape=(count * height, count * width))
