"""GDR-SAC as RLlib builds it."""

from gdr_rllib.algorithms.algorithm import GDRAlgorithm
from gdr_rllib.algorithms.config import GDRConfig
from gdr_rllib.algorithms.sac.learner import GDRSACLearner
from gdr_rllib.algorithms.sac.module import GDRSACModule


class GDRSACConfig(GDRConfig):
    algorithm, default_learner, default_module = "sac", GDRSACLearner, GDRSACModule

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or GDRSAC)


class GDRSAC(GDRAlgorithm):
    config_class = GDRSACConfig
