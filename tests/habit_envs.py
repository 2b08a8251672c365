"""Environments with the habits, good and bad, that users' environments have."""

import functools
import random

import gymnasium as gym
import numpy as np
from gymnasium.envs.mujoco.half_cheetah_v5 import HalfCheetahEnv

from gdr_rllib import load_experiment

MODULE_RNG = np.random.default_rng()


def experiment(env, *tasks, **keys):
    """One group for each task."""
    tasks = {f"t{number}": task for number, task in enumerate(tasks or ({"push": 1}, {"push": -1}))}
    return load_experiment({"env": env, "algorithm": "ppo", "tasks": tasks, "groups": {n: [n] for n in tasks}} | keys)


class Puck(gym.Env):
    observation_space, action_space = gym.spaces.Box(-np.inf, np.inf, (1,)), gym.spaces.Box(-1, 1, (1,))

    def __init__(self, push=1, drift=0):
        self.push, self.drift = push, drift

    def noise(self):
        return self.np_random.random()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.noise()
        return np.float32([self.x]), {}

    def step(self, action):
        self.x += self.push * float(action[0]) + self.drift + self.noise()
        return np.float32([self.x]), -abs(self.x), False, False, {}


class Switching(Puck):
    def __init__(self, push=1, drift=0):
        super().__init__(push, drift)

    def switch_task(self, push=1, drift=7):
        self.push, self.drift = push, drift


class ForgetsDrift(Puck):
    def switch_task(self, push=1, **_):
        self.push = push


class CannotSwitchDrift(Puck):
    def switch_task(self, push=1):
        self.push = push


class Doubling(Switching):
    def __init__(self, push=1, drift=0):
        super().__init__(2 * push, drift)


def passing_on(**arguments):
    return Switching(**arguments)


def rewarding(push=1, drift=0):
    return gym.wrappers.TransformReward(Switching(push, drift), lambda reward: reward + drift)


class Porter(HalfCheetahEnv):
    def __init__(self, load=0.0):
        super().__init__()
        self.switch_task(load)

    def switch_task(self, load=0.0):
        self.model.body("torso").mass = 6.0 + load


class LoadsAtReset(HalfCheetahEnv):
    def reset_model(self):
        self.model.body("torso").mass = 8.0
        return super().reset_model()


class Holder(Puck):
    def __init__(self, **arguments):
        self.inner = gym.wrappers.TimeLimit(Puck(**arguments), 5)
        self.reset, self.step = self.inner.reset, self.inner.step


class Counting(Puck):
    def __init__(self, push, max_episode_steps=5):
        super().__init__(push)
        self.steps_left = max_episode_steps

    def step(self, action):
        self.steps_left -= 1
        return *super().step(action)[:3], self.steps_left == 0, {}


class RLlibStyle(Puck):
    def __init__(self, config=None):
        super().__init__(config["push"], config.worker_index)


cached = functools.cache(Puck)


class OneWorld(Puck):
    world = {}
    x = property(lambda self: self.world["x"], lambda self, x: self.world.update(x=x))


class OneConstant(Puck):
    def __init__(self, push):
        OneConstant.push, self.drift = push, 0


class Centring(gym.ObservationWrapper):
    def __init__(self, **arguments):
        super().__init__(Puck(**arguments))
        self.running_mean, self.count = 0.0, 0

    def observation(self, observation):
        self.count += 1
        self.running_mean += (observation[0] - self.running_mean) / self.count
        return observation - self.running_mean


class Curriculum(Puck):
    """Differs from episode to episode, and keeps a statistic that has no effect."""

    def __init__(self, push):
        super().__init__(push)
        self.mean_x = self.max_drift = 0.0

    def reset(self, **keywords):
        self.drift = self.max_drift = self.max_drift + 1
        return super().reset(**keywords)

    def step(self, action):
        self.mean_x += 0.1 * (self.x - self.mean_x)
        return super().step(action)


class NumpyNoise(Puck):
    def noise(self):
        return np.random.random()  # noqa: NPY002


class PythonNoise(Puck):
    def noise(self):
        return random.random()


class ModuleNoise(Puck):
    def noise(self):
        return MODULE_RNG.random()


class OwnNoise(Puck):
    def __init__(self, push):
        super().__init__(push)
        self.rng = np.random.RandomState()

    def noise(self):
        return self.rng.rand()


class IgnoresSeed(Puck):
    def reset(self, *, seed=None, options=None):
        return super().reset()


class Entropy(Puck):
    def noise(self):
        return random.SystemRandom().random()


def altered(*, reset=None, step=None):
    """A factory of pucks whose `reset` or `step` result goes through that function."""

    def make(**arguments):
        env, plain = Puck(**arguments), Puck(**arguments)
        env.reset = lambda **keywords: (reset or tuple)(plain.reset(**keywords))
        env.step = lambda action: (step or tuple)(plain.step(action))
        return env

    return make


class TakesNoSeed(Puck):
    def reset(self):
        return super().reset()[0]
