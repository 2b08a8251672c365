"""An `AlgorithmConfig` that is an experiment, with RLlib's setters laid over it."""

import dataclasses
from pathlib import Path
from typing import Any, ClassVar, Self

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec

from gdr_rllib import PRESET_OF_ENV_ID
from gdr_rllib.algorithms import internals, support
from gdr_rllib.config.loading import ExperimentFile, ExperimentSource
from gdr_rllib.config.references import REFERENCE_KEYS, references_in, with_references
from gdr_rllib.config.schema import Experiment
from gdr_rllib.config.training import AlgorithmName, Training, reads
from gdr_rllib.config.validation import suggestion
from gdr_rllib.envs.shipment import Shipment, portable
from gdr_rllib.errors import InputError
from gdr_rllib.sampling.env_runner import GDREnvRunner

_ROBUST_KEYS = (
    *("method", "xi", "pretrain_steps", "practice", "history", "belief"),
    *("attack", "simulated_belief", "estimator", "alarm", "validation"),
)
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
_OWN_SETTINGS = ("source", "source_name", "shipment", "spaces", "steps_per_iteration", *_OVERRIDES)


class GDRConfig(AlgorithmConfig):
    algorithm: ClassVar[AlgorithmName]
    default_learner: ClassVar[type]
    default_module: ClassVar[type]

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
        self.evaluation_duration = None  # as many episodes as a validation
        self.env_runner_health_probe_timeout_s = 0.5  # a runner whose node is gone must not stall the rest
        internals.leave_runner_state_alone(self)

    def experiment(self, source: ExperimentSource | ExperimentFile) -> Self:
        """Take the environment, tasks and settings from a preset, a YAML file or a dict. Other setters override it."""
        file = source if isinstance(source, ExperimentFile) else ExperimentFile.open(source)
        self.source, self.source_name = with_references(file.document, portable), file.name
        self.spaces = None
        return self._pack(file.folder)

    def _pack(self, folder: Path) -> Self:
        """Gather the user's own code, for the processes that cannot import it."""
        named = references_in(self.source)
        set_here = references_in({"training": vars(self), "attack": self.attack})
        others = [*named.values(), *map(portable, set_here.values())]
        self.shipment = Shipment(named.get("env"), named.get("likelihood"), folder, others=others)
        return self

    def environment(self, env: Any = None, *, env_config: dict[str, Any] | None = None, **settings: Any) -> Self:
        """A `gdr/...` id; or any Gymnasium id or factory, with `tasks` and `groups` in `env_config`.

        `faults`, `wrappers` and `tests` may be there too, or keywords.
        """
        keywords = {key: settings.pop(key, None) for key in ("faults", "wrappers", "tests")}
        env_config = (env_config or {}) | {key: value for key, value in keywords.items() if value is not None}
        super().environment(**settings)
        if env is None and not env_config:
            return self
        if isinstance(env, str) and env in PRESET_OF_ENV_ID:
            document, self.env = ExperimentFile.open(PRESET_OF_ENV_ID[env]).document, env
        else:
            document = self.source | ({} if env is None else {"env": env})
        folder = self.shipment.folder if env is None else Path.cwd()  # where the experiment's own modules are
        return self.experiment(ExperimentFile(document | env_config, "config", folder))

    def robust(self, **settings: Any) -> Self:
        """`xi`, `pretrain_steps`, `method`, `practice`, `history`, `belief`, and sections such as `attack`."""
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
            if value is not None:
                support.refuse_other_algorithms_key(self, _OVERRIDES[name].removeprefix("training."))
            setattr(self, name, value)
        names_code = "encoder" in settings or "attack" in settings
        return self._pack(self.shipment.folder) if names_code else self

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
        overrides |= support.network_keys(self._users_model_config())
        for key in overrides.keys() & REFERENCE_KEYS:
            overrides[key] = portable(overrides[key])
        return ExperimentFile(self.source, self.source_name, Path.cwd()).resolve(overrides)

    def validate(self) -> None:
        if self.in_evaluation:  # a copy that RLlib derives, and that nothing here uses
            return
        support.refuse_unsupported(self, own_settings=_OWN_SETTINGS, model_config=self._users_model_config())
        if not internals.is_frozen(self):
            document = self.resolved().document()
            for attribute, key in _OVERRIDES.items():
                section, _, name = key.rpartition(".")
                if section == "training" and not reads(self.algorithm, name):
                    continue
                setattr(self, attribute, (document[section] if section else document)[name])
            self.num_gpus_per_learner = int(document["resources"]["gpu"])
            # Every stream is spawned from `run_seed`. Given a seed, RLlib would reseed the user's
            # global generators and turn on torch's slow deterministic mode.
            self.seed = None

    def get_default_learner_class(self) -> type:
        return self.default_learner

    def get_default_rl_module_spec(self) -> RLModuleSpec:
        experiment = self.resolved().document() | {"env": "unused", "likelihood": "unused", "wrappers": []}
        return RLModuleSpec(self.default_module, model_config={"experiment": experiment, "spaces": self.spaces})

    @property
    def rl_module_spec(self) -> RLModuleSpec:
        """RLlib's would let a user's `model_config` replace ours instead of adding to it."""
        ours, theirs = self.get_default_rl_module_spec(), internals.users_module_spec(self) or RLModuleSpec()
        model_config = self._users_model_config() | ours.model_config
        return dataclasses.replace(
            theirs, module_class=theirs.module_class or ours.module_class, model_config=model_config
        )

    def get_multi_rl_module_spec(self, *, spaces: Any = None, inference_only: bool = False, **_: Any) -> Any:
        return self.get_rl_module_spec(spaces=spaces, inference_only=inference_only).as_multi_rl_module_spec()

    def _users_model_config(self) -> dict[str, Any]:
        in_spec = getattr(internals.users_module_spec(self), "model_config", None)
        return support.as_dict(internals.users_model_config(self)) | support.as_dict(in_spec)
