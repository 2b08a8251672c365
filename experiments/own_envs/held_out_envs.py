"""Two environments for the check that a plain experiment file learns on tasks that nobody tuned for."""

from typing import Any

import gymnasium as gym
import numpy as np


def reacher_with_dict_observations() -> gym.Env:
    def split(observation: np.ndarray) -> dict[str, np.ndarray]:
        return {
            "angles": observation[:4],
            "target": observation[4:6],
            "speeds": observation[6:8],
            "gap": observation[8:],
        }

    parts = {
        name: gym.spaces.Box(-np.inf, np.inf, part.shape, np.float64) for name, part in split(np.zeros(10)).items()
    }
    return gym.wrappers.TransformObservation(gym.make("Reacher-v5"), split, gym.spaces.Dict(parts))


class CartToSide(gym.Wrapper):
    """Balances a pole near a goal that only the reward reveals."""

    def __init__(self, goal: float) -> None:
        super().__init__(gym.make("InvertedPendulum-v5", max_episode_steps=200))
        self.goal = goal

    def step(self, action: np.ndarray) -> Any:
        observation, alive, terminated, truncated, info = self.env.step(action)
        return observation, alive * float(np.exp(-4 * (observation[0] - self.goal) ** 2)), terminated, truncated, info
