"""The training loop that the three algorithms share: sample, update, and now and then fit and validate."""

import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import numpy as np
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.callbacks.utils import make_callback
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.utils import merge_dicts
from ray.rllib.utils.metrics import (
    ENV_RUNNER_RESULTS,
    EVALUATION_RESULTS,
    LEARNER_RESULTS,
    NUM_ENV_STEPS_SAMPLED_LIFETIME,
)

from gdr_rllib import version_1
from gdr_rllib.algorithms.alarming import fitted_alarm
from gdr_rllib.algorithms.checkpointing import WholeCheckpoints, check_identity, identity
from gdr_rllib.algorithms.config import GDRConfig
from gdr_rllib.algorithms.deceiver import Deceiver
from gdr_rllib.algorithms.estimation import Estimation
from gdr_rllib.algorithms.exploration import sample_request
from gdr_rllib.algorithms.internals import AlgorithmHooks, runner_configs_sent_inline
from gdr_rllib.algorithms.learner import UpdateRequest
from gdr_rllib.algorithms.learner_group import Learners, same_weights
from gdr_rllib.algorithms.packaging import packaged_agent
from gdr_rllib.algorithms.preflight import check_before_ray, check_experiment, needs_special_nodes
from gdr_rllib.algorithms.progress import Progress
from gdr_rllib.algorithms.validation import Validator
from gdr_rllib.cluster.capacity import actor_bundles, wait_for_cluster
from gdr_rllib.cluster.internals import starts_on_demand
from gdr_rllib.cluster.ray_session import start_ray, uses_own_ray
from gdr_rllib.config.schema import Experiment
from gdr_rllib.deploy.agent_file import AgentFile
from gdr_rllib.robust.practice import RecentCases
from gdr_rllib.sampling.env_runner import Snapshot
from gdr_rllib.sampling.runners import Runners


