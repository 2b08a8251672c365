"""The hyperparameters of the three algorithms: the `training` section of an experiment."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from gdr_rllib import version_1
from gdr_rllib.config.references import Reference
from gdr_rllib.config.schedules import PositiveSchedule, Schedule

AlgorithmName = Literal["dqn", "sac", "ppo"]
Precision = Literal["auto", "float32", "bfloat16"]
_GAMMA_GROWTH_SHARE = 0.6  # of the run, so that the values have time to settle


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"must be a number, not {value}")
    return value


AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Whole = Annotated[int, BeforeValidator(_not_boolean)]
Real = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(_not_boolean)]
Count = Annotated[Whole, Field(ge=1, le=10**12)]
CountOrZero = Annotated[Whole, Field(ge=0, le=10**12)]
Positive = Annotated[Real, Field(gt=0)]
Share = Annotated[Real, Field(ge=0, le=1)]
Widths = Annotated[tuple[Annotated[Count, Field(le=8192)], ...], Field(min_length=1, max_length=16)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Training(Section):
    """Documented in docs/configuration.md. Keys without a default take it from `TRAINING_DEFAULTS`."""

    hidden: Widths
    activation: Annotated[Literal["relu", "tanh"], AnyCase]
    layer_norm: bool
    encoder: Reference | None = None
    privileged_critic: bool | Annotated[Literal["auto"], AnyCase] = "auto"
    standardize: bool = True
    compile: bool | Annotated[Literal["auto"], AnyCase] = "auto"
    cuda_graphs: bool = False
    precision: Annotated[Precision, AnyCase] = "auto"
    batch_size: Annotated[Count, Field(le=65_536)] = 256
    gamma: Share = 0.99
    lr: PositiveSchedule
    lr_end: Share
    lr_decay: Annotated[Share, Field(gt=0)] = 1.0
    grad_clip: Positive | None
    envs_per_runner: Annotated[Count, Field(le=4096)]

    # DQN and SAC
    updates_per_step: Annotated[Positive, Field(le=1000)]
    learning_starts: CountOrZero = 1000
    random_start: bool = True
    replay_size: Count = 1_000_000
    rollout_length: Annotated[Count, Field(le=100_000)] = 16
    gamma_start: Annotated[Share, Field(gt=0)] | None = None
    n_step: Annotated[Count, Field(le=100)]
    target_period: Count
    tau: Annotated[Share, Field(gt=0)]
    huber_delta: Positive | None = None

    # DQN
    epsilon_end: Share = 0.05
    exploration_share: Share = 0.2

    # SAC
    critics: Annotated[Count, Field(le=2)] = 2
    value_bins: Annotated[Whole, Field(ge=11, le=1001)] | None = None
    priority: Share = 0.0
    policy_delay: Count = 1
    actor_lr: PositiveSchedule | None = None
    initial_alpha: Positive = 0.2
    target_entropy: Real | None = None

    # PPO
    steps_per_update: Annotated[Count, Field(le=10_000_000)] = 2048
    epochs: Annotated[Count, Field(le=1000)] = 10
    gae_lambda: Share = 0.95
    clip_range: Positive = 0.2
    entropy_coeff: Schedule = 0.003
    value_coeff: Positive = 0.5

    def gamma_at(self, share_of_run: float) -> float:
        """The horizon grows by a constant factor, from `gamma_start`'s to `gamma`'s."""
        if self.gamma_start is None:
            return self.gamma
        left = max(0.0, 1 - share_of_run / _GAMMA_GROWTH_SHARE)
        return float(self.gamma ** (math.log(self.gamma_start, self.gamma) ** left))

    @model_validator(mode="after")
    def _check_gammas(self) -> Self:
        if self.gamma_start is not None and not self.gamma_start < self.gamma < 1:
            raise ValueError(f"gamma_start ({self.gamma_start}) must be below gamma ({self.gamma}), and gamma below 1")
        return self

    @model_validator(mode="after")
    def _check_value_bins(self) -> Self:
        if self.value_bins and self.gamma == 1:
            raise ValueError("value_bins needs a gamma below 1, which bounds the values")
        return self

    @model_validator(mode="before")
    @classmethod
    def _read_format_1(cls, section: Any) -> Any:
        """Each file that release 0.1 wrote has `wrong_beliefs: 0`, and may be trained from."""
        if not isinstance(section, dict):
            return section
        if section.get("wrong_beliefs"):
            raise ValueError("wrong_beliefs has given way to method: gdr-live, whose xi is the share that is misled")
        return version_1.training(section)


_REPLAY_KEYS = (
    *("updates_per_step", "learning_starts", "replay_size", "rollout_length", "n_step"),
    *("target_period", "tau", "huber_delta", "random_start", "gamma_start"),
)
# The keys that only some algorithms read.
_OWN_KEYS: dict[AlgorithmName, tuple[str, ...]] = {
    "dqn": (*_REPLAY_KEYS, "epsilon_end", "exploration_share"),
    "sac": (
        *_REPLAY_KEYS,
        *("privileged_critic", "critics", "value_bins", "priority"),
        *("policy_delay", "actor_lr", "initial_alpha", "target_entropy"),
    ),
    "ppo": (
        *("privileged_critic", "actor_lr", "steps_per_update", "epochs"),
        *("gae_lambda", "clip_range", "entropy_coeff", "value_coeff"),
    ),
}
_DQN: dict[str, Any] = {
    "hidden": (128, 128),
    "activation": "relu",
    "layer_norm": True,
    "lr": 1e-3,
    "lr_end": 0.1,
    "grad_clip": None,
    "envs_per_runner": 8,
    "updates_per_step": 0.5,
    "n_step": 3,
    "target_period": 200,
    "tau": 1.0,
}
TRAINING_DEFAULTS: dict[AlgorithmName, dict[str, Any]] = {
    "dqn": _DQN,
    "sac": _DQN
    | {
        "hidden": (256, 256),
        "layer_norm": False,
        "lr_end": 1.0,
        "updates_per_step": 1.0,
        "n_step": 1,
        "target_period": 8,
        "tau": 0.005,
    },
    "ppo": _DQN | {"activation": "tanh", "layer_norm": False, "lr": 5e-4, "grad_clip": 0.5, "envs_per_runner": 16},
}


def reads(algorithm: AlgorithmName, key: str) -> bool:
    """Whether a key of `training` means anything to that algorithm."""
    return key in _OWN_KEYS[algorithm] or not any(key in keys for keys in _OWN_KEYS.values())
