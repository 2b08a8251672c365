"""What the checks before training stop, warn about and let through."""

import pickle
import random

import gymnasium as gym
import habit_envs
import numpy as np
import pytest
import torch
from habit_envs import Puck, altered, experiment

from gdr_rllib import InputError
from gdr_rllib.envs.inspection import inspect_environment

UNSEEDED = ["NumpyNoise", "PythonNoise", "ModuleNoise", "OwnNoise", "IgnoresSeed"]


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (habit_envs.cached, "the same environment twice"),
        (habit_envs.OneWorld, "instances share state"),
        (habit_envs.OneConstant, "instances share state"),
        (lambda push: gym.wrappers.NormalizeObservation(Puck(push)), "NormalizeObservation keeps running statistics"),
        (lambda push: gym.wrappers.NormalizeReward(habit_envs.Entropy(push)), "NormalizeReward keeps running"),
        (habit_envs.Centring, "Centring keeps running statistics"),
        (altered(reset=lambda start: (start[0] * np.nan, {})), "tasks.t0: reset gave a NaN"),
        (altered(reset=lambda start: start[0]), "reset did not return .* old Gym"),
        (altered(step=lambda step: (*step[:3], {})), "4 values, so .* old Gym"),
        (altered(step=lambda step: (step[0], np.ones(2), *step[2:])), "a reward must be one number"),
        (altered(step=lambda step: (step[0], None, *step[2:])), "a reward must be one number"),
        (habit_envs.TakesNoSeed, "'seed', so .* old Gym"),
        (lambda push: type("Env", (), {"__module__": "gym.core"})(), "old Gym"),
    ],
)
def test_what_would_train_wrongly_is_stopped_with_its_cause(env, message):
    with pytest.raises(InputError, match=message):
        inspect_environment(experiment(env))


def frozen_statistics(push):
    env = gym.wrappers.NormalizeObservation(Puck(push))
    env.update_running_mean = False
    return env


@pytest.mark.parametrize(
    "env",
    [
        *(getattr(habit_envs, name) for name in (*UNSEEDED, "Curriculum")),
        frozen_statistics,
        altered(step=lambda step: (step[0], np.array([step[1]]), *step[2:])),
    ],
)
def test_honest_environments_pass(env):
    assert inspect_environment(experiment(env)).warnings == []


@pytest.mark.parametrize("name", UNSEEDED)
def test_an_argument_without_effect_is_found_wherever_the_noise_comes_from(name):
    (warning,) = inspect_environment(experiment(lambda push: getattr(habit_envs, name)(1))).warnings
    assert "behaved identically" in warning


def test_noise_that_no_seed_controls_is_allowed_with_a_warning():
    (warning,) = inspect_environment(experiment(habit_envs.Entropy)).warnings
    assert "played differently from the same seed" in warning


@pytest.mark.parametrize("name", UNSEEDED[:3])
def test_the_users_generators_are_left_as_they_were(name):
    def states():
        numpy_state = np.random.get_state()  # noqa: NPY002
        return pickle.dumps((random.getstate(), numpy_state, habit_envs.MODULE_RNG, torch.get_rng_state().numpy()))

    before = states()
    inspect_environment(experiment(f"habit_envs:{name}"))
    assert states() == before
