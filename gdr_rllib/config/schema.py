"""Every key of an experiment, with its default and its limits. docs/configuration.md explains them."""

from contextlib import suppress
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, PlainValidator, model_validator

from gdr_rllib.config.cutting import cut_into_groups
from gdr_rllib.config.faults import FAULTS_KEY, ONSET, check_faults, check_task
from gdr_rllib.config.groups import GroupedTasks
from gdr_rllib.config.ranges import INTERVALS, ranges_in
from gdr_rllib.config.references import Reference, Wrapper
from gdr_rllib.config.sweeps import conditions_of
from gdr_rllib.config.training import (
    TRAINING_DEFAULTS,
    AlgorithmName,
    AnyCase,
    Count,
    CountOrZero,
    Positive,
    Real,
    Section,
    Share,
    Training,
    Whole,
    Widths,
)
from gdr_rllib.robust.methods import METHODS, Method, MethodName

TrainingBelief = Literal["simulated", "learned", "custom", "fused"]
DEFAULT_STEPS = 100_000
LEAST_ALARM_EPISODES = 12
_LIVE_HISTORY, _MOST_HISTORY = 2, 64


def _read_xi(value: Any) -> float | str:
    if isinstance(value, str) and value.lower() == "auto":
        return "auto"
    if isinstance(value, str):
        with suppress(ValueError):
            value = float(value)
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= 1:
        raise ValueError(f"must be a number from 0 to 1, or auto, not {value!r}")
    return float(value)


Arguments = Annotated[dict[str, Any], BeforeValidator(lambda value: {} if value is None else value)]


class AttackSettings(Section):
    search: Annotated[Literal["frank-wolfe", "sign"], AnyCase] = "frank-wolfe"
    steps: Annotated[Count, Field(le=1000)] = 2
    step_size: Positive = 0.02
    ambiguity_set: Reference | None = None
    state_budget: Annotated[Real, Field(ge=0)] | None = None


class SimulatedBelief(Section):
    peak: Annotated[Real, Field(gt=0, lt=1)] = 0.8  # Appendix D's l
    reliability: Share = 0.8  # Appendix D's epsilon_l


class EstimatorSettings(Section):
    steps: Annotated[Count, Field(le=10_000_000)] = 60_000
    updates: Count = 3000
    hidden: Widths = (128, 128)
    floor: Annotated[Real, Field(ge=1e-9, le=0.5)] = 0.001
    refits: Annotated[Count, Field(le=1000)] = 3


class AlarmSettings(Section):
    false_alarm_rate: Annotated[Real, Field(ge=1e-6, le=0.5)] = 0.02
    episodes: Annotated[CountOrZero, Field(le=100_000)] = 100

    @model_validator(mode="after")
    def _check_episodes(self) -> Self:
        if 0 < self.episodes < LEAST_ALARM_EPISODES:
            raise ValueError(f"episodes must be at least {LEAST_ALARM_EPISODES}, or 0 for no alarm")
        return self


class Validation(Section):
    count: Annotated[Count, Field(le=10_000)] | None = None
    episodes: Annotated[Count, Field(le=100_000)] = 24


class Resources(Section):
    env_runners: Annotated[CountOrZero, Field(le=10_000)] = 0
    learners: Annotated[CountOrZero, Field(le=256)] = 0
    gpu: bool = False
    threads: Annotated[Count, Field(le=256)] = 1
    per_runner: dict[str, Positive] = Field(default_factory=dict)
    wait_seconds: Positive = 60.0


