"""The training loop that the three algorithms share: sample, update, and now and then validate."""

import math
import time
from collections import deque
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch
from ray.rllib.utils.metrics import ENV_RUNNER_RESULTS, LEARNER_RESULTS, NUM_ENV_STEPS_SAMPLED_LIFETIME

from gdr_rllib.algorithms.assessor import Assessor
from gdr_rllib.algorithms.checkpointing import WholeCheckpoints
from gdr_rllib.algorithms.config import GDRConfig
from gdr_rllib.algorithms.internals import AlgorithmHooks, runner_configs_sent_inline
from gdr_rllib.algorithms.learners import UpdateRequest
from gdr_rllib.algorithms.preflight import check_before_ray, check_experiment, needs_special_nodes
from gdr_rllib.algorithms.progress import BestPolicy, Progress
from gdr_rllib.beliefs.estimator import Estimator
from gdr_rllib.beliefs.fitting import auto_xi
from gdr_rllib.beliefs.sources import NEEDS_ESTIMATOR, BeliefSource
from gdr_rllib.cluster.capacity import actor_bundles, wait_for_cluster
from gdr_rllib.cluster.ray_session import start_ray, uses_own_ray
from gdr_rllib.config.schema import Experiment
from gdr_rllib.deploy.agent_state import AgentState
from gdr_rllib.errors import InputError, TrainingError
from gdr_rllib.networks.policy import Policy
from gdr_rllib.sampling.collector import Collector, SampleRequest, training_belief
from gdr_rllib.sampling.runners import Runners
from gdr_rllib.seeding import Stream
from gdr_rllib.spaces import Spaces


