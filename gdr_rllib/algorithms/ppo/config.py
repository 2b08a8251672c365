"""GDR-PPO as RLlib builds it."""

from gdr_rllib.algorithms.algorithm import GDRAlgorithm
from gdr_rllib.algorithms.config import GDRConfig
from gdr_rllib.algorithms.ppo.learner import GDRPPOLearner
from gdr_rllib.algorithms.ppo.module import GDRPPOModule


class GDRPPOConfig(GDRConfig):
    algorithm, default_learner, default_module = "ppo", GDRPPOLearner, GDRPPOModule

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or GDRPPO)


class GDRPPO(GDRAlgorithm):
    config_class = GDRPPOConfig
