"""Every use of a private part of RLlib. Check this file first when Ray is upgraded."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

from ray.rllib.env.env_runner_group import EnvRunnerGroup


@contextmanager
def runner_configs_sent_inline() -> Iterator[None]:
    """RLlib hands each runner its config through the object store, and Ray's core then prints an error about that."""
    make_worker = EnvRunnerGroup._make_worker

    def inline(group: Any, *, config: Any, **arguments: Any) -> Any:
        return make_worker(group, config=group._remote_config if arguments["worker_index"] else config, **arguments)

    with mock.patch.object(EnvRunnerGroup, "_make_worker", inline):
        yield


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

    def set_iteration(self, iteration: int) -> None:
        self._iteration = iteration


class LearnerHooks:
    """Overrides of `TorchLearner`'s private methods, and its private attributes."""

    _learner_connector: Any
    _learner_index: int
    _weights_seq_no: int

    def _make_modules_ddp_if_necessary(self) -> None:
        """Gradients do not come from autograd, so the trainer averages them itself."""

    @property
    def rank(self) -> int:
        return self._learner_index

    def count_weight_change(self) -> None:
        self._weights_seq_no += 1


def learner_connectors(learner: Any) -> Any:
    return learner._learner_connector


def leave_runner_state_alone(config: Any) -> None:
    """Each sample request carries all that a runner needs."""
    config._dont_auto_sync_env_runner_states = True


def is_frozen(config: Any) -> bool:
    return bool(config._is_frozen)


# Private config attributes that public setters change, and that these algorithms honour.
SUPPORTED_PRIVATE_SETTINGS = frozenset({"_is_frozen", "_learner_class", "_is_atari", "_per_module_overrides"})
