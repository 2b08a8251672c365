"""Each rival's model. It gets the preset's own tuned settings wherever it has the same key."""

from collections.abc import Callable
from typing import Any

from gdr_rllib.config.training import Training


def ppo_settings(training: Training) -> dict[str, Any]:
    return {
        "n_steps": training.steps_per_update // training.envs_per_runner,
        "n_epochs": training.epochs,
        "ent_coef": training.entropy_coeff,
    }


def sb3_ppo(training: Training, **shared: Any) -> Any:
    from stable_baselines3 import PPO

    policy = {"net_arch": list(training.hidden), "optimizer_kwargs": {"fused": True, "eps": 1e-5}}
    return PPO("MlpPolicy", policy_kwargs=policy, **ppo_settings(training), **shared)


def recurrent_ppo(training: Training, **shared: Any) -> Any:
    from sb3_contrib import RecurrentPPO

    policy = {"net_arch": list(training.hidden), "lstm_hidden_size": training.hidden[0]}
    return RecurrentPPO("MlpLstmPolicy", policy_kwargs=policy, **ppo_settings(training), **shared)


def sbx_model(name: str) -> Callable[..., Any]:
    def build(training: Training, **shared: Any) -> Any:
        import sbx

        steps_per_call = training.rollout_length * training.envs_per_runner
        policy: dict[str, Any] = {"net_arch": list(training.hidden)}
        if name != "CrossQ":  # it has batch normalisation
            policy["layer_norm"] = training.layer_norm
        if name == "SAC":  # the others are built around their two critics
            policy["n_critics"] = training.critics
        return getattr(sbx, name)(
            "MlpPolicy",
            policy_kwargs=policy,
            train_freq=training.rollout_length,
            gradient_steps=round(steps_per_call * training.updates_per_step),
            learning_starts=training.learning_starts,
            buffer_size=training.replay_size,
            policy_delay=training.policy_delay,
            n_steps=training.n_step,
            **({} if name == "CrossQ" else {"tau": training.tau}),  # it has no target networks
            **shared,
        )

    return build


RIVALS = {
    "sb3-ppo": sb3_ppo,
    "recurrent-ppo": recurrent_ppo,
    "sbx-sac": sbx_model("SAC"),
    "sbx-tqc": sbx_model("TQC"),
    "sbx-crossq": sbx_model("CrossQ"),
}
