"""What the three algorithms share: their networks' input scaling, their optimisers and their state."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from gdr_rllib.config.training import Training
from gdr_rllib.errors import TrainingError
from gdr_rllib.networks.frozen_network import MlpShape
from gdr_rllib.networks.network import Mlp, standardization, to_numpy
from gdr_rllib.networks.optimizer import Adam
from gdr_rllib.networks.policy import Policy
from gdr_rllib.networks.products import product_dtype

# Tables 9 and 10 give a decay factor without its period. Their epoch has this many updates.
UPDATES_PER_DECAY = 5000


@dataclass(frozen=True)
class Sizes:
    state: int
    belief: int
    actions: int  # choices if discrete, else entries
    discrete: bool

    @property
    def observation(self) -> int:
        return self.state + self.belief


class Networks(nn.Module, ABC):
    """An algorithm's weights. Its networks take standardised observations, in which the belief is unchanged."""

    input_mean: Tensor
    input_scale: Tensor

    def __init__(self, sizes: Sizes, settings: Training) -> None:
        super().__init__()
        self.sizes, self.settings = sizes, settings
        self.register_buffer("input_mean", torch.zeros(sizes.observation))
        self.register_buffer("input_scale", torch.ones(sizes.observation))

    def shape(self, outputs: int, *, extra_inputs: int = 0, is_critic: bool) -> MlpShape:
        layer_norm = self.settings.layer_norm and is_critic
        inputs = self.sizes.observation + extra_inputs
        return MlpShape(inputs, self.settings.hidden, outputs, self.settings.activation, layer_norm)

    def standardized(self, observations: Tensor) -> Tensor:
        return (observations - self.input_mean).div_(self.input_scale)

    def fit_input_scaling(self, observations: Tensor) -> None:
        if self.settings.standardize:
            state = slice(self.sizes.state)
            self.input_mean[state], self.input_scale[state] = standardization(observations[:, state])

    @abstractmethod
    def policy(self) -> Policy:
        """A copy of the current policy."""

    @abstractmethod
    def action_inputs(self, inputs: Tensor) -> Tensor:
        """The action distribution's parameters for standardised observations."""


class Trainer:
    """Updates a `Networks` in place, without ever waiting for the device in the middle of a call."""

    def __init__(self, networks: Networks, generator: torch.Generator) -> None:
        self.settings, self.sizes = networks.settings, networks.sizes
        self.generator = generator
        self.device = networks.input_mean.device
        self.updates = 0
        self.optimizers: dict[str, Adam] = {}
        self._networks = networks
        # Freeing one large block makes glibc keep smaller ones for reuse. Otherwise it returns each
        # activation to the kernel, and page faults take a tenth of an update.
        torch.empty(30 * 2**20, dtype=torch.uint8)
        self.product_dtype = product_dtype(self.settings.precision, self.device)
        for module in networks.modules():
            if isinstance(module, Mlp):
                module.compute_in(self.product_dtype)

    def set_rates(self, progress: float) -> None:
        """`progress` is the share of the run that is done."""
        anneal = 1 + (self.settings.lr_end - 1) * min(progress, 1.0)
        value_rate = self.settings.lr * self.settings.lr_decay ** (self.updates / UPDATES_PER_DECAY)
        for name, optimizer in self.optimizers.items():
            rate = value_rate if name == "critic" else self.settings.actor_lr or self.settings.lr
            optimizer.rate.fill_(rate * anneal)
            optimizer.forget_tiny_moments()

    def checked(self, metrics: dict[str, Tensor]) -> dict[str, float]:
        """Bring a call's metrics to the host, in one transfer, and stop if they or the weights are not finite."""
        named = {**metrics, "weights": torch.stack([weight.sum() for weight in self._networks.parameters()]).sum()}
        values = torch.stack([value.reshape(()) for value in named.values()]).cpu()
        for name, value in zip(named, values, strict=True):
            if not value.isfinite():
                raise TrainingError(
                    f"{name.replace('_', ' ')} became NaN or infinite by update {self.updates}: "
                    "lower training.lr, or scale the rewards down"
                )
        return dict(zip(metrics, values.tolist(), strict=False))

    def state(self) -> dict[str, Any]:
        return {
            "networks": {name: to_numpy(tensor) for name, tensor in self._networks.state_dict().items()},
            "optimizers": {name: optimizer.state() for name, optimizer in self.optimizers.items()},
            "updates": self.updates,
        }

    def load(self, state: dict[str, Any]) -> None:
        self._networks.load_state_dict({name: torch.tensor(array) for name, array in state["networks"].items()})
        for name, optimizer in self.optimizers.items():
            optimizer.load(state["optimizers"][name])
        self.updates = state["updates"]
