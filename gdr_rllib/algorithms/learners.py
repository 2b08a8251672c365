"""The Learners. One call takes a fragment of experience and makes all the updates that it has earned."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.torch.torch_learner import TorchLearner
from torch import Tensor

from gdr_rllib.algorithms.connectors import ATTACK, RobustAdvantage, WorstCaseBelief
from gdr_rllib.algorithms.dqn_trainer import DqnTrainer
from gdr_rllib.algorithms.internals import LearnerHooks, learner_connectors
from gdr_rllib.algorithms.off_policy import OffPolicyTrainer
from gdr_rllib.algorithms.ppo_trainer import PpoTrainer
from gdr_rllib.algorithms.replay import Fragment
from gdr_rllib.algorithms.sac_trainer import SacTrainer
from gdr_rllib.algorithms.trainer import Sizes, Trainer
from gdr_rllib.config.schema import Experiment
from gdr_rllib.errors import TrainingError
from gdr_rllib.networks.policy import Policy
from gdr_rllib.robust.adversary import Adversary, Attack
from gdr_rllib.seeding import Stream, derived_seed


@dataclass(frozen=True)
class UpdateRequest:
    env_steps: int  # over all runners, this fragment included
    new_steps: int  # in this fragment, over all learners
    xi: float


class UpdateResult(NamedTuple):
    policy: Policy
    updates: int  # since the run began
    metrics: dict[str, float]


def make_adversary(experiment: Experiment, sizes: Sizes, generator: torch.Generator | None) -> Adversary:
    """With a budget of 0, until pretraining ends."""
    moves, settings = experiment.method_spec.adversary_moves or "belief", experiment.attack
    columns = slice(sizes.state, sizes.observation) if moves == "belief" else slice(0, sizes.state)
    return Adversary(columns, 0.0, moves, settings.search, settings.steps, settings.step_size, generator)


class GDRLearner(LearnerHooks, TorchLearner):
    trainer: Trainer

    def build(self) -> None:
        if hasattr(self, "trainer"):
            return
        super().build()
        self.experiment: Experiment = self.config.resolved()
        torch.set_num_threads(self.experiment.resources.threads)
        self.networks = self.module[DEFAULT_MODULE_ID].networks
        self.generator = torch.Generator(self.device)
        self.adversary = make_adversary(self.experiment, self.networks.sizes, torch.Generator(self.device))
        # Fragments arrive as columns, so none of the stock connectors, which unpack episodes, has work to do.
        learner_connectors(self).connectors[:] = [self.build_trainer()]

    def configure_optimizers(self) -> None:
        """The trainer owns them."""

    def compute_loss_for_module(self, **_: Any) -> Any:
        raise TypeError("GDR learners have no autograd loss: each trainer in gdr_rllib.core writes its own gradients")

    @abstractmethod
    def build_trainer(self) -> WorstCaseBelief | RobustAdvantage:
        """Set `self.trainer`, and return the connector that attacks its values."""

    @abstractmethod
    def learn(self, fragment: Fragment, request: UpdateRequest) -> dict[str, Tensor]: ...

    def update(self, *, training_data: Any, request: UpdateRequest, **_: Any) -> UpdateResult | TrainingError:
        """A NaN is returned, not raised, so that its message arrives whole from a remote learner."""
        columns = training_data.batch[DEFAULT_MODULE_ID]
        fragment = Fragment(*(torch.tensor(columns[name], device=self.device) for name in Fragment._fields))
        self._prepare(request)
        with torch.inference_mode():
            metrics = self.learn(fragment, request)
        self.count_weight_change()
        try:
            return UpdateResult(self.networks.policy(), self.trainer.updates, self.trainer.checked(metrics))
        except TrainingError as error:
            return error

    def _prepare(self, request: UpdateRequest) -> None:
        experiment = self.experiment
        # Seeding by the step count leaves no random state to save, or to lose when the device changes.
        for generator, purpose in ((self.generator, Stream.LEARNER), (self.adversary.generator, Stream.ATTACK)):
            assert generator is not None
            generator.manual_seed(derived_seed(experiment.seed, purpose, self.rank, request.env_steps))
        moves, state_budget = experiment.method_spec.adversary_moves, experiment.attack.state_budget
        budget = state_budget if moves == "state" and state_budget is not None else request.xi
        self.adversary.budget = budget if moves and request.env_steps > experiment.pretraining else 0.0
        self.trainer.set_rates((request.env_steps - request.new_steps) / experiment.steps)

    def run_connectors(self, columns: dict[str, Tensor]) -> Attack:
        shared: dict[str, Attack] = {}
        learner_connectors(self)(
            rl_module=self.module, batch={DEFAULT_MODULE_ID: columns}, episodes=[], shared_data=shared
        )
        return shared[ATTACK]


class _OffPolicyLearner(GDRLearner):
    trainer: OffPolicyTrainer
    trainer_class: type[DqnTrainer | SacTrainer]

    def build_trainer(self) -> WorstCaseBelief:
        view = torch.from_numpy(self.experiment.method_spec.view(self.experiment.task_model()))
        self.trainer = self.trainer_class(self.networks, self.generator, view)
        return WorstCaseBelief(self.adversary, lambda _, observations: self.trainer.next_value_probe(len(observations)))

    def learn(self, fragment: Fragment, request: UpdateRequest) -> dict[str, Tensor]:
        settings = self.experiment.training
        self.trainer.remember(fragment)
        due = int((request.env_steps - settings.learning_starts) * settings.updates_per_step) - self.trainer.updates
        if due <= 0:
            return {}
        wrong_beliefs = settings.wrong_beliefs if request.env_steps > self.experiment.pretraining else 0.0
        # The attack has already valued the worst case, so the target needs no forward pass of its own.
        return self.trainer.train(
            due,
            lambda following: self.run_connectors({Columns.NEXT_OBS: following}),
            budget=self.adversary.budget,
            wrong_beliefs=wrong_beliefs,
        )


class GDRDQNLearner(_OffPolicyLearner):
    trainer_class = DqnTrainer


class GDRSACLearner(_OffPolicyLearner):
    trainer_class = SacTrainer


class GDRPPOLearner(GDRLearner):
    trainer: PpoTrainer

    def build_trainer(self) -> RobustAdvantage:
        self.trainer = PpoTrainer(self.networks, self.generator, self._average)
        return RobustAdvantage(self.adversary, lambda _module, _observations: self.networks.value_probe)

    def learn(self, fragment: Fragment, request: UpdateRequest) -> dict[str, Tensor]:
        def advantages_of(inputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
            columns = {Columns.OBS: inputs, Columns.VALUE_TARGETS: targets}
            attack = self.run_connectors(columns)
            return columns[Columns.ADVANTAGES], attack.value_drop

        # Counted from all learners' steps, so that each makes the same number of all-reduces.
        size = max(self.experiment.training.batch_size, 2 * self.config.num_learners)
        return self.trainer.train(fragment, advantages_of, minibatches=max(1, request.new_steps // size))

    def _average(self, tensor: Tensor) -> None:
        if self.config.num_learners > 1:
            torch.distributed.all_reduce(tensor)
            tensor /= self.config.num_learners
