"""What an algorithm knows about its own run, besides its learner's and its runners' state."""

from collections import deque
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gdr_rllib.beliefs.estimator import Estimator
from gdr_rllib.networks.policy import Policy
from gdr_rllib.sampling.collector import FinishedEpisode


class BestPolicy(NamedTuple):
    policy: Policy
    score: float
    env_steps: int


@dataclass
class Progress:
    recent_episodes: deque[FinishedEpisode]
    env_steps: int = 0
    updates: int = 0
    train_seconds: float = 0.0
    learner_seconds: float = 0.0
    estimator_steps: int = 0
    validation_steps: int = 0
    estimator: Estimator | None = None
    best: BestPolicy | None = None
    validations: list[dict[str, float]] = field(default_factory=list)

    def episode_metrics(self, group_names: tuple[str, ...]) -> dict[str, Any]:
        if not self.recent_episodes:
            return {"episode_return_mean": np.nan}
        groups, returns, scores, lengths = np.array(self.recent_episodes).T
        return {
            "episode_return_mean": float(returns.mean()),
            "episode_score_mean": float(scores.mean()),
            "episode_len_mean": float(lengths.mean()),
            "group_returns": {
                group_names[int(group)]: float(returns[groups == group].mean()) for group in np.unique(groups)
            },
        }

    def state(self) -> dict[str, Any]:
        return vars(self) | {
            "recent_episodes": [list(episode) for episode in self.recent_episodes],
            "estimator": self.estimator and self.estimator.state(),
            "best": self.best and [self.best.policy.state(), *self.best[1:]],
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], *, window: int) -> "Progress":
        best = state["best"]
        parts: dict[str, Any] = {
            "recent_episodes": deque((FinishedEpisode(*episode) for episode in state["recent_episodes"]), window),
            "estimator": state["estimator"] and Estimator.from_state(state["estimator"]),
            "best": best and BestPolicy(Policy.from_state(best[0]), *best[1:]),
            "validations": list(state["validations"]),
        }
        return cls(**(state | parts))
