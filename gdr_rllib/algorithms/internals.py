"""Every use of a private part of RLlib. Check this file first when Ray is upgraded."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import ray
from ray.rllib.env import env_runner_group

from gdr_rllib.cluster.internals import replaced


@contextmanager
def runner_configs_sent_inline() -> Iterator[None]:
    """RLlib hands each runner its config through the object store.

    That needs a running Ray even if there is no remote runner, and makes Ray's core print an error if there is.
    """
    with replaced(env_runner_group, "ray", _RayWithoutPut()):
        yield


class _RayWithoutPut:
    def put(self, value: Any) -> Any:
        return value

    def __getattr__(self, name: str) -> Any:
        return getattr(ray, name)


class AlgorithmHooks:
    """Overrides of `Algorithm`'s private methods."""

    _storage: Any
    _iteration: int

    def _setup_logdir(self) -> None:
        if self._storage:
            super()._setup_logdir()  # type: ignore[misc]
        else:
            # Outside Tune nothing is logged, yet stock RLlib leaves an empty folder in ~/ray_results.
            self._logdir = tempfile.gettempdir()

    @classmethod
    def _should_create_evaluation_env_runners(cls, eval_config: Any) -> bool:
        return False  # the training runners play the validation episodes

    @staticmethod
    def _get_env_id_and_creator(env_specifier: Any, config: Any) -> tuple[Any, Any]:
        return env_specifier, None  # runners build their environments from the experiment

    def _set_up_metrics(self) -> None:
        """`Algorithm.setup`'s last step before `on_algorithm_init`, whose callbacks may use the whole algorithm."""
        super()._set_up_metrics()  # type: ignore[misc]
        self.after_groups_are_built()

    def after_groups_are_built(self) -> None:
        raise NotImplementedError

    def set_iteration(self, iteration: int) -> None:
        self._iteration = iteration


class LearnerHooks:
    """Overrides of `TorchLearner`'s private methods, and its private attributes."""

    _learner_index: int

    def _make_modules_ddp_if_necessary(self) -> None:
        """DDP's hooks cannot be traced, so the learner averages its gradients itself."""

    @property
    def rank(self) -> int:
        return self._learner_index


def learner_connectors(learner: Any) -> Any:
    return learner._learner_connector


def leave_runner_state_alone(config: Any) -> None:
    """Each sample request carries all that a runner needs."""
    config._dont_auto_sync_env_runner_states = True


def is_frozen(config: Any) -> bool:
    return bool(config._is_frozen)


def users_module_spec(config: Any) -> Any:
    return config._rl_module_spec


def users_model_config(config: Any) -> Any:
    return config._model_config


LEARNER_CLASS = "_learner_class"
# Private config attributes that public setters change, and that these algorithms honour.
SUPPORTED_PRIVATE_SETTINGS = frozenset(
    {"_is_frozen", LEARNER_CLASS, "_is_atari", "_per_module_overrides", "_rl_module_spec", "_model_config"}
)
