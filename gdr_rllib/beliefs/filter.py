"""Equation 1's Bayes filter, and the form of it that a deployed agent runs."""

import numpy as np

from gdr_rllib.errors import InputError

# Bounds on the log-odds that a hint deserves trust. They let the verdict change within an episode.
LEAST_TRUST, MOST_TRUST = -12.0, 3.0
SMALLEST_LIKELIHOOD = 1e-30


def log_normalize(logits: np.ndarray) -> np.ndarray:
    shifted = logits - logits.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def soft_indicator(groups: int, peak: float) -> np.ndarray:
    """Appendix D's log-likelihoods [reported group, group]: `peak` on the report, the rest shared out."""
    return np.log(np.where(np.eye(groups, dtype=bool), peak, (1 - peak) / (groups - 1)))


def with_floor(belief: np.ndarray, floor: float) -> np.ndarray:
    """The prior for the next step if the group is drawn anew with probability `floor`."""
    return (1 - floor) * belief + floor / belief.shape[-1]


def posterior(prior: np.ndarray, log_likelihood: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Bayes' rule on [batch, groups] for a prior with a floor, and the evidence [batch, 1] up to a factor."""
    joint = prior * np.exp(log_likelihood - log_likelihood.max(-1, keepdims=True))
    evidence = joint.sum(-1, keepdims=True)
    return joint / evidence, evidence


class BeliefTracker:
    """A filter that recovers from a change of group, and from an outside hint that is wrong.

    It runs two filters, one on the learned likelihood alone and one that also takes the hint, and
    averages them by how well each has predicted the learned evidence. Multiplying the two
    likelihoods instead lets a steadily wrong hint win whenever the observations are silent.

    `state` is [batch, 2 * groups + 1]: the own belief, the hinted belief and the log-odds of trust.
    """

    def __init__(self, *, batch: int, groups: int, floor: float) -> None:
        self.floor = floor
        self.initial_state = np.append(np.full(2 * groups, 1 / groups), 0.0)
        self.state = np.tile(self.initial_state, (batch, 1))
        self._groups = groups

    def reset(self, row: int) -> None:
        self.state[row] = self.initial_state

    def update(self, learned: np.ndarray, hint: np.ndarray | None = None) -> None:
        """Take one step's log-likelihoods, each [batch, groups]."""
        own, hinted, trust = self._parts()
        own[:], own_evidence = posterior(with_floor(own, self.floor), learned)
        prior = with_floor(hinted, self.floor)
        if hint is not None:
            prior = np.maximum(posterior(prior, hint)[0], SMALLEST_LIKELIHOOD)
        hinted[:], hinted_evidence = posterior(prior, learned)
        trust[:] = np.minimum(np.maximum(trust + np.log(hinted_evidence / own_evidence), LEAST_TRUST), MOST_TRUST)

    def belief(self, *, hint_alone: bool = False) -> np.ndarray:
        own, hinted, trust = self._parts()
        return hinted.copy() if hint_alone else own + (hinted - own) / (1 + np.exp(-trust))

    def _parts(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.state[:, : self._groups], self.state[:, self._groups : -1], self.state[:, -1:]


def checked_log_likelihood(likelihood: object, groups: int) -> np.ndarray:
    """The logarithm of a likelihood that a user supplied."""
    try:
        values = np.asarray(likelihood, dtype=np.float64)
    except (TypeError, ValueError):
        values = np.empty(0)
    if values.shape != (groups,) or not (np.isfinite(values).all() and values.min() >= 0 and values.max() > 0):
        raise InputError(f"a likelihood is {groups} finite numbers, none negative and not all 0; got {likelihood!r}")
    return np.log(np.maximum(values / values.max(), SMALLEST_LIKELIHOOD))
