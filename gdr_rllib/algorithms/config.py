"""An `AlgorithmConfig` that is an experiment, with RLlib's setters laid over it."""

from pathlib import Path
from typing import Any, ClassVar, Self

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec

from gdr_rllib import PRESET_OF_ENV_ID
from gdr_rllib.algorithms import internals
from gdr_rllib.algorithms.module import GDRModule
from gdr_rllib.config.loading import ExperimentFile, ExperimentSource
from gdr_rllib.config.schema import Experiment
from gdr_rllib.config.training import AlgorithmName, Training
from gdr_rllib.config.validation import suggestion
from gdr_rllib.envs.shipment import Shipment, portable
from gdr_rllib.errors import InputError
from gdr_rllib.sampling.env_runner import GDREnvRunner

_ROBUST_KEYS = ("method", "xi", "pretrain_steps", "belief", "attack", "simulated_belief", "estimator", "validation")
# Attributes that override an experiment's key unless they are None. RLlib's names are kept where it has one.
_OVERRIDES = {
    **{key: key for key in (*_ROBUST_KEYS, "steps")},
    "run_seed": "seed",
    "seed": "seed",
    **{key: f"training.{key}" for key in Training.model_fields.keys() - {"epochs", "envs_per_runner"}},
    "num_epochs": "training.epochs",
    "num_envs_per_env_runner": "training.envs_per_runner",
    "num_env_runners": "resources.env_runners",
    "num_learners": "resources.learners",
    "num_gpus_per_learner": "resources.gpu",
    "custom_resources_per_env_runner": "resources.per_runner",
}
_TRAINING_ALIASES = {
    "epochs": "num_epochs",
    "envs_per_runner": "num_envs_per_env_runner",
    "minibatch_size": "batch_size",
    "lambda_": "gae_lambda",
    "clip_param": "clip_range",
    "vf_loss_coeff": "value_coeff",
    "num_steps_sampled_before_learning_starts": "learning_starts",
}
# Stock settings that work as usual. Changing any other is refused, since it would be ignored.
_STOCK_SETTINGS = {
    *("algo_class", "env", "env_config", "env_runner_cls", "log_level", "log_sys_usage", "placement_strategy"),
    *("num_cpus_for_main_process", "custom_resources_for_main_process", "local_gpu_idx", "evaluation_interval"),
    *("min_time_s_per_iteration", "steps_per_iteration", "metrics_num_episodes_for_smoothing"),
    *("restart_failed_env_runners", "max_num_env_runner_restarts", "env_runner_health_probe_timeout_s"),
    *("callbacks_class", "callbacks_on_algorithm_init", "callbacks_on_train_result", "callbacks_on_checkpoint_loaded"),
    *("callbacks_on_env_runners_recreated", "policies"),
    *("source", "source_name", "shipment", "spaces"),
    *internals.SUPPORTED_PRIVATE_SETTINGS,
}


