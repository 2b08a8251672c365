"""Hands work to the learner group, in this process or on remote learners."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.learner.learner_group import LearnerGroup
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch

from gdr_rllib.algorithms.learner import UpdateRequest, UpdateResult
from gdr_rllib.errors import GdrError
from gdr_rllib.networks.network import Weights, weights_of
from gdr_rllib.sampling.fragment import Fragment


class Learners:
    def __init__(self, group: LearnerGroup, build_module: Callable[[], Any]) -> None:
        self._group, self._build_module = group, build_module
        # A remote learner's module is lent as a copy on this machine's CPU, which is kept in step both ways.
        self._lent: Any = None
        self._as_lent: Weights = {}

    def update(self, fragments: Sequence[Fragment[np.ndarray]], request: UpdateRequest) -> UpdateResult:
        columns = dict(zip(Fragment._fields, map(np.concatenate, zip(*fragments, strict=True)), strict=True))
        count = max(1, len(self._group))
        shards = [SampleBatch({name: column[rank::count] for name, column in columns.items()}) for rank in range(count)]
        batches = [MultiAgentBatch({DEFAULT_MODULE_ID: shard}, env_steps=request.new_steps) for shard in shards]
        data = {"batches": batches} if self._group.is_remote else {"batch": batches[0]}
        result: UpdateResult | GdrError = self._group.update(**data, request=request)[0]
        if isinstance(result, GdrError):
            raise result
        return result

    def on_first(self, function: Callable[[Any], Any]) -> Any:
        first = [0] if self._group.is_remote else None
        return next(iter(self._group.foreach_learner(function, remote_actor_ids=first))).get()

    def on_all(self, function: Callable[[Any], Any]) -> None:
        for result in self._group.foreach_learner(function):
            result.get()

    def module(self) -> Any:
        if not self._group.is_remote:
            return self.on_first(lambda learner: learner.networks)
        if self._lent is None:
            self._lent = self._build_module()
        self.policy_weights()
        return self._lent

    def policy_weights(self) -> Weights:
        """As they are now, however they got there."""
        if self._lent is not None:
            if self._as_lent and not same_weights(own := weights_of(self._lent), self._as_lent):
                self.on_all(lambda learner: learner.networks.set_state(own))
            self._as_lent = self.on_first(lambda learner: weights_of(learner.networks))
            self._lent.set_state(self._as_lent)
        weights: Weights = self.on_first(lambda learner: weights_of(learner.networks.policy))
        return weights


def same_weights(first: Weights, second: Weights) -> bool:
    return all(np.array_equal(array, second[name], equal_nan=True) for name, array in first.items())
