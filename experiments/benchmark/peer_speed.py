"""Runs in the peers' environment: `peer_speed PEER ALGORITHM SECONDS` prints environment steps a second.

Peers get the bare simulator with a constant belief appended, so they pay nothing for tasks or
beliefs. Start-up, warm-up and compilation are not timed.
"""

import sys
import time
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from experiments.benchmark.cases import BATCH, CASES, LEARNING_STARTS, PPO_EPOCHS, PPO_STEPS, ROLLOUT_LENGTH


def make_env(algorithm: str) -> gym.Env:
    case = CASES[algorithm]
    env, belief = gym.make(case.simulator, disable_env_checker=True), np.full(case.groups, 1 / case.groups, np.float32)
    space = gym.spaces.Box(-np.inf, np.inf, (env.observation_space.shape[0] + case.groups,))
    return gym.wrappers.TransformObservation(
        env, lambda state: np.concatenate([state, belief], dtype=np.float32), space
    )


def baselines(peer: str, algorithm: str) -> Callable[[], int]:
    """Stable-Baselines3 or SBX, with vectorised environments and many gradient steps per call, as their docs advise."""
    import stable_baselines3
    from stable_baselines3.common.vec_env import DummyVecEnv

    case, library, policy = CASES[algorithm], stable_baselines3, {"optimizer_kwargs": {"fused": True}}
    if peer == "sbx":
        import sbx as library

        policy = {}
    if algorithm == "ppo":
        chunk, settings = PPO_STEPS, {"n_steps": PPO_STEPS // case.envs, "n_epochs": PPO_EPOCHS}
    else:
        length = 2 if peer == "paper" else ROLLOUT_LENGTH  # its rounds are slow enough as they are
        chunk = length * case.envs
        settings = {"train_freq": length, "gradient_steps": chunk, "learning_starts": LEARNING_STARTS}
        settings |= {"target_update_interval": 8} if algorithm == "sac" and peer != "sbx" else {}
    env = DummyVecEnv([lambda: make_env(algorithm)] * case.envs)
    model = getattr(library, algorithm.upper())(
        "MlpPolicy", env, batch_size=BATCH, policy_kwargs={"net_arch": case.hidden, **policy}, **settings
    )
    if peer == "paper":
        from experiments.benchmark.paper_recipe import add_sign_attack

        add_sign_attack(model, algorithm)
    model.learn(chunk if algorithm == "ppo" else LEARNING_STARTS + chunk)
    return lambda: model.learn(chunk, reset_num_timesteps=False).num_timesteps


def stock_rllib(algorithm: str) -> Callable[[], int]:
    """In one process, with uniform replay, and without the extras (dueling, double Q, KL) that the others lack."""
    from ray import tune
    from ray.rllib.algorithms import DQNConfig, PPOConfig, SACConfig

    from gdr_rllib.cluster.ray_session import start_ray

    start_ray()
    case = CASES[algorithm]
    tune.register_env("benchmark", lambda _: make_env(algorithm))
    config: Any = {"dqn": DQNConfig, "sac": SACConfig, "ppo": PPOConfig}[algorithm]().environment("benchmark")
    config.env_runners(num_env_runners=0, num_envs_per_env_runner=case.envs).debugging(log_sys_usage=False)
    config.reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=0)
    network = {
        "fcnet_hiddens": case.hidden,
        "fcnet_activation": "tanh" if algorithm == "ppo" else "relu",
        "head_fcnet_hiddens": [],
    }
    config.rl_module(model_config=network | {"vf_share_layers": False})
    if algorithm == "ppo":
        config.training(
            train_batch_size_per_learner=PPO_STEPS, minibatch_size=BATCH, num_epochs=PPO_EPOCHS, use_kl_loss=False
        )
    else:
        config.env_runners(rollout_fragment_length=2)
        config.training(
            train_batch_size_per_learner=BATCH,
            training_intensity=BATCH,
            num_steps_sampled_before_learning_starts=LEARNING_STARTS,
            replay_buffer_config={"type": "EpisodeReplayBuffer", "capacity": 1_000_000},
            **({"dueling": False, "double_q": False} if algorithm == "dqn" else {}),
        )
    built = config.build_algo()

    def advance() -> int:
        return int(built.train()["num_env_steps_sampled_lifetime"])

    while advance() <= LEARNING_STARTS:
        pass
    return advance


def main(peer: str, algorithm: str, seconds: str) -> None:
    torch.set_num_threads(1)
    advance = stock_rllib(algorithm) if peer == "rllib" else baselines(peer, algorithm)
    first = last = advance()
    started = time.perf_counter()
    while time.perf_counter() - started < float(seconds):
        last = advance()
    print((last - first) / (time.perf_counter() - started))


if __name__ == "__main__":
    main(*sys.argv[1:])
