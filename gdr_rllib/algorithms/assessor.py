"""Work on whole episodes that the runners do between fragments: scoring a policy, and fitting its estimator."""

import math

import numpy as np

from gdr_rllib.beliefs.estimator import Estimator
from gdr_rllib.beliefs.fitting import fit_estimator
from gdr_rllib.beliefs.sources import BeliefSource
from gdr_rllib.config.schema import Experiment
from gdr_rllib.networks.policy import Policy
from gdr_rllib.sampling.episodes import Play, side_by_side
from gdr_rllib.sampling.runners import Runners
from gdr_rllib.seeding import Stream, derived_seed
from gdr_rllib.spaces import Spaces

# The estimator's episodes are played on the belief of a random group; see `fit_estimator`.
_UNRELATED_BELIEF = BeliefSource("simulated", "stuck", 1.0)
_STEPS_PER_ESTIMATOR_UPDATE = 10
_DQN_EPSILON = 0.1


class Assessor:
    def __init__(self, experiment: Experiment, spaces: Spaces, runners: Runners) -> None:
        self._experiment, self._spaces, self._runners = experiment, spaces, runners

    def group_scores(
        self,
        policy: Policy,
        estimator: Estimator | None,
        source: BeliefSource,
        *,
        seed: int,
        purpose: Stream,
        episodes: int,
    ) -> np.ndarray:
        """The mean score in each group, over equally many episodes of each."""
        groups = len(self._experiment.groups)
        episodes = math.ceil(episodes / groups) * groups
        play = Play(policy, estimator, source, seed, purpose, side_by_side=side_by_side(self._experiment, episodes))
        return self._runners.scores(play, episodes).reshape(-1, groups).mean(0)

    def fit_estimator(self, policy: Policy, env_steps: int) -> tuple[Estimator, int]:
        """With the number of environment steps that it took. Each value of `env_steps` has its own episodes."""
        experiment, settings = self._experiment, self._experiment.estimator
        play = Play(
            policy,
            estimator=None,
            source=_UNRELATED_BELIEF,
            seed=experiment.seed,
            purpose=Stream.ESTIMATOR_EPISODES,
            key=(env_steps,),
            epsilon=_DQN_EPSILON if experiment.algorithm == "dqn" else 0.0,
            keep_features=True,
            side_by_side=8,
        )
        episodes = self._runners.labelled_episodes(play, min(settings.steps, experiment.steps))
        steps = sum(len(episode.features) for episode in episodes)
        estimator = fit_estimator(
            episodes,
            context_size=self._spaces.observations.size + self._spaces.actions.size,
            groups=len(experiment.groups),
            hidden=settings.hidden,
            updates=min(settings.updates, 1 + steps // _STEPS_PER_ESTIMATOR_UPDATE),
            floor=settings.floor,
            precision=experiment.training.precision,
            seed=derived_seed(experiment.seed, Stream.ESTIMATOR_FIT, env_steps),
        )
        return estimator, steps
