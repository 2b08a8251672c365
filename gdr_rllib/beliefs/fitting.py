"""Fits the estimator to labelled episodes, and calibrates it on others."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gdr_rllib.beliefs.estimator import BeliefQuality, Estimator
from gdr_rllib.beliefs.filter import posterior, with_floor
from gdr_rllib.config.training import Precision
from gdr_rllib.networks.frozen_network import FrozenMlp, MlpShape
from gdr_rllib.networks.network import Mlp, standardization
from gdr_rllib.networks.optimizer import Adam
from gdr_rllib.networks.products import product_dtype

_BATCH, _RATE, _WEIGHT_DECAY = 256, 3e-3, 0.05
_SMOOTHING, _SILENCE = 0.05, 0.01
_HELD_OUT_EVERY = 5  # episodes of each group
_CANDIDATE_WEIGHTS = (0.0, 0.03, 0.06, 0.12, 0.25, 0.35, 0.5, 0.7, 1.0, 1.4)
# An agent may be deployed where no reward exists, so it leans on the reward only if that lowers
# the held-out belief error by this much.
_WORTHWHILE_REWARD = 0.05
AUTO_XI_CAP = 0.2


class LabelledEpisode(NamedTuple):
    features: np.ndarray  # [steps, features], from `transition_features` with the reward
    group: int


def auto_xi(estimator: Estimator) -> float:
    """`xi: auto`: the held-out mean distance from belief to truth, capped where Section 8.3 finds instability."""
    return min(estimator.held_out.belief_error, AUTO_XI_CAP)


def fit_estimator(
    episodes: Sequence[LabelledEpisode],
    *,
    context_size: int,
    groups: int,
    hidden: tuple[int, ...],
    updates: int,
    floor: float,
    precision: Precision,
    seed: int,
) -> Estimator:
    """Needs two episodes or more of every group, played on beliefs that are independent of the group.

    Otherwise the classifier reads the group off the policy's own behaviour, and a wrong belief confirms itself.
    The first `context_size` features are the state and the action.
    """
    training: list[LabelledEpisode] = []
    held_out: list[LabelledEpisode] = []
    seen = [0] * groups
    for episode in episodes:
        (held_out if seen[episode.group] % _HELD_OUT_EVERY == 1 else training).append(episode)
        seen[episode.group] += 1
    generator = torch.Generator().manual_seed(seed)
    fit = partial(_fit_classifier, hidden=hidden, updates=updates, precision=precision, generator=generator)
    network = _fit_likelihood(training, context_size, groups, fit)
    with_reward, quality_with = _calibrate(network, held_out, floor, reward_known=True)
    without_reward, quality_without = _calibrate(network, held_out, floor, reward_known=False)
    uses_reward = quality_with.belief_error < quality_without.belief_error - _WORTHWHILE_REWARD
    quality = quality_with if uses_reward else quality_without
    return Estimator(network, floor, uses_reward, with_reward, without_reward, quality)


def _fit_likelihood(
    episodes: Sequence[LabelledEpisode], context_size: int, groups: int, fit: Callable[..., Mlp]
) -> FrozenMlp:
    """log p(s', r | s, a, z) is log p(z | s, a, s', r) - log p(z | s, a), up to a constant.

    So a first classifier learns what the state and action alone give away, and the second, which
    is kept, learns only what the outcome adds. A single classifier would count the state's
    evidence again at every step, and grow sure of it.
    """
    features = torch.from_numpy(np.concatenate([episode.features for episode in episodes]))
    labels = torch.from_numpy(np.concatenate([np.full(len(episode.features), episode.group) for episode in episodes]))
    mean, scale = standardization(features)
    inputs, truth = (features - mean) / scale, functional.one_hot(labels, groups).float()
    context = inputs[:, :context_size]
    # Smoothing keeps the first classifier from leaving the second nothing to explain.
    known = fit(context, truth * (1 - _SMOOTHING) + _SMOOTHING / groups)
    offsets = torch.cat([known.forward(part) for part in context.split(4096)])
    return fit(inputs, truth, offsets=offsets, unknown_reward=-mean[-2:] / scale[-2:]).frozen(mean, scale)


def _fit_classifier(
    inputs: Tensor,
    truth: Tensor,
    *,
    hidden: tuple[int, ...],
    updates: int,
    precision: Precision,
    generator: torch.Generator,
    offsets: Tensor | None = None,
    unknown_reward: Tensor | None = None,
) -> Mlp:
    """Cross-entropy of the logits plus any `offsets`. Half of each batch has its reward columns hidden."""
    network = Mlp(MlpShape(inputs.shape[1], hidden, truth.shape[1]), generator)
    network.compute_in(product_dtype(precision, inputs.device))
    optimizer = Adam([network.flat], [network.gradient])
    for update in range(updates):
        rows = torch.randint(len(inputs), (_BATCH,), generator=generator)
        batch = inputs.index_select(0, rows)
        if unknown_reward is not None:
            batch[::2, -2:] = unknown_reward
        logits, tape = network.record(batch)
        if offsets is None:
            by_logits = logits.softmax(1) - truth[rows]
        else:
            # An L1 pull toward equal logits: a step that shows nothing must say nothing, or its noise adds up.
            pull = (logits - logits.mean(1, keepdim=True)).sign()
            pull = (pull - pull.mean(1, keepdim=True)) * (_SILENCE / truth.shape[1])
            by_logits = (logits + offsets[rows]).softmax(1) - truth[rows] + pull
        network.backward(tape, by_logits / _BATCH)
        optimizer.rate.fill_(_RATE * (1 - update / updates))
        optimizer.step()
        network.flat.mul_(1 - _WEIGHT_DECAY * optimizer.rate)
        if update % 100 == 0:
            optimizer.forget_tiny_moments()
    return network


def _calibrate(
    network: FrozenMlp, episodes: Sequence[LabelledEpisode], floor: float, *, reward_known: bool
) -> tuple[float, BeliefQuality]:
    """The weight on the logits that gives the filtered belief the least log loss, and that belief's quality."""
    episodes = sorted(episodes, key=lambda episode: -len(episode.features))
    lengths = np.array([len(episode.features) for episode in episodes])
    starts = np.cumsum(lengths) - lengths
    features = np.concatenate([episode.features for episode in episodes])
    if not reward_known:
        features[:, -2:] = 0
    logits = network(features).astype(np.float64)
    labels = np.repeat([episode.group for episode in episodes], lengths)

    def filtered(weights: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """At each step, the rows of the episodes still running, and their beliefs [weights, rows, groups]."""
        belief = np.full((len(weights), len(episodes), logits.shape[1]), 1 / logits.shape[1])
        for step in range(lengths[0]):
            rows = starts[lengths > step] + step
            belief = posterior(with_floor(belief[:, : len(rows)], floor), weights[:, None, None] * logits[rows])[0]
            yield rows, belief

    log_scores = np.zeros(len(_CANDIDATE_WEIGHTS))
    for rows, belief in filtered(np.array(_CANDIDATE_WEIGHTS)):
        log_scores += np.log(belief[:, np.arange(len(rows)), labels[rows]] + 1e-12).sum(1)
    weight, beliefs = _CANDIDATE_WEIGHTS[log_scores.argmax()], np.empty_like(logits)
    for rows, belief in filtered(np.array([weight])):
        beliefs[rows] = belief[0]
    return weight, BeliefQuality.of(beliefs, labels)
