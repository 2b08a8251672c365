"""The paper's own recipe: Stable-Baselines3, with Section 6's sign attack on every update."""

from collections.abc import Callable
from typing import Any

import torch

from experiments.benchmark.cases import CASES, XI
from gdr_rllib import worst_case_belief


def add_sign_attack(model: Any, algorithm: str) -> None:
    case = CASES[algorithm]

    def worst(value: Callable[[torch.Tensor], torch.Tensor], observations: torch.Tensor) -> torch.Tensor:
        states, beliefs = observations.float().split([observations.shape[1] - case.groups, case.groups], 1)
        options = {"search": "sign", "steps": case.sign_steps, "step_size": case.sign_step_size}
        return torch.cat(
            [states, worst_case_belief(lambda p: value(torch.cat([states, p], 1)), beliefs, XI, **options)], 1
        )

    def next_value(observations: torch.Tensor) -> torch.Tensor:
        if algorithm == "dqn":
            return model.q_net_target(observations).amax(1)
        actions, log_density = model.actor.action_log_prob(observations)
        return (
            torch.minimum(*model.critic_target(observations, actions))[:, 0]
            - model.log_ent_coef.detach().exp() * log_density
        )

    def value(observations: torch.Tensor) -> torch.Tensor:
        return model.policy.predict_values(observations)[:, 0]

    if algorithm == "ppo":
        train = model.train

        def robust_train() -> None:
            rollout = model.rollout_buffer
            observations = torch.as_tensor(rollout.observations).flatten(0, 1)
            with torch.no_grad():
                drop = value(observations) - value(worst(value, observations))
            rollout.advantages -= drop.numpy().reshape(rollout.advantages.shape)
            train()

        model.train = robust_train
    else:
        sample = model.replay_buffer.sample

        def robust_sample(*arguments: Any, **keywords: Any) -> Any:
            batch = sample(*arguments, **keywords)
            return batch._replace(next_observations=worst(next_value, batch.next_observations))

        model.replay_buffer.sample = robust_sample
