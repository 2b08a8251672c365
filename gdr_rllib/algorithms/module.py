"""What the three RLModules share: a policy, the statistics that scale its data, and RLlib's inference methods."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np
import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import Tensor, nn

from gdr_rllib import version_1
from gdr_rllib.algorithms.overriding import is_overridden
from gdr_rllib.compiling.tracing import Tensors
from gdr_rllib.config.schema import Experiment
from gdr_rllib.errors import InputError
from gdr_rllib.networks.network import Network, load_weights, seeded, weights_of
from gdr_rllib.networks.policy import Architecture, NetworkFactory, on_tensors
from gdr_rllib.networks.scaling import Moments
from gdr_rllib.sampling.privileged import PRIVILEGED, privileged_columns
from gdr_rllib.seeding import Stream, derived_seed
from gdr_rllib.spaces import Spaces


class GDRModule(TorchRLModule, NetworkFactory):
    """Takes `[state, history, belief]` and returns actions that the environment accepts as they are.

    For networks of your own, subclass an algorithm's module and override `make_encoder` or `make_body`.
    """

    discrete_head: ClassVar[str]
    continuous_head: ClassVar[str]
    reward_scale: Tensor

    def setup(self) -> None:
        experiment = Experiment.model_validate(version_1.with_present_keys(self.model_config["experiment"]))
        self.settings, self.spaces = experiment.training, Spaces.from_state(self.model_config["spaces"])
        self.architecture = Architecture(
            head=self.discrete_head if self.spaces.discrete else self.continuous_head,
            belief_size=experiment.view().shape[1],
            history=experiment.history_steps,
            **{name: getattr(self.settings, name) for name in ("hidden", "activation", "layer_norm", "encoder")},
        )
        self.state_size = self.spaces.observations.size
        self.privileged_size = len(privileged_columns(experiment, self.spaces))
        self._actions, self._rng = on_tensors(self.spaces.actions), np.random.default_rng(experiment.seed)
        with seeded(derived_seed(experiment.seed, Stream.WEIGHTS)):
            self.policy = self.make_policy()
            self.belief_start = self.state_size + self.policy.history.size
            if not self.inference_only:
                self.observation_moments = Moments(self.belief_start + self.architecture.belief_size)
                self.reward_moments = Moments(1)
                self.register_buffer("reward_scale", torch.ones(()))
                self.setup_critics()
                self.rescale()  # with no data yet it sees no state, so even its first actions owe nothing to units
        self.eval()
        self._networks = [part for part in self.modules() if isinstance(part, Network)]
        # Only a user's layers can have a training mode, and switching it would cost a tenth of a small update.
        has_own_layers = self.policy.network.encoder is not None or is_overridden(self, "make_body")
        self._networks_with_modes = self._networks if has_own_layers else []

    def setup_critics(self) -> None:
        """Build what only training needs."""
        raise NotImplementedError

    def trained_parts(self) -> dict[str, tuple[str, ...]]:
        """For each optimiser, how the names of its weights begin."""
        raise NotImplementedError

    def value(self, state: Tensor, belief: Tensor, rows: Tensors) -> Tensor:
        """V(p, s), [batch], which the adversary lowers. `state` is as `split` gives it; `rows` holds the rest."""
        raise NotImplementedError

    def split(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        """The standardised state with any history, and the belief."""
        state, belief = self.policy.standardizer(observations).tensor_split([self.belief_start], 1)
        return state, belief

    def make_critic(self, *, action_inputs: int = 0, outputs: int = 1) -> Network:
        other_inputs = (self.privileged_size or self.policy.history.size) + action_inputs
        return self.make_network(outputs=outputs, is_critic=True, other_inputs=other_inputs)

    def critic_inputs(self, state: Tensor, belief: Tensor, rows: Tensors) -> tuple[Tensor, ...]:
        """A critic that is told the truth has no use for the history, and learns worse with it."""
        if not self.privileged_size:
            return state, belief
        if PRIVILEGED not in rows:
            raise InputError(f"with training.privileged_critic, a critic's batch needs a {PRIVILEGED!r} column")
        return state[:, : self.state_size], belief, rows[PRIVILEGED]

    def rescale(self) -> None:
        """Follow the data so far. Values are in units of the root mean square reward."""
        if self.settings.standardize:
            images = [image.columns for image in self.spaces.observations.images if self.policy.network.encoder]
            self.policy.standardizer.fit(self.observation_moments, slice(self.belief_start), images=images)
            self.reward_scale.copy_(self.reward_moments.root_mean_square()[0])

    def scaled_rewards(self, rewards: Tensor) -> Tensor:
        return torch.where(self.reward_scale > 0, rewards / self.reward_scale, 0)

    def in_reward_units(self, values: Tensor) -> Tensor:
        return values * torch.where(self.reward_scale > 0, self.reward_scale, 1)

    @contextmanager
    def computing_in(self, hidden_dtype: torch.dtype) -> Iterator[None]:
        """Outside this block, all layers compute in float32."""
        for network in self._networks:
            network.hidden_dtype = hidden_dtype
        try:
            yield
        finally:
            for network in self._networks:
                network.hidden_dtype = torch.float32

    @contextmanager
    def in_training_mode(self) -> Iterator[None]:
        """Only the loss is computed so. With dropout, the adversary would pick unlucky masks instead of bad beliefs."""
        for network in self._networks_with_modes:
            network.train()
        try:
            yield
        finally:
            for network in self._networks_with_modes:
                network.eval()

    def forward(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        """What `torch.onnx.export` traces."""
        return self._forward(batch)

    def _forward(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        parameters = self.policy(self._observations(batch))
        return self._outputs(parameters, self.policy.head.best(parameters).cpu())

    def _forward_exploration(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        parameters = self.policy(self._observations(batch))
        epsilon = self.settings.epsilon_end if self.architecture.head == "greedy" else 0.0
        return self._outputs(parameters, self.policy.head.explore(parameters.detach().cpu(), self._rng, epsilon))

    def _observations(self, batch: dict[str, Any]) -> Tensor:
        observations = batch[Columns.OBS]
        observations = observations if isinstance(observations, Tensor) else torch.tensor(observations)
        return observations.to(self.policy.standardizer.mean)

    def _outputs(self, parameters: Tensor, actions: Tensor) -> dict[str, Tensor]:
        actions = self._actions.in_env_units(actions.detach())
        actions = actions if self.spaces.discrete else actions.reshape(-1, *self.action_space.shape)
        return {Columns.ACTIONS: actions, Columns.ACTION_DIST_INPUTS: parameters}

    def get_state(self, *_: Any, inference_only: bool = False, **__: Any) -> dict[str, Any]:
        return _policy_part(weights_of(self)) if inference_only else weights_of(self)

    def set_state(self, state: dict[str, Any]) -> None:
        """Takes a whole state, or the policy's part. RLlib's own would pass over names that it does not know."""
        if any(name.startswith("networks.") for name in state):
            settings = self.settings
            state = version_1.module(state, [settings.hidden, settings.activation, settings.layer_norm])
        own: dict[str, Any] = self.state_dict()
        given = _policy_part(state) if self.inference_only else state
        try:
            load_weights(self, own | given if given.keys() == _policy_part(own).keys() else given)
        except RuntimeError as error:
            raise InputError(f"these weights do not fit: {error}") from None


def frozen_copy(network: nn.Module) -> Any:
    return copy.deepcopy(network).requires_grad_(False)


def _policy_part(state: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in state.items() if name.startswith("policy.")}
