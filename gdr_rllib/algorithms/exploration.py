"""How long the next fragment is, and how much of it is random."""

import math

import numpy as np

from gdr_rllib.config.schema import Experiment
from gdr_rllib.robust.live import Deception
from gdr_rllib.robust.practice import Case
from gdr_rllib.sampling.collector import SampleRequest


def sample_request(
    experiment: Experiment, deception: Deception | None, hardest: tuple[Case, ...], env_steps: int, runners: int
) -> SampleRequest:
    training = experiment.training
    envs = runners * training.envs_per_runner
    length = math.ceil(training.steps_per_update / envs) if experiment.algorithm == "ppo" else training.rollout_length
    if env_steps < experiment.steps:
        length = min(length, math.ceil((experiment.steps - env_steps) / envs))
    return SampleRequest(length, env_steps, envs, _epsilon(experiment, env_steps), deception, hardest)


def _epsilon(experiment: Experiment, env_steps: int) -> float:
    training = experiment.training
    if not training.random_start:
        return training.epsilon_end if experiment.algorithm == "dqn" else 0.0
    if experiment.algorithm != "ppo" and env_steps < training.learning_starts:
        return 1.0
    if experiment.algorithm != "dqn":
        return 0.0
    return float(np.interp(env_steps, [0, training.exploration_share * experiment.steps], [1, training.epsilon_end]))
