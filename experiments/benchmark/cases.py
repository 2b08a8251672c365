"""What every contender trains: the paper's networks, batch 256, and one update per step or PPO's 10 epochs."""

from typing import NamedTuple

BATCH, LEARNING_STARTS = 256, 256
PPO_STEPS, PPO_EPOCHS = 8192, 10
ROLLOUT_LENGTH = 16
XI = 0.2


class Case(NamedTuple):
    preset: str
    simulator: str
    hidden: list[int]
    envs: int
    groups: int
    sign_steps: int  # of the paper's attack
    sign_step_size: float


CASES = {
    "dqn": Case("lunar-lander", "LunarLander-v3", [128, 128], 8, 2, 50, 0.02),
    "sac": Case("half-cheetah", "HalfCheetah-v5", [256, 256], 8, 6, 50, 0.02),
    "ppo": Case("lunar-lander", "LunarLander-v3", [256, 256], 32, 2, 10, 0.1),
}


def flops_per_step(algorithm: str) -> int:
    """In a plain update's matrix products. A backward pass counts as two forward ones, or one if only to inputs."""

    def forward(inputs: int, outputs: int) -> int:
        first, second = CASES[algorithm].hidden
        return 2 * (inputs * first + first * second + second * outputs)

    if algorithm == "dqn":
        return BATCH * (1 + 3) * forward(10, 4)
    if algorithm == "sac":
        return BATCH * ((1 + 3) * forward(23, 12) + 2 * (1 + 3 + 2) * forward(29, 1))
    return PPO_EPOCHS * 3 * (forward(10, 4) + forward(10, 1))
