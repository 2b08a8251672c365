"""The `RLModule` of all three algorithms."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.torch import TorchRLModule

from gdr_rllib.algorithms.dqn_trainer import DqnNetworks
from gdr_rllib.algorithms.ppo_trainer import PpoNetworks
from gdr_rllib.algorithms.sac_trainer import SacNetworks
from gdr_rllib.algorithms.trainer import Networks, Sizes
from gdr_rllib.config.schema import Experiment
from gdr_rllib.seeding import Stream, derived_seed
from gdr_rllib.spaces import Spaces

_NETWORKS: dict[str, Callable[..., Networks]] = {"dqn": DqnNetworks, "sac": SacNetworks, "ppo": PpoNetworks}


def network_sizes(experiment: Experiment, spaces: Spaces) -> Sizes:
    entries = experiment.method_spec.view(experiment.task_model()).shape[1]
    return Sizes(spaces.observations.size, entries, spaces.actions.size, spaces.discrete)


class GDRModule(TorchRLModule):
    """Takes `[state, belief]` and returns actions that the environment accepts as they are."""

    def setup(self) -> None:
        experiment = Experiment.model_validate(self.model_config["experiment"])
        self.spaces = Spaces.from_state(self.model_config["spaces"])
        generator = torch.Generator().manual_seed(derived_seed(experiment.seed, Stream.WEIGHTS))
        sizes = network_sizes(experiment, self.spaces)
        self.networks: Networks = _NETWORKS[experiment.algorithm](sizes, experiment.training, generator)
        self._exploration = np.random.default_rng(experiment.seed)

    def _forward(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        return self._outputs(batch, self.networks.policy().act(_observations(batch).cpu().numpy()))

    def _forward_exploration(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        policy = self.networks.policy()
        epsilon = self.networks.settings.epsilon_end if policy.head == "greedy" else 0.0
        return self._outputs(batch, policy.explore(_observations(batch).cpu().numpy(), self._exploration, epsilon)[0])

    def _outputs(self, batch: dict[str, Any], actions: np.ndarray) -> dict[str, Any]:
        inputs = self.networks.standardized(_observations(batch).to(self.networks.input_mean.device))
        return {
            Columns.ACTIONS: torch.as_tensor(np.array(self.spaces.actions.decode(actions))),
            Columns.ACTION_DIST_INPUTS: self.networks.action_inputs(inputs),
        }


def _observations(batch: dict[str, Any]) -> torch.Tensor:
    return torch.as_tensor(batch[Columns.OBS], dtype=torch.float32)
