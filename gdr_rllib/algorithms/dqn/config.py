"""GDR-DQN as RLlib builds it."""

from gdr_rllib.algorithms.algorithm import GDRAlgorithm
from gdr_rllib.algorithms.config import GDRConfig
from gdr_rllib.algorithms.dqn.learner import GDRDQNLearner
from gdr_rllib.algorithms.dqn.module import GDRDQNModule


class GDRDQNConfig(GDRConfig):
    algorithm, default_learner, default_module = "dqn", GDRDQNLearner, GDRDQNModule

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or GDRDQN)


class GDRDQN(GDRAlgorithm):
    config_class = GDRDQNConfig
