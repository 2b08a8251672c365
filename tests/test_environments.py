import itertools

import gymnasium as gym
import mujoco
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env
from helpers import cart, guess

from gdr_rllib import ActuatorFault, BeliefEnv, InputError, ScaledPhysics, load_experiment
from gdr_rllib.beliefs.kinds import BeliefSource
from gdr_rllib.envs import lander
from gdr_rllib.envs.gym_spaces import describe_spaces
from gdr_rllib.envs.inspection import inspect_environment
from gdr_rllib.envs.pool import TaskPool
from gdr_rllib.sampling.hlmdp import LatentEnvs


def trajectory(env, steps=25):
    env.action_space.seed(0)
    env.reset(seed=0)
    return np.array([env.step(env.action_space.sample())[0] for _ in range(steps)])


@pytest.mark.parametrize(("preset", "count"), [("lunar-lander", 4), ("half-cheetah", 18)])
def test_every_task_has_its_own_dynamics_whatever_ran_before(preset, count):
    pool = TaskPool(load_experiment(preset))

    def play(task):
        instance = pool.acquire(task)
        played = trajectory(instance.env)
        pool.release(instance)
        return played

    forwards, backwards = [play(task) for task in range(count)], [play(task) for task in reversed(range(count))]
    np.testing.assert_array_equal(forwards, backwards[::-1])
    assert not any(np.allclose(first, second) for first, second in itertools.combinations(forwards, 2))


def test_landers_share_no_engine_power_with_each_other_or_with_gymnasium():
    default, _strong = lander.make(), lander.make(side_engine_power=6.0)
    np.testing.assert_array_equal(trajectory(default), trajectory(gym.make("LunarLander-v3")))


def test_a_flipped_lander_swaps_left_and_right():
    normal, flipped = lander.make(side_engine_power=3.0), lander.make(side_engine_power=3.0, flipped=True)
    normal.reset(seed=1), flipped.reset(seed=1)
    for action, mirrored in [(1, 3), (2, 2), (3, 1), (0, 0)]:
        np.testing.assert_array_equal(normal.step(action)[0], flipped.step(mirrored)[0])


def test_scaled_physics_starts_from_the_original_and_refreshes_derived_constants():
    env = ScaledPhysics(gym.make("HalfCheetah-v5"))
    model, data = env.unwrapped.model, env.unwrapped.data
    torso, total, friction = (
        model.body("torso").mass[0],
        mujoco.mj_getTotalmass(model),
        model.geom_friction[:, 0].copy(),
    )
    before = trajectory(env)
    pose = data.qpos.copy()
    for _ in range(3):
        env.set_scales(mass={"torso": 1.1}, friction=0.5)
    assert model.body("torso").mass[0] == pytest.approx(1.1 * torso)
    assert model.body_subtreemass[0] == pytest.approx(total + 0.1 * torso)
    np.testing.assert_allclose(model.geom_friction[:, 0], friction / 2)
    np.testing.assert_array_equal(data.qpos, pose)
    env.set_scales(friction=0.2)
    assert not np.allclose(trajectory(env), before)


def test_actuator_faults():
    faulty = ActuatorFault(gym.make("HalfCheetah-v5"), dead=0, weak={1: 0.5}, reversed=[2, 3])
    faulty.reset(seed=0)
    faulty.step(np.full(6, 0.8, np.float32))
    np.testing.assert_allclose(faulty.unwrapped.data.ctrl, [0, 0.4, -0.8, -0.8, 0.8, 0.8], rtol=1e-6)
    assert [ActuatorFault(gym.make("CartPole-v1"), remap={0: 1}).action(action) for action in (0, 1)] == [1, 1]


def test_groups_and_tasks_are_drawn_by_their_weights():
    tasks = {name: {"target": 0} for name in "abc"}
    groups = {"x": {"a": 0.5, "b": 0.5}, "y": {"b": 0.2, "c": 0.8}}
    env = BeliefEnv(guess(tasks=tasks, groups=groups, group_weights={"y": 0.75, "x": 0.25}))
    env.reset(seed=0)
    counts = np.zeros((2, 3))
    for _ in range(4000):
        info = env.reset()[1]
        counts[info["group"], info["task"]] += 1
    np.testing.assert_allclose(counts / 4000, [[0.125, 0.125, 0], [0, 0.15, 0.6]], atol=0.02)


