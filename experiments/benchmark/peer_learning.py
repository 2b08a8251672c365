"""Runs in the peers' environment: `peer_learning ALGORITHM SEED TARGET SECONDS` trains SBX on our tasks and beliefs.

Prints the CPU seconds until a validation like ours reaches TARGET, or null if SECONDS pass first.
Validation is not charged to it. Settings are the RL Baselines3 Zoo's for LunarLander and HalfCheetah,
with the critic rate and the updates per call that the SBX README recommends for SAC.
"""

import json
import sys
import time

import gymnasium as gym
import numpy as np
import sbx
from stable_baselines3.common.callbacks import BaseCallback

import gdr_rllib

ZOO = {
    "dqn": {
        "learning_rate": 6.3e-4,
        "batch_size": 128,
        "buffer_size": 50_000,
        "learning_starts": 0,
        "gamma": 0.99,
        "target_update_interval": 250,
        "train_freq": 4,
        "gradient_steps": -1,
        "exploration_final_eps": 0.1,
        "policy_kwargs": {"net_arch": [256, 256]},
    },
    "sac": {"learning_starts": 10_000, "train_freq": 4, "gradient_steps": 4, "qf_learning_rate": 1e-3},
}
_EXPLORATION_STEPS, _MOST_STEPS = 12_000, 10**7  # the Zoo explores for 12% of 100,000 steps
_VALIDATE_EVERY = 10_000


class Validate(BaseCallback):
    def __init__(self, env_id: str, target: float, seconds: float) -> None:
        super().__init__()
        experiment = gdr_rllib.load_experiment(gdr_rllib.PRESET_OF_ENV_ID[env_id])
        self.envs, self.groups = (
            [gym.make(env_id) for _ in range(experiment.validation.episodes)],
            len(experiment.groups),
        )
        self.target, self.seconds, self.uncharged = target, seconds, 0.0
        self.result = {"seconds": None, "best_return": -np.inf}

    def _on_step(self) -> bool:
        if self.num_timesteps % _VALIDATE_EVERY:
            return True
        now = time.process_time()
        charged, score = now - self.uncharged, self._play()
        self.uncharged += time.process_time() - now
        self.result |= {
            "best_return": max(score, self.result["best_return"]),
            "env_steps": self.num_timesteps,
            "ran_seconds": charged,
        }
        if score >= self.target:
            self.result["seconds"] = charged
        return score < self.target and charged < self.seconds

    def _play(self) -> float:
        observations = np.array(
            [env.reset(seed=i, options={"group": i % self.groups})[0] for i, env in enumerate(self.envs)]
        )
        running, total = set(range(len(self.envs))), 0.0
        while running:
            actions = self.model.predict(observations, deterministic=True)[0]
            for index in list(running):
                observations[index], reward, terminated, truncated, _ = self.envs[index].step(actions[index])
                total += reward
                running -= {index} if terminated or truncated else set()
        return total / len(self.envs)


def main(algorithm: str, seed: str, target: str, seconds: str) -> None:
    env_id = {"dqn": "gdr/LunarLander-v0", "sac": "gdr/HalfCheetah-v0"}[algorithm]
    settings = ZOO[algorithm] | (
        {"exploration_fraction": _EXPLORATION_STEPS / _MOST_STEPS} if algorithm == "dqn" else {}
    )
    validate = Validate(env_id, float(target), float(seconds))
    getattr(sbx, algorithm.upper())("MlpPolicy", gym.make(env_id), seed=int(seed), **settings).learn(
        _MOST_STEPS, validate
    )
    print(json.dumps(validate.result))


if __name__ == "__main__":
    main(*sys.argv[1:])
