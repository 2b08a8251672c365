"""Which of RLlib's settings work here. Any other is refused, since it would be ignored."""

from collections.abc import Collection
from typing import Any

from ray.rllib.core.rl_module.rl_module import RLModuleSpec

from gdr_rllib.algorithms import internals
from gdr_rllib.algorithms.overriding import check_subclass
from gdr_rllib.config.training import Training, reads
from gdr_rllib.config.validation import suggestion
from gdr_rllib.errors import InputError
from gdr_rllib.sampling.callbacks import EPISODE_HOOKS, hooks_in_use
from gdr_rllib.sampling.env_runner import GDREnvRunner

HOOKS = (
    *("on_algorithm_init", "on_train_result", "on_checkpoint_loaded", "on_env_runners_recreated"),
    *("on_evaluate_start", "on_evaluate_end", *EPISODE_HOOKS),
)
STOCK_SETTINGS = {
    *("algo_class", "env", "env_runner_cls", "log_level", "log_sys_usage", "placement_strategy", "policies"),
    *("num_cpus_for_main_process", "custom_resources_for_main_process", "local_gpu_idx", "learner_config_dict"),
    *("evaluation_interval", "evaluation_duration", "min_time_s_per_iteration", "metrics_num_episodes_for_smoothing"),
    *("restart_failed_env_runners", "max_num_env_runner_restarts", "env_runner_health_probe_timeout_s"),
    *("callbacks_class", *(f"callbacks_{hook}" for hook in HOOKS)),
    *internals.SUPPORTED_PRIVATE_SETTINGS,
}
_NETWORK_KEYS = {"fcnet_hiddens": "training.hidden", "fcnet_activation": "training.activation"}
_UNCALLED_IN_LEARNERS = (
    *("compute_losses", "compute_gradients", "apply_gradients", "postprocess_gradients"),
    *("postprocess_gradients_for_module", "configure_optimizers", "configure_optimizers_for_module"),
)
_UNCALLED_IN_MODULES = ("_forward", "_forward_inference", "_forward_exploration", "compute_values", "get_initial_state")


def refuse_unsupported(config: Any, *, own_settings: Collection[str], model_config: dict[str, Any]) -> None:
    defaults, kind = vars(type(config)()), type(config).__name__
    for name, value in vars(config).items():
        if name == "class" or name.startswith("__"):  # left by `from_state`, or added by Tune
            continue
        if name not in defaults:
            raise InputError(f"unknown setting {name} ({suggestion(name, sorted(own_settings))})")
        if name not in own_settings and name not in STOCK_SETTINGS and value != defaults[name]:
            raise InputError(f"{kind} does not support the RLlib setting {name.lstrip('_')}")
    if config.is_multi_agent:
        raise InputError(f"{kind} does not support multi-agent training")
    duration = config.evaluation_duration
    if duration is not None and not (isinstance(duration, int) and duration > 0):
        raise InputError(f"evaluation_duration must be a number of episodes, not {duration!r}")
    for hook in sorted(hooks_in_use(config) - set(HOOKS)):
        raise InputError(f"{kind} never calls the callback {hook}; it calls {', '.join(HOOKS)}")
    check_subclass("env_runner_cls", config.env_runner_cls, GDREnvRunner)
    check_subclass(
        "learner_class",
        config.learner_class,
        config.default_learner,
        never_called=_UNCALLED_IN_LEARNERS,
        instead="override compute_loss_for_module",
    )
    _check_module(config, model_config)


def refuse_other_algorithms_key(config: Any, key: str) -> None:
    if key in Training.model_fields and not reads(config.algorithm, key):
        raise InputError(f"{key} is not a setting of {config.algorithm}")


def _check_module(config: Any, model_config: dict[str, Any]) -> None:
    spec = internals.users_module_spec(config) or RLModuleSpec()
    if not isinstance(spec, RLModuleSpec):
        raise InputError(f"rl_module_spec must be one RLModuleSpec, not a {type(spec).__name__}")
    for name in sorted(as_dict(spec).keys() - {"module_class", "model_config"}):
        raise InputError(f"{type(config).__name__} does not support rl_module_spec.{name}")
    if spec.module_class in (None, config.default_module):
        for name in sorted(model_config.keys() - _NETWORK_KEYS.keys()):
            raise InputError(f"model_config.{name} is read by no network; use training.encoder, or your own module")
    else:
        instead = "override make_encoder or make_body"
        check_subclass(
            "rl_module_spec.module_class",
            spec.module_class,
            config.default_module,
            never_called=_UNCALLED_IN_MODULES,
            instead=instead,
        )


def network_keys(model_config: dict[str, Any]) -> dict[str, Any]:
    """The experiment's keys that RLlib's `model_config` sets."""
    return {key: model_config[name] for name, key in _NETWORK_KEYS.items() if name in model_config}


def as_dict(settings: Any) -> dict[str, Any]:
    """Of a dataclass such as `DefaultModelConfig`, only what differs from its defaults."""
    if settings is None or isinstance(settings, dict):
        return dict(settings or {})
    defaults = vars(type(settings)())
    return {name: value for name, value in vars(settings).items() if value != defaults[name]}