@pytest.mark.filterwarnings("ignore:.*(infinity|symmetric)")
@pytest.mark.parametrize(("env_id", "width", "groups"), [("gdr/LunarLander-v0", 8, 2), ("gdr/HalfCheetah-v0", 17, 6)])
def test_registered_environments_follow_gymnasiums_rules(env_id, width, groups):
    env = gym.make(env_id)
    check_env(env.unwrapped, skip_render_check=True)
    observation, info = env.reset(seed=3)
    np.testing.assert_allclose(observation[width:], [1 / groups] * groups)
    assert info["task"] // (len(env.unwrapped._envs.model.task_names) // groups) == info["group"]


def test_a_switch_hook_saves_building_and_allows_a_change_in_mid_episode():
    envs = LatentEnvs(TaskPool(load_experiment(cart())), BeliefSource("exact"), size=1)
    envs.begin(0, np.random.default_rng(0), group=0)
    built = envs.instances[0].env
    envs.switch_group(0)
    assert (built.gain, envs.beliefs.values.tolist()) == (-1, [[0, 1]])
    envs.begin(0, np.random.default_rng(1), group=0)
    assert envs.instances[0].env is built and built.gain == 1


def test_observations_flatten_as_gymnasium_does():
    space = spaces.Dict(
        a=spaces.Box(0, 1, (2, 3)),
        b=spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiDiscrete([2, 4]), spaces.MultiBinary(2)]),
    )
    codec = describe_spaces(space, spaces.Discrete(2)).observations
    for seed in range(10):
        space.seed(seed)
        sample = space.sample()
        np.testing.assert_array_equal(codec.flatten(sample), spaces.flatten(space, sample).astype(np.float32))


def test_actions_reach_their_bounds_and_never_pass_them():
    box = spaces.Box(np.array([[0, -np.inf], [10, 2]], np.float32), np.array([[1, np.inf], [30, 2]], np.float32))
    decoded = describe_spaces(box, box).decode(np.array([[-1, 5, 0.5, 0], [9, -5, 1, 1]], np.float32))
    np.testing.assert_array_equal(decoded, [[[0, 5], [25, 2]], [[1, -5], [30, 2]]])
    choices = spaces.MultiDiscrete([2, 3], start=[1, 0])
    assert all(map(choices.contains, describe_spaces(box, choices).decode(np.arange(6))))


def test_identical_groups_are_warned_about_and_groups_that_differ_in_reward_are_not():
    assert inspect_environment(load_experiment(guess())).warnings == []
    same = guess(tasks={"zero": {"target": 0}, "one": {"target": 0}})
    assert "'left' and 'right' behaved identically" in inspect_environment(load_experiment(same)).warnings[0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"tasks": {"zero": {}, "one": {"taget": 1}}}, "tasks.one: .*'taget'"),
        ({"tasks": {"zero": {}, "one": {"size": 2}}}, "tasks.one: its spaces"),
        ({"tasks": {"zero": {}, "one": {"faults": {"ded": 0}}}}, "tasks.one: unknown key faults.ded .*'dead'"),
        ({"tasks": {"zero": {}, "one": {"faults": {"dead": 0}}}}, "tasks.one: .*use remap"),
        ({"tasks": {"zero": {}, "one": {"faults": {"mass": 2}}}}, "need a MuJoCo"),
        ({"env_kwargs": {"continuous": True}}, "dqn needs discrete actions"),
        ({"algorithm": "sac"}, "sac needs continuous actions"),
        ({"env_kwargs": {"size": 10**6}}, "the limit is 20,000"),
        ({"env": "Pendulm-v1"}, "env: .*Did you mean"),
        ({"env": "no_such_module:make"}, "env: cannot import no_such_module"),
        ({"env": "tiny_envs:nothing"}, "env: tiny_envs:nothing is not a function"),
        ({"env": "os:system"}, "part of Python itself"),
        ({"likelihood": "tiny_envs:Guess"}, "likelihood: "),
    ],
)
def test_faults_of_the_environment_are_named(change, message):
    with pytest.raises(InputError, match=message):
        inspect_environment(load_experiment(guess() | change))