class GDRAlgorithm(AlgorithmHooks, WholeCheckpoints, Algorithm):
    config: GDRConfig
    config_class: ClassVar[type[GDRConfig]]

    @classmethod
    def get_default_config(cls) -> GDRConfig:
        return cls.config_class()

    def __init__(self, config: Any = None, **kwargs: Any) -> None:
        if isinstance(config, dict) and "class" in config:
            config = GDRConfig.from_state(config)
        if isinstance(config, GDRConfig):
            config = check_before_ray(config) if uses_own_ray() else config
            start_ray(resources=config.resolved().resources.per_runner)
        else:
            start_ray()
        super().__init__(config=config, **kwargs)

    def setup(self, config: Any) -> None:
        self.experiment: Experiment = self.config.resolved()
        self.tasks, resources = self.experiment.task_model(), self.experiment.resources
        wait_for_cluster(actor_bundles(resources), resources)
        if self.config.spaces is None:
            self.config = check_experiment(self.config, on_cluster=needs_special_nodes(self.experiment))
        self.env_spaces = Spaces.from_state(self.config.spaces)
        with runner_configs_sent_inline():
            super().setup(self.config)
        group = self.env_runner_group
        self.runners = Runners(
            group, restore=lambda: self.restore_env_runners(group), wait_seconds=resources.wait_seconds
        )
        self.assessor = Assessor(self.experiment, self.env_spaces, self.runners)
        self.progress = Progress(deque(maxlen=self.config.metrics_num_episodes_for_smoothing))
        self.policy: Policy = self.on_learner(lambda learner: learner.networks.policy())
        self.stop_requested = False  # ends the running iteration at its next consistent point
        self.can_save = True  # false from the arrival of a fragment until it has been learned from
        self._losses: dict[str, float] = {}
        self._report: dict[str, Any] = {}

    def __repr__(self) -> str:
        return type(self).__name__  # RLlib's fails before the config is set, which hides a Tune trial's real error

    @property
    def finished(self) -> bool:
        return self.progress.env_steps >= self.experiment.steps

    @property
    def xi(self) -> float:
        if self.experiment.xi != "auto":
            return self.experiment.xi
        return auto_xi(self.progress.estimator) if self.progress.estimator else 0.0

    def step(self) -> dict[str, Any]:
        progress = self.progress
        results = dict(super().step())
        counts = {NUM_ENV_STEPS_SAMPLED_LIFETIME: progress.env_steps}
        return results | counts | {
            "done": self.finished,
            ENV_RUNNER_RESULTS: progress.episode_metrics(self.tasks.group_names) | counts,
            LEARNER_RESULTS: {DEFAULT_MODULE_ID: dict(self._losses)},
            "gdr": self._report,
        }  # fmt: skip

    def training_step(self) -> None:
        progress, belief_errors = self.progress, []
        first_step, first_second = progress.env_steps, progress.train_seconds
        while True:
            before, started = progress.env_steps, time.perf_counter()
            belief_errors.append(self._sample_and_update())
            progress.train_seconds += time.perf_counter() - started
            if self._estimator_is_due(before):
                progress.estimator = self._fit_estimator(self.policy)
            validated = self._crossed(before, 0, self.experiment.validation.count)
            if validated:
                self._validate()
            iteration_is_full = progress.env_steps - first_step >= self.config.steps_per_iteration
            if iteration_is_full or validated or self.stop_requested:
                break
        self._report = {
            "updates": progress.updates,
            "phase": int(progress.env_steps > self.experiment.pretraining),
            "xi": self.xi,
            "belief_error": float(np.mean(belief_errors)),
            "steps_per_second": (progress.env_steps - first_step) / (progress.train_seconds - first_second),
        } | ({"validation_score": progress.validations[-1]["score"]} if validated else {})

    def _sample_and_update(self) -> float:
        """Returns the fragment's belief error."""
        progress = self.progress
        samples = self.runners.sample(progress.env_steps, self._sample_request, until=self.experiment.steps)
        columns = {name: np.concatenate([sample.columns[name] for sample in samples]) for name in samples[0].columns}
        new_steps, self.can_save = columns["rewards"].size, False
        progress.env_steps += new_steps
        progress.recent_episodes.extend(episode for sample in samples for episode in sample.episodes)

        count = max(1, self.config.num_learners)
        shards = [SampleBatch({name: column[rank::count] for name, column in columns.items()}) for rank in range(count)]
        batches = [MultiAgentBatch({DEFAULT_MODULE_ID: shard}, env_steps=new_steps) for shard in shards]
        data = {"batches": batches} if self.learner_group.is_remote else {"batch": batches[0]}
        started = time.perf_counter()
        result = self.learner_group.update(**data, request=UpdateRequest(progress.env_steps, new_steps, self.xi))[0]
        progress.learner_seconds += time.perf_counter() - started
        if isinstance(result, TrainingError):
            raise result
        self.policy, progress.updates = result.policy, result.updates
        self._losses |= result.metrics
        self.can_save = True
        return float(np.mean([sample.belief_error for sample in samples]))

    def _sample_request(self, env_steps: int, runners: int) -> SampleRequest:
        experiment, training = self.experiment, self.experiment.training
        envs = runners * training.envs_per_runner
        length = (
            math.ceil(training.steps_per_update / envs) if experiment.algorithm == "ppo" else training.rollout_length
        )
        if env_steps < experiment.steps:
            length = min(length, math.ceil((experiment.steps - env_steps) / envs))
        epsilon = 0.0
        if env_steps < training.learning_starts:
            epsilon = 1.0
        elif experiment.algorithm == "dqn":
            epsilon = float(
                np.interp(env_steps, [0, training.exploration_share * experiment.steps], [1, training.epsilon_end])
            )
        return SampleRequest(self.policy, self.progress.estimator, length, env_steps, envs, epsilon)

    def _crossed(self, before: int, start: int, count: int) -> bool:
        """Whether the last fragment passed one of the marks that cut `start` to the run's end into `count` parts."""
        span = max(1, self.experiment.steps - start)
        return (before - start) * count // span != (self.progress.env_steps - start) * count // span

    def _estimator_is_due(self, before: int) -> bool:
        experiment = self.experiment
        wanted = training_belief(experiment).kind in NEEDS_ESTIMATOR or experiment.xi == "auto"
        if not wanted or self.progress.env_steps < experiment.pretraining:
            return False
        is_stale = self._crossed(before, experiment.pretraining, experiment.estimator.refits)
        return self.progress.estimator is None or (
            is_stale and not before < experiment.steps <= self.progress.env_steps
        )

    def _fit_estimator(self, policy: Policy) -> Estimator:
        estimator, steps = self.assessor.fit_estimator(policy, self.progress.env_steps)
        self.progress.estimator_steps += steps
        return estimator

    def evaluate(self, parallel_train_future: Any = None) -> dict[str, Any]:
        """The current policy's score on the validation episodes, under the belief that it trains on."""
        experiment = self.experiment
        episodes, source = experiment.validation.episodes, training_belief(experiment)
        if self.progress.estimator is None and source.kind in NEEDS_ESTIMATOR:
            source = BeliefSource("exact")
        scores = self.assessor.group_scores(
            self.policy,
            self.progress.estimator,
            source,
            seed=experiment.seed,
            purpose=Stream.VALIDATION_EPISODES,
            episodes=episodes,
        )
        by_group = dict(zip(self.tasks.group_names, scores.tolist(), strict=True))
        return {
            ENV_RUNNER_RESULTS: {
                "episode_return_mean": float(scores @ self.tasks.group_weights),
                "group_returns": by_group,
            }
        }

    def _validate(self) -> None:
        progress = self.progress
        score = self.evaluate()[ENV_RUNNER_RESULTS]["episode_return_mean"]
        progress.validations.append(
            {"env_steps": progress.env_steps, "score": score, "train_seconds": progress.train_seconds}
        )
        # A policy from pretraining has met neither an inferred belief nor the adversary, so any later one replaces it.
        if (
            progress.best is None
            or progress.best.env_steps <= self.experiment.pretraining
            or score >= progress.best.score
        ):
            progress.best = BestPolicy(self.policy, score, progress.env_steps)

    def agent_state(self, *, with_estimator: bool) -> AgentState:
        """The best policy on the validation episodes; `with_estimator` also tries the last, and fits an estimator."""
        if with_estimator and not any(
            found["env_steps"] == self.progress.env_steps for found in self.progress.validations
        ):
            self._validate()
        policy, _, env_steps = self.progress.best or (self.policy, 0.0, self.progress.env_steps)
        estimator = self._fit_estimator(policy) if with_estimator else self.progress.estimator
        view = self.experiment.method_spec.view(self.tasks)
        return AgentState(policy, estimator, self.env_spaces, view, list(self.tasks.group_names), env_steps)

    def on_learner(self, function: Callable[[Any], Any]) -> Any:
        first = [0] if self.learner_group.is_remote else None
        return next(iter(self.learner_group.foreach_learner(function, remote_actor_ids=first))).get()

    def get_module(self, module_id: str = DEFAULT_MODULE_ID) -> Any:
        return self.on_learner(lambda learner: learner.module[module_id])

    def whole_state(self) -> dict[str, Any]:
        """Shares memory with the replay buffer: store it before training goes on."""
        collector = self.env_runner.collector
        return {
            "identity": self._identity(),
            "iteration": self.iteration,
            "progress": self.progress.state(),
            "learner": self.on_learner(lambda learner: learner.trainer.state()),
            "collector": collector and collector.state(),
        }

    def load_whole_state(self, state: dict[str, Any]) -> None:
        ours = self._identity()
        for key, stored in state["identity"].items():
            if stored != ours[key]:
                raise InputError(f"the checkpoint has {key} {stored}, and this experiment has {ours[key]}")
        learner_state = state["learner"]
        for result in self.learner_group.foreach_learner(lambda learner: learner.trainer.load(learner_state)):
            result.get()
        self.policy = self.on_learner(lambda learner: learner.networks.policy())
        self.progress = Progress.from_state(state["progress"], window=self.config.metrics_num_episodes_for_smoothing)
        self.set_iteration(state["iteration"])
        self.runners.forget_running_episodes()
        collector = state["collector"]
        if (
            collector
            and not self.runners.remote
            and len(collector["lengths"]) == self.experiment.training.envs_per_runner
        ):
            self.env_runner.collector = Collector.from_state(
                self.env_runner.pool, collector, env_steps=self.progress.env_steps
            )

    def _identity(self) -> dict[str, Any]:
        """What a checkpoint must share with the experiment that loads it."""
        experiment, training = self.experiment, self.experiment.training
        network = [list(training.hidden), training.activation, training.layer_norm]
        return {
            "algorithm": experiment.algorithm,
            "groups": list(experiment.groups),
            "belief over": experiment.method_spec.sees,
            "network": network,
            "replay_size": training.replay_size,
        }
