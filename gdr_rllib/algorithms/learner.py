"""What the three Learners share. One call takes a fragment of experience and makes all the updates it has earned."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import torch
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.learner.torch.torch_learner import TorchLearner
from ray.rllib.utils.metrics import NUM_ENV_STEPS_SAMPLED_LIFETIME
from torch import Tensor

from gdr_rllib.algorithms.internals import LearnerHooks
from gdr_rllib.algorithms.module import GDRModule
from gdr_rllib.algorithms.overriding import is_overridden
from gdr_rllib.algorithms.value_attack import ValueAttack
from gdr_rllib.compiling.compiler import Compiler
from gdr_rllib.compiling.native import has_compiler
from gdr_rllib.compiling.tracing import Tensors
from gdr_rllib.config.schedules import rate_at
from gdr_rllib.config.schema import Experiment
from gdr_rllib.errors import GdrError, TrainingError
from gdr_rllib.networks.arithmetic import hidden_dtype, without_denormals
from gdr_rllib.networks.network import Weights, gpus_of, seeded, weights_of
from gdr_rllib.networks.optimizer import Adam
from gdr_rllib.sampling.fragment import Fragment
from gdr_rllib.seeding import Stream, derived_seed

_UPDATES_PER_DECAY = 5000  # Tables 9 and 10 give a decay factor without its period. Their epoch is this long.
_UPDATES_WORTH_COMPILING = 10_000


@dataclass(frozen=True)
class UpdateRequest:
    env_steps: int  # over all runners, this fragment included
    new_steps: int  # in this fragment, over all learners
    xi: float


class UpdateResult(NamedTuple):
    policy: Weights
    updates: int  # since the run began
    metrics: dict[str, float]
    custom_metrics: dict[str, Any]
    compile_seconds: float


class GDRLearner(LearnerHooks, TorchLearner):
    """`compute_loss_for_module` gives the loss, and may put scalar tensors in `self.terms` to have them logged."""

    def build(self) -> None:
        if hasattr(self, "networks"):
            return
        self.config.shipment.install()
        super().build()
        self.experiment: Experiment = self.config.resolved()
        self.settings = self.experiment.training
        torch.set_num_threads(self.experiment.resources.threads)
        # Freeing one large block makes glibc keep smaller ones for reuse. Otherwise it returns each
        # activation to the kernel, and page faults take a tenth of an update.
        torch.empty(30 * 2**20, dtype=torch.uint8)
        self.networks: GDRModule = self.module[DEFAULT_MODULE_ID]
        self.hidden_dtype = hidden_dtype(self.settings.precision, self.device)
        self.generator, self.updates = torch.Generator(self.device), 0
        self.terms: Tensors = {}
        trained = {name: weight for name, weight in self.networks.named_parameters() if weight.requires_grad}
        self.optimizers = {
            part: Adam(
                {name: weight for name, weight in trained.items() if name.startswith(beginnings)},
                max_norm=None if part == "alpha" else self.settings.grad_clip,
            )
            for part, beginnings in self.networks.trained_parts().items()
        }
        self.compiler = self._make_compiler()
        self.attack = ValueAttack(self.networks, self.experiment, self.compiler, rows_at_once=self.attacked_rows())

    def configure_optimizers(self) -> None:
        """Ours keep their state in tensors, and are made in `build`."""

    @abstractmethod
    def learn(self, fragment: Fragment[Tensor], request: UpdateRequest) -> Tensors:
        """Make the updates that are due, each through `gradient_step`, and return the metrics to log."""

    @abstractmethod
    def attacked_rows(self) -> int:
        """How many rows the adversary values at once."""

    def row_results(self, batch: Tensors, outputs: Tensors) -> Tensors:
        """What `gradient_step` should return for each row, beside the loss's terms."""
        return {}

    def update(self, *, training_data: Any, request: UpdateRequest, **_: Any) -> UpdateResult | GdrError:
        """A fault is returned, not raised, so that its message arrives whole from a remote learner."""
        columns = training_data.batch[DEFAULT_MODULE_ID]
        fragment = Fragment(*(torch.tensor(columns[name], device=self.device) for name in Fragment._fields))
        # Seeding by the step count leaves no random state to save, or to lose when the device changes.
        seed = partial(derived_seed, self.experiment.seed)
        self.generator.manual_seed(seed(Stream.LEARNER, self.rank, request.env_steps))
        self.attack.prepare(request.xi, request.env_steps, seed=seed(Stream.ATTACK, self.rank, request.env_steps))
        self._set_rates(request.env_steps - request.new_steps)
        self.networks.observation_moments.add(fragment.observations.flatten(0, 1), self.average)
        self.networks.reward_moments.add(fragment.rewards.reshape(-1, 1), self.average)
        self.compiler.seconds = 0.0
        timesteps = {NUM_ENV_STEPS_SAMPLED_LIFETIME: request.env_steps}
        try:
            self.before_gradient_based_update(timesteps=timesteps)
            seeded_layers = seeded(seed(Stream.LAYERS, self.rank, request.env_steps), gpus_of([fragment.rewards]))
            with seeded_layers, without_denormals(), self.networks.computing_in(self.hidden_dtype):
                metrics = self._checked(self.learn(fragment, request))
            self.after_gradient_based_update(timesteps=timesteps)
        except GdrError as error:
            return error
        return UpdateResult(
            weights_of(self.networks.policy), self.updates, metrics, self.metrics.reduce(), self.compiler.seconds
        )

    def gradient_step(self, batch: Tensors, parts: tuple[str, ...]) -> Tensors:
        """One update of the optimisers named in `parts`: the loss, its gradients and Adam, compiled as one."""
        self.updates += 1
        if self.config.num_learners <= 1:
            return self.compiler.run(parts, lambda rows: self._step(self._gradients(rows, parts), parts), batch)
        found = self.compiler.run(parts, lambda rows: self._gradients(rows, parts), batch)
        joined = self.average(torch.cat([tensor.flatten() for tensor in found.values()]))
        pieces = joined.split([tensor.numel() for tensor in found.values()])
        return self._step({name: piece.view_as(found[name]) for name, piece in zip(found, pieces, strict=True)}, parts)

    def average(self, tensor: Tensor) -> Tensor:
        """Its mean over all learners."""
        if self.config.num_learners <= 1:
            return tensor
        torch.distributed.all_reduce(tensor)
        return tensor / self.config.num_learners

    def _gradients(self, batch: Tensors, parts: tuple[str, ...]) -> Tensors:
        """The loss's gradients under their weights' names, beside its logged terms."""
        self.terms = {}
        with self.networks.in_training_mode():
            outputs = self.networks.forward_train(batch, parts=parts)
        loss = self.compute_loss_for_module(
            module_id=DEFAULT_MODULE_ID, config=self.config, batch=batch, fwd_out=outputs
        )
        optimizers = [self.optimizers[part] for part in parts]
        names, weights = ([item for own in optimizers for item in getattr(own, key)] for key in ("names", "weights"))
        gradients = torch.autograd.grad(loss, weights, materialize_grads=True)
        terms = self.terms | self.row_results(batch, outputs)
        return dict(zip(names, gradients, strict=True)) | {name: term.detach() for name, term in terms.items()}

    def _step(self, found: Tensors, parts: tuple[str, ...]) -> Tensors:
        """Applies the gradients in `found`, and returns the rest."""
        for part in parts:
            self.optimizers[part].step([found.pop(name) for name in self.optimizers[part].names])
        return found

    def _make_compiler(self) -> Compiler:
        # Tracing would freeze whatever a user's loss reads from Python, or writes to it, so they must ask for it.
        is_stock = not is_overridden(self, "compute_loss_for_module") and not is_overridden(
            self.networks, "_forward_train"
        )
        choice, on_gpu = self.settings.compile, self.device.type == "cuda"
        pays = (
            is_stock and not on_gpu and self.experiment.planned_updates >= _UPDATES_WORTH_COMPILING and has_compiler()
        )
        state = [*self.networks.state_dict().values()]
        state += [tensor for optimizer in self.optimizers.values() for tensor in optimizer.tensors().values()]
        return Compiler(
            state,
            compiles=pays if choice == "auto" else choice,
            insists=choice is True,
            captures=on_gpu and self.settings.cuda_graphs,
        )

    def _set_rates(self, env_steps: int) -> None:
        settings = self.settings
        anneal = 1 + (settings.lr_end - 1) * min(env_steps / self.experiment.steps, 1.0)
        for part, optimizer in self.optimizers.items():
            own = settings.lr if part == "critic" else settings.actor_lr or settings.lr
            decay = settings.lr_decay ** (self.updates / _UPDATES_PER_DECAY) if part == "critic" else 1.0
            optimizer.rate.fill_(rate_at(own, env_steps) if isinstance(own, list) else own * anneal * decay)

    def _checked(self, metrics: Tensors) -> dict[str, float]:
        """Bring a call's metrics to the host, in one transfer, and stop if they or the weights are not finite."""
        total = torch.stack([weight.detach().sum() for weight in self.networks.parameters()]).sum()
        named = metrics | {"weights": total}
        values = torch.stack([value.reshape(()).float() for value in named.values()]).tolist()
        for name, value in zip(named, values, strict=True):
            if not math.isfinite(value):
                raise TrainingError(
                    f"{name.replace('_', ' ')} became NaN or infinite by update {self.updates}: lower training.lr"
                )
        return dict(zip(metrics, values, strict=False))

    def arithmetic(self) -> dict[str, Any]:
        return {"precision": str(self.hidden_dtype).removeprefix("torch."), "compiled": self.compiler.compiles}

    def whole_state(self) -> dict[str, Any]:
        return {
            "networks": weights_of(self.networks),
            "optimizers": {part: optimizer.state() for part, optimizer in self.optimizers.items()},
            "updates": self.updates,
            "compiled": {"steps": self.experiment.steps, "choice": self.compiler.compiles},
        }

    def load_trained(self, networks: Weights, optimizers: dict[str, Weights]) -> None:
        self.networks.set_state(networks)
        for part, optimizer in self.optimizers.items():
            optimizer.load(optimizers[part])

    def load_whole_state(self, state: dict[str, Any]) -> None:
        self.load_trained(state["networks"], state["optimizers"])
        self.updates = state["updates"]
        # Compiled code rounds differently, so a run keeps its choice unless it is given a new length.
        if self.settings.compile == "auto" and state["compiled"]["steps"] == self.experiment.steps:
            self.compiler.compiles = state["compiled"]["choice"]