class GDRConfig(AlgorithmConfig):
    algorithm: ClassVar[AlgorithmName]
    learner: ClassVar[type]

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class=algo_class)
        for attribute in _OVERRIDES:
            setattr(self, attribute, None)
        self.source: dict[str, Any] = {}
        self.source_name = "config"
        self.shipment = Shipment(None, None, Path.cwd())
        self.spaces: Any = None  # found when the algorithm is built
        self.env_runner_cls = GDREnvRunner
        self.log_sys_usage = False
        self.steps_per_iteration = 1024
        self.env_runner_health_probe_timeout_s = 0.5  # a runner whose node is gone must not stall the rest
        internals.leave_runner_state_alone(self)

    def experiment(self, source: ExperimentSource | ExperimentFile) -> Self:
        """Take the environment, tasks and settings from a preset, a YAML file or a dict. Other setters override it."""
        file = source if isinstance(source, ExperimentFile) else ExperimentFile.open(source)
        references = {key: portable(file.document[key]) for key in ("env", "likelihood") if key in file.document}
        self.source, self.source_name = file.document | references, file.name
        self.spaces = None
        self.shipment = Shipment(references.get("env"), references.get("likelihood"), file.folder)
        return self

    def environment(self, env: Any = None, *, env_config: dict[str, Any] | None = None, **settings: Any) -> Self:
        """A `gdr/...` id; or any Gymnasium id or factory, with `tasks` and `groups` in `env_config`."""
        super().environment(**settings)
        if env is None and not env_config:
            return self
        if isinstance(env, str) and env in PRESET_OF_ENV_ID:
            document, self.env = ExperimentFile.open(PRESET_OF_ENV_ID[env]).document, env
        else:
            document = self.source | ({} if env is None else {"env": env})
        return self.experiment(ExperimentFile(document | (env_config or {}), "config", Path.cwd()))

    def robust(self, **settings: Any) -> Self:
        """`xi`, `pretrain_steps`, `method`, `belief`, and as dicts the sections `attack`, `estimator` and the like."""
        return self._assign(settings, _ROBUST_KEYS)

    def training(self, **settings: Any) -> Self:
        """Any key of an experiment's `training` section, `steps`, or RLlib's name for one of them."""
        # Tune rebuilds a config through this method, stock defaults included.
        super().training(
            **{name: settings.pop(name) for name in ("learner_class", "model", "optimizer") if name in settings}
        )
        batch = "steps_per_update" if self.algorithm == "ppo" else "batch_size"
        aliases = _TRAINING_ALIASES | {"train_batch_size": batch, "train_batch_size_per_learner": batch}
        if self.algorithm == "ppo" and (self.num_learners or 1) > 1 and "train_batch_size_per_learner" in settings:
            settings["train_batch_size_per_learner"] *= self.num_learners
        allowed = ["steps", *(name for name, key in _OVERRIDES.items() if key.startswith("training."))]
        return self._assign({aliases.get(name, name): value for name, value in settings.items()}, allowed)

    def reporting(self, *, min_sample_timesteps_per_iteration: int | None = None, **settings: Any) -> Self:
        self.steps_per_iteration = min_sample_timesteps_per_iteration or self.steps_per_iteration
        return super().reporting(**settings)

    def _assign(self, settings: dict[str, Any], allowed: Any) -> Self:
        for name, value in settings.items():
            if name not in allowed:
                raise InputError(f"unknown setting {name} ({suggestion(name, sorted(allowed))})")
            setattr(self, name, value)
        return self

    def resolved(self) -> Experiment:
        """The experiment that this config describes, checked and with every default filled in."""
        if not self.source:
            raise InputError("the config has no tasks: call .environment('gdr/LunarLander-v0') or .experiment(path)")
        overrides: dict[str, Any] = {"algorithm": self.algorithm}
        for attribute, key in _OVERRIDES.items():
            value = getattr(self, attribute)
            if isinstance(value, dict) and attribute in _ROBUST_KEYS:
                overrides |= {f"{key}.{name}": item for name, item in value.items()}
            elif value is not None:
                overrides[key] = value
        return ExperimentFile(self.source, self.source_name, Path.cwd()).resolve(overrides)

    def validate(self) -> None:
        if self.in_evaluation:  # a copy that RLlib derives, and that nothing here uses
            return
        self._refuse_unsupported()
        if not internals.is_frozen(self):
            document = self.resolved().document()
            for attribute, key in _OVERRIDES.items():
                section, _, name = key.rpartition(".")
                setattr(self, attribute, (document[section] if section else document)[name])
            self.num_gpus_per_learner = int(document["resources"]["gpu"])
            # Every stream is spawned from `run_seed`. Given a seed, RLlib would reseed the user's
            # global generators and turn on torch's slow deterministic mode.
            self.seed = None

    def _refuse_unsupported(self) -> None:
        defaults = vars(type(self)())
        for name, value in vars(self).items():
            if name == "class" or name.startswith("__"):  # left by `from_state`, or added by Tune
                continue
            if name not in defaults:
                raise InputError(f"unknown setting {name} ({suggestion(name, sorted(_OVERRIDES))})")
            if name not in _OVERRIDES and name not in _STOCK_SETTINGS and value != defaults[name]:
                raise InputError(f"{type(self).__name__} does not support the RLlib setting {name.lstrip('_')}")
        if self.is_multi_agent:
            raise InputError(f"{type(self).__name__} does not support multi-agent training")

    def get_default_learner_class(self) -> type:
        return self.learner

    def get_default_rl_module_spec(self) -> RLModuleSpec:
        settings = {
            "experiment": self.resolved().document() | {"env": "unused", "likelihood": "unused"},
            "spaces": self.spaces,
        }
        return RLModuleSpec(module_class=GDRModule, model_config=settings)
