"""No result depends on the environment's units, or on how its first steps happened to look."""

import numpy as np
import pytest
from helpers import built, cart, guess, run_to_end, weights_after

from gdr_rllib import TrainingError

pytestmark = pytest.mark.usefixtures("ray_running")
every_algorithm = pytest.mark.parametrize("algorithm", ["dqn", "sac", "ppo"])


def in_units(algorithm, steps, **units):
    estimator = {"steps": 900, "updates": 60, "hidden": [16]}
    return cart(algorithm, env="tiny_envs:InUnits", env_kwargs=units, steps=steps, belief=None, estimator=estimator)


@every_algorithm
def test_other_units_train_the_very_same_networks(algorithm):
    """Powers of 2, so that not even the rounding differs."""
    usual = weights_after(in_units(algorithm, 1024), "policy.network")
    for observation_unit, reward_unit in ((2.0**-24, 2.0**14), (2.0**20, 2.0**-30)):
        other = in_units(algorithm, 1024, observation_unit=observation_unit, reward_unit=reward_unit)
        np.testing.assert_array_equal(weights_after(other, "policy.network"), usual)


@every_algorithm
def test_a_sensor_that_is_silent_at_first_does_not_drown_the_others(algorithm):
    document = in_units(algorithm, 5120, wakes_at=100) | {"belief": "simulated"}
    with built(document) as trained:
        run_to_end(trained)
        assert trained.progress.validations[-1]["score"] > -5  # standing still scores -15
        assert trained.get_module().policy.standardizer.gain[1] == pytest.approx(1 / 1000, rel=0.3)


@every_algorithm
def test_pretraining_ends_though_no_episode_does(algorithm):
    document = guess(algorithm, env_kwargs={"length": 10**9}, max_episode_steps=1000, steps=2048, pretrain_steps=1024)
    with built(document | {"validation": {"count": 1, "episodes": 2}}) as trained:
        first, second = (result["gdr"] for result in run_to_end(trained))
    assert (first["phase"], first["belief_error"], second["phase"]) == (0, 0, 1) and second["belief_error"] > 0


def test_by_default_validation_takes_a_small_share_of_the_work():
    document = guess("ppo", env_kwargs={"length": 200}, steps=4096, validation={"episodes": 2})
    with built(document) as trained:
        run_to_end(trained)
        assert 2 < len(trained.progress.validations) < 7 and trained.progress.validations[-1]["env_steps"] == 4096


@pytest.mark.parametrize(
    ("habit", "message"),
    [
        ({"nan_reset": True}, "task '(zero|one)' gave a NaN or infinite observation from reset"),
        ({"late_reward": None}, "failed at step .* a reward must be one number, not None"),
        ({"late_reward": [1, 2]}, r"a reward must be one number, not \[1, 2\]"),
    ],
)
def test_a_fault_that_comes_late_is_named(habit, message):
    with (
        built(guess(env="tiny_envs:Wearing", env_kwargs=habit)) as trained,
        pytest.raises(TrainingError, match=message),
    ):
        run_to_end(trained)


def test_a_reward_in_an_array_of_one_is_that_number():
    plain, wrapped = (guess(env="tiny_envs:Wearing", env_kwargs={"late_reward": own}) for own in (0.5, [0.5]))
    np.testing.assert_array_equal(weights_after(wrapped), weights_after(plain))
