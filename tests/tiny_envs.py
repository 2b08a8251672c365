"""Small real environments, in a module that is not installed, as a user's would be."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Guess(gym.Env):
    """Pays for acting toward a target that the observation never shows."""

    def __init__(self, target=0, continuous=False, length=10, size=1, breaks_at=None, scale=1.0):
        self.target, self.continuous, self.length, self.breaks_at, self.scale = (
            target,
            continuous,
            length,
            breaks_at,
            scale,
        )
        self.observation_space = spaces.Box(-1, 1, (size,))
        self.action_space = spaces.Box(10, 30, (1,)) if continuous else spaces.Discrete(2, start=5)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self._observe(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.steps += 1
        if self.steps == self.breaks_at:
            raise RuntimeError("the gearbox broke")
        choice = (action[0] - 10) / 20 if self.continuous else action - 5
        return (
            self._observe(),
            self.scale * (1 - abs(float(choice) - self.target)),
            False,
            self.steps >= self.length,
            {},
        )

    def _observe(self):
        return self.np_random.uniform(-1, 1, self.observation_space.shape).astype(np.float32)


class Cart(gym.Env):
    """Pays for being at the origin. `gain` multiplies the push, so the dynamics give the group away."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}

    def __init__(self, gain=1.0, continuous=True, nested=False, render_mode=None):
        self.gain, self.continuous, self.nested, self.render_mode = gain, continuous, nested, render_mode
        self.action_space = spaces.Box(-2, 2, (1,)) if continuous else spaces.Discrete(3, start=-1)
        self.observation_space = position = spaces.Box(-np.inf, np.inf, (1,))
        if nested:
            self.observation_space = spaces.Dict(
                x=position, extra=spaces.Tuple([spaces.Discrete(2), spaces.MultiBinary(2)])
            )

    def switch_task(self, gain=1.0, **_):
        self.gain = gain

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.steps = self.np_random.uniform(-1, 1), 0
        return self._observe(), {}

    def step(self, action):
        self.x += 0.1 * self.gain * float(np.ravel(action)[0]) + 0.01 * self.np_random.normal()
        self.steps += 1
        return self._observe(), -abs(self.x), False, self.steps >= 30, {}

    def render(self):
        frame = np.zeros((40, 100, 3), np.uint8)
        frame[:, int(np.clip(50 + 30 * self.x, 0, 99))] = 255
        return frame

    def _observe(self):
        position = np.array([self.x], np.float32)
        return {"x": position, "extra": (int(self.x > 0), np.array([1, 0], np.int8))} if self.nested else position


def cart_likelihood(observation, action, reward, next_observation):
    agreement = float((next_observation - observation)[0] * np.ravel(action)[0])
    return [0.5, 0.5] if agreement == 0 else [0.9, 0.1] if agreement > 0 else [0.1, 0.9]


class Wager(gym.Env):
    """Take a sure 6.7, or pay nothing to see a signal and then bet on the group for 10.

    The signal is the posterior of group 0, uniform over 0 to 1. It comes in the reward, scaled to
    nothing, so that the belief is the policy's only source of it.
    """

    SURE, PRIZE, SIGNAL_SCALE = 6.7, 10.0, 1e-3
    observation_space, action_space = spaces.Discrete(2), spaces.Discrete(2)

    def __init__(self, group):
        self.group = group

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = 0
        return 0, {}

    def step(self, action):
        if self.state == 1:
            return 1, self.PRIZE * (action == self.group), True, False, {}
        if action == 0:
            return 0, self.SURE, True, False, {}
        self.state, toward_truth = 1, np.sqrt(self.np_random.random())
        return 1, self.SIGNAL_SCALE * (toward_truth if self.group == 0 else 1 - toward_truth), False, False, {}


def wager_likelihood(observation, action, reward, next_observation):
    signal = reward / Wager.SIGNAL_SCALE if next_observation > observation else 0.5
    return [signal, 1 - signal]