class Experiment(GroupedTasks):
    env: Reference
    env_kwargs: Arguments = Field(default_factory=dict)
    max_episode_steps: Count | None = None
    score: Annotated[Literal["return", "success"], AnyCase] = "return"
    wrappers: list[Wrapper] = Field(default_factory=list)
    faults: Arguments = Field(default_factory=dict)
    tasks: dict[str, Arguments]
    tests: dict[str, Arguments] = Field(default_factory=dict)

    algorithm: Annotated[AlgorithmName, AnyCase]
    method: Annotated[MethodName, AnyCase] = "gdr-live"
    seed: Annotated[Whole, Field(ge=0, lt=2**31)] = 0
    steps: Count = DEFAULT_STEPS
    pretrain_steps: CountOrZero | None = None
    xi: Annotated[float | Literal["auto"], PlainValidator(_read_xi)] = 0.1
    practice: Share = 0.0
    history: Annotated[CountOrZero, Field(le=_MOST_HISTORY)] | None = None
    belief: Annotated[TrainingBelief, AnyCase] = "learned"
    likelihood: Reference | None = None
    checkpoint_seconds: Annotated[Real, Field(ge=0)] = 30.0

    training: Training
    attack: AttackSettings = AttackSettings()
    simulated_belief: SimulatedBelief = SimulatedBelief()
    estimator: EstimatorSettings = EstimatorSettings()
    alarm: AlarmSettings = AlarmSettings()
    validation: Validation = Validation()
    resources: Resources = Resources()

    @model_validator(mode="before")
    @classmethod
    def _fill_dependent_defaults(cls, document: Any) -> Any:
        document = {key: value for key, value in document.items() if value is not None}
        if document.get("attack"):
            document.setdefault("method", "gdr")  # whose attack it describes
        training = document.get("training", {})
        defaults = TRAINING_DEFAULTS.get(str(document.get("algorithm")).strip().lower(), {})  # type: ignore[call-overload]
        return document | {"training": defaults | training if isinstance(training, dict) else training}

    @model_validator(mode="before")
    @classmethod
    def _cut_ranges(cls, document: Any) -> Any:
        count, tasks = document.get("groups"), document.get("tasks")
        if type(count) is not int or not isinstance(tasks, dict):
            return document
        if not all(isinstance(task, dict | None) for task in tasks.values()):
            return document | {"groups": None}  # the fields will say what is wrong
        return document | cut_into_groups({name: task or {} for name, task in tasks.items()}, count)

    @model_validator(mode="after")
    def _check_task_values(self) -> Self:
        check_faults(self.faults, (FAULTS_KEY,))
        check_task(self.env_kwargs, ("env_kwargs",))
        for name, task in self.tasks.items():
            check_task(task, ("tasks", name))
            if list(task.get(FAULTS_KEY) or ()) == [ONSET]:
                raise ValueError(f"tasks.{name}.faults: onset postpones only the task's own faults, and it has none")
        conditions_of(self.tests)
        return self

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        training, resources = self.training, self.resources
        if self.belief in ("custom", "fused") and self.likelihood is None:
            raise ValueError(f"belief: {self.belief} needs a likelihood: package.module:function")
        if training.privileged_critic is True and self.algorithm == "dqn":
            raise ValueError("training.privileged_critic needs sac or ppo, since DQN's critic is its policy")
        if training.privileged_critic is True and self.method_spec.adversary_moves:
            raise ValueError(f"training.privileged_critic would hide the attack of {self.method}; use gdr-live")
        if self.algorithm == "sac" and training.value_bins and training.huber_delta:
            raise ValueError("training.huber_delta shapes a squared error, and with training.value_bins there is none")
        if self.method_spec.deceives and self.attack.ambiguity_set is not None:
            raise ValueError("attack.ambiguity_set shapes the paper's attack, so it needs method: gdr")
        if self.algorithm != "ppo" and resources.learners > 1:
            raise ValueError(f"resources.learners: {self.algorithm} has one learner; only ppo can have several")
        if resources.learners > training.envs_per_runner:
            raise ValueError("resources.learners cannot exceed training.envs_per_runner")
        if self.practice and not 0 < self.practising_envs < training.envs_per_runner:
            raise ValueError(
                f"practice: {self.practice} of training.envs_per_runner ({training.envs_per_runner}) "
                "must give at least one environment to practice, and leave one to the rest"
            )
        if self.simulated_belief.peak <= 1 / len(self.groups) < 1:
            raise ValueError("simulated_belief.peak must exceed 1 / groups, or it points away from the reported group")
        return self

    @property
    def overlay(self) -> dict[str, Any]:
        """What a test lays over every task: see `conditions.under`."""
        return {}

    @property
    def method_spec(self) -> Method:
        return METHODS[self.method]

    @property
    def history_steps(self) -> int:
        return _LIVE_HISTORY * self.method_spec.deceives if self.history is None else self.history

    @property
    def critic_is_privileged(self) -> bool:
        choice = self.training.privileged_critic
        return self.method_spec.deceives and self.algorithm != "dqn" if choice == "auto" else choice

    @property
    def practising_envs(self) -> int:
        """Of each runner's."""
        return round(self.practice * self.training.envs_per_runner)

    @property
    def has_intervals(self) -> bool:
        values = [*self.env_kwargs.values(), self.faults, *(list(task.values()) for task in self.tasks.values())]
        return any(kind in INTERVALS for _, kind, _ in ranges_in(values))

    @property
    def planned_updates(self) -> float:
        training = self.training
        if self.algorithm == "ppo":
            return self.steps * training.epochs / training.batch_size
        return (self.steps - training.learning_starts) * training.updates_per_step

    def view(self) -> np.ndarray:
        """The matrix [groups, entries] that turns b(z) into the policy's input."""
        return self.method_spec.view(self.task_model())

    @property
    def training_belief(self) -> TrainingBelief | Literal["exact"]:
        return "exact" if self.method_spec.trains_on_exact_belief else self.belief

    @property
    def pretraining(self) -> int:
        return self.steps // 5 if self.pretrain_steps is None else self.pretrain_steps

    def document(self) -> dict[str, Any]:
        """Plain data with every default written out, so that it means the same to later releases."""
        plain = {key: dict(value) if isinstance(value, Section) else value for key, value in self}
        plain["pretrain_steps"], plain["history"] = self.pretraining, self.history_steps
        for section in ("training", "estimator"):
            plain[section]["hidden"] = list(plain[section]["hidden"])
        first = {key: plain.pop(key) for key in ("env", "likelihood")}
        last = {key: plain.pop(key) for key in ("faults", "tasks", "groups", "group_weights", "tests")}
        return first | plain | last
