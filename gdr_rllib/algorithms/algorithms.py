"""GDR-DQN, GDR-SAC and GDR-PPO, each with its config."""

from gdr_rllib.algorithms.algorithm import GDRAlgorithm
from gdr_rllib.algorithms.config import GDRConfig
from gdr_rllib.algorithms.learners import GDRDQNLearner, GDRPPOLearner, GDRSACLearner


class GDRDQNConfig(GDRConfig):
    algorithm, learner = "dqn", GDRDQNLearner

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or GDRDQN)


class GDRSACConfig(GDRConfig):
    algorithm, learner = "sac", GDRSACLearner

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or GDRSAC)


class GDRPPOConfig(GDRConfig):
    algorithm, learner = "ppo", GDRPPOLearner

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or GDRPPO)


class GDRDQN(GDRAlgorithm):
    config_class = GDRDQNConfig


class GDRSAC(GDRAlgorithm):
    config_class = GDRSACConfig


class GDRPPO(GDRAlgorithm):
    config_class = GDRPPOConfig


CONFIG_CLASSES = {config.algorithm: config for config in (GDRDQNConfig, GDRSACConfig, GDRPPOConfig)}