class GDRAlgorithm(AlgorithmHooks, WholeCheckpoints, Algorithm):
    config: GDRConfig
    config_class: ClassVar[type[GDRConfig]]

    @classmethod
    def get_default_config(cls) -> GDRConfig:
        return cls.config_class()

    def __init__(self, config: Any = None, **kwargs: Any) -> None:
        if isinstance(config, dict) and "class" in config:
            config = GDRConfig.from_state(version_1.config(config))
        if isinstance(config, GDRConfig):
            config = check_before_ray(config) if uses_own_ray() else config
            if not starts_on_demand():
                start_ray(resources=config.resolved().resources.per_runner)
        else:
            start_ray()
        super().__init__(config=config, **kwargs)

    def setup(self, config: Any) -> None:
        self.experiment: Experiment = self.config.resolved()
        resources = self.experiment.resources
        wait_for_cluster(actor_bundles(resources), resources)
        if self.config.spaces is None:
            self.config = check_experiment(self.config, on_cluster=needs_special_nodes(self.experiment))
        self.progress = Progress(deque(maxlen=self.config.metrics_num_episodes_for_smoothing))
        self.stop_requested = False  # ends the running iteration at its next consistent point
        self.can_save = True  # false from the arrival of a fragment until it has been learned from
        self._losses: dict[str, float] = {}
        self._report: dict[str, Any] = {}
        with runner_configs_sent_inline():
            super().setup(self.config)

    def after_groups_are_built(self) -> None:
        group, progress, patience = self.env_runner_group, self.progress, self.experiment.resources.wait_seconds
        self.runners = Runners(group, restore=lambda: self.restore_env_runners(group), wait_seconds=patience)
        self.learners = Learners(self.learner_group, self.config.get_rl_module_spec(spaces=self.spaces).build)
        self.validator = Validator(self.experiment, progress, self.runners, xi=lambda: self.xi)
        self.estimation = Estimation(self.env_runner, progress, self.runners)
        self.deceiver = Deceiver(self.experiment)
        self.recent_cases = RecentCases()
        self._policy = self.learners.policy_weights()
        self.env_runner.load(self._acting)

    def __repr__(self) -> str:
        return type(self).__name__  # RLlib's fails before the config is set, which hides a Tune trial's real error

    @property
    def finished(self) -> bool:
        return self.progress.env_steps >= self.experiment.steps

    @property
    def xi(self) -> float:
        return self.estimation.xi

    def step(self) -> dict[str, Any]:
        progress = self.progress
        results = dict(super().step())
        counts = {NUM_ENV_STEPS_SAMPLED_LIFETIME: progress.env_steps}
        own = {
            "done": self.finished,
            ENV_RUNNER_RESULTS: progress.episode_metrics(tuple(self.experiment.groups)) | counts,
            LEARNER_RESULTS: {DEFAULT_MODULE_ID: self._losses | self.deceiver.metrics(self.xi)},
            "gdr": self._report,
        }
        return dict(merge_dicts(results, counts | own))

    def training_step(self) -> None:
        progress, belief_errors = self.progress, []
        first_step, first_second = progress.env_steps, progress.train_seconds
        self.snapshot()
        self._fit_and_validate()  # whatever was under way when the last checkpoint was taken
        while True:
            belief_errors.append(self._sample_and_update())
            validation = self._fit_and_validate()
            iteration_is_full = progress.env_steps - first_step >= self.config.steps_per_iteration
            if iteration_is_full or validation or self.stop_requested:
                break
        self.env_runner.load(self.snapshot())
        self._report = validation | {
            "updates": progress.updates,
            "phase": int(progress.env_steps > self.experiment.pretraining),
            "xi": self.xi,
            "belief_error": float(np.mean(belief_errors)),
            "steps_per_second": (progress.env_steps - first_step) / (progress.train_seconds - first_second),
            "estimator_steps": progress.estimator_steps,
            "validation_steps": progress.validation_steps,
        }

    def _sample_and_update(self) -> float:
        """Returns the fragment's belief error."""
        progress, began = self.progress, time.perf_counter()
        deception = self.deceiver.deception(self.xi, progress.env_steps)
        request_for = partial(sample_request, self.experiment, deception, self.recent_cases.hardest())
        samples = self.runners.sample(self._acting, progress.env_steps, request_for, until=self.experiment.steps)
        new_steps, self.can_save = sum(sample.groups.size for sample in samples), False
        self.deceiver.learn(samples)
        progress.env_steps += new_steps
        for sample in samples:
            progress.recent_episodes.extend(sample.episodes)
            self.recent_cases.add(sample.cases)
            self.estimation.reuse(sample)
        started, request = time.perf_counter(), UpdateRequest(progress.env_steps, new_steps, self.xi)
        result = self.learners.update([sample.fragment for sample in samples], request)
        ended = time.perf_counter() - result.compile_seconds
        progress.train_seconds += ended - began
        progress.learner_seconds += ended - started
        progress.compile_seconds += result.compile_seconds
        self._policy, progress.updates, self.can_save = result.policy, result.updates, True
        self._losses |= result.metrics
        self._log_custom([sample.custom_metrics for sample in samples], ENV_RUNNER_RESULTS)
        self._log_custom([result.custom_metrics], LEARNER_RESULTS)
        return 1 - float(np.mean([sample.belief_on_truth.mean() for sample in samples]))

    def _fit_and_validate(self) -> dict[str, float]:
        if self.progress.env_steps and self.estimation.is_due():
            self.estimation.refit(self._acting)
        return {"validation_score": self.validator.validate(self._acting)} if self.validator.is_due() else {}

    def _log_custom(self, logged: list[Any], key: Any) -> None:
        if any(logged):
            self.metrics.aggregate(logged, key=key)

    @property
    def _acting(self) -> Snapshot:
        return Snapshot(self._policy, self.progress.estimator)

    def snapshot(self) -> Snapshot:
        """The policy as the learner has it now. Weights copied in from outside also replace the best so far."""
        weights = self.learners.policy_weights()
        if not same_weights(weights, self._policy):
            self._policy, self.progress.best = weights, None
        return self._acting

    def evaluate(self, parallel_train_future: Any = None) -> dict[str, Any]:
        """The current policy's score on the validation episodes, under the belief that it trains on."""
        self._call_back("on_evaluate_start")
        snapshot, episodes = self.snapshot(), self.config.evaluation_duration
        outcome = self.validator.outcome(
            snapshot, self.validator.training_belief(snapshot), episodes=episodes, watched=True
        )
        key = EVALUATION_RESULTS, ENV_RUNNER_RESULTS
        self._log_custom(self.runners.custom_metrics(), key)
        own = {"episode_return_mean": outcome.mean, "group_returns": outcome.by_group, "num_episodes": outcome.episodes}
        results = {ENV_RUNNER_RESULTS: self.metrics.peek(key, default={}, latest_merged_only=True) | own}
        self._call_back("on_evaluate_end", evaluation_metrics=results)
        return results

    def _call_back(self, hook: str, **arguments: Any) -> None:
        arguments |= {"algorithm": self, "metrics_logger": self.metrics}
        make_callback(hook, self.callbacks, getattr(self.config, f"callbacks_{hook}"), kwargs=arguments)

    def agent_state(self, *, with_estimator: bool) -> AgentFile:
        """The best policy on the validation episodes. `with_estimator` also tries the last, and makes it deployable."""
        progress, validator = self.progress, self.validator
        if not with_estimator:
            chosen = validator.best_or(self._acting)
            chosen = chosen._replace(estimator=chosen.estimator or progress.estimator)
        else:
            self.snapshot()
            self._fit_and_validate()
            if progress.best is None or validator.last_validated != progress.env_steps:
                validator.validate(self._acting)
            # A policy keeps the estimator that it was validated with, since another would make it another agent.
            chosen = validator.best_or(self._acting)
            if chosen.estimator is None:
                fitted = chosen._replace(estimator=self.estimation.fit(chosen))
                chosen = chosen._replace(estimator=validator.measured_estimator(fitted))
            alarm = fitted_alarm(
                chosen, self.experiment, estimation=self.estimation, runners=self.runners, progress=progress
            )
            chosen = chosen._replace(alarm=alarm)
        env_steps = progress.best.env_steps if progress.best else progress.env_steps
        return packaged_agent(self.env_runner, chosen, env_steps=env_steps, with_graph=with_estimator)

    def on_learner(self, function: Callable[[Any], Any]) -> Any:
        return self.learners.on_first(function)

    def get_module(self, module_id: str = DEFAULT_MODULE_ID) -> Any:
        return self.learners.module() if module_id == DEFAULT_MODULE_ID else None

    def set_weights(self, weights: dict[str, Any]) -> None:
        self.learners.module().set_state(weights[DEFAULT_MODULE_ID])
        self.env_runner.load(self.snapshot())

    def whole_state(self) -> dict[str, Any]:
        """Shares memory with the replay buffer: store it before training goes on."""
        self.snapshot()
        collector = self.env_runner.collector
        return {
            "identity": identity(self.experiment),
            "iteration": self.iteration,
            "progress": self.progress.state(),
            "estimator_data": self.estimation.state(),
            "adversary": self.deceiver.state(),
            "recent_cases": self.recent_cases.state(),
            "learner": self.on_learner(lambda learner: learner.whole_state()),
            "collector": collector and collector.state(),
        }

    def load_whole_state(self, state: dict[str, Any]) -> None:
        check_identity(state["identity"], self.experiment)
        self.snapshot()
        learner_state, collector = state["learner"], state["collector"]
        self.learners.on_all(lambda learner: learner.load_whole_state(learner_state))
        self._policy = self.learners.policy_weights()
        self.progress.load(state["progress"])
        self.estimation.load(state["estimator_data"])
        self.deceiver.load(state["adversary"])
        self.recent_cases.load(state.get("recent_cases", []))
        self.set_iteration(state["iteration"])
        self.env_runner.load(self._acting)
        self.runners.forget_running_episodes()
        if (
            collector
            and not self.runners.remote
            and len(collector["lengths"]) == self.experiment.training.envs_per_runner
        ):
            self.env_runner.restore_episodes(collector, env_steps=self.progress.env_steps)
