"""Where the pickles in RLlib checkpoints of format 1 look for this package's classes."""

import sys
from typing import Any

from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.algorithms.sac.torch.sac_torch_learner import SACTorchLearner

import gdr_rllib
from gdr_rllib.algorithms import module, stock


class GDRModule(module.GDRModule):
    """One class served all three algorithms."""

    def __new__(cls, *arguments: Any, **keywords: Any) -> Any:
        algorithm = keywords["model_config"]["experiment"]["algorithm"]
        return getattr(gdr_rllib, f"GDR{algorithm.upper()}Module")(*arguments, **keywords)


class RobustSACLearner(stock.AttacksSoftValue, SACTorchLearner):
    pass


class RobustPPOLearner(stock.AttacksValue, PPOTorchLearner):
    pass


sys.modules |= {f"{__name__}.{name}": gdr_rllib for name in ("algorithms", "env_runner", "learners")}
sys.modules |= {f"{__name__}.{name}": sys.modules[__name__] for name in ("module", "stock")}
