"""The names of the beliefs and of their noise. Imports nothing heavy."""

from dataclasses import dataclass
from typing import Literal

# hinted: the learned belief, with the simulated likelihood as an outside hint.
BeliefKind = Literal["exact", "simulated", "learned", "custom", "fused", "hinted"]
NoiseKind = Literal["flicker", "stuck", "wrong"]
NEEDS_ESTIMATOR = ("learned", "fused", "hinted")
TAKES_NOISE = ("simulated", "hinted")


@dataclass(frozen=True)
class BeliefSource:
    """`level` is the chance that the simulated likelihood is built on a random group instead of the true one.

    That is drawn per step for `flicker` and per episode for `stuck`. `wrong` is `stuck` without the true group.
    """

    kind: BeliefKind
    noise: NoiseKind = "flicker"
    level: float = 0.0
