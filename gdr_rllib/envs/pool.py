"""Builds the environment of each task, and keeps idle instances for the next episode."""

import functools
import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import gymnasium as gym

from gdr_rllib.config.schema import Experiment
from gdr_rllib.envs.faults import Faults
from gdr_rllib.envs.gym_spaces import describe_spaces
from gdr_rllib.errors import InputError
from gdr_rllib.user_code import find_function, import_user_module

SWITCH_HOOK = "switch_task"
FAULTS_KEY = "faults"
# For environments without a time limit of their own, on which evaluation might never end.
DEFAULT_EPISODE_STEPS = 10_000
_MOST_IDLE = 256


@dataclass
class Instance:
    env: gym.Env[Any, Any]
    arguments: int  # index of the keyword arguments that it was built with, or last switched to
    episode_steps: int
    switchable: bool


def environment_factory(reference: str | Callable[..., Any]) -> Callable[..., Any]:
    """From a Gymnasium id, `module:id`, `module:factory` or a callable."""
    if callable(reference):
        return reference
    module, colon, name = reference.rpartition(":")
    if colon:
        import_user_module(module, "env")
        if name not in gym.registry and name.replace(".", "_").isidentifier():
            return find_function(reference, "env")
    if "mujoco" in str(getattr(gym.registry.get(name), "entry_point", "")):
        _route_mujoco_warnings()
    return functools.partial(gym.make, name, disable_env_checker=True)


def _route_mujoco_warnings() -> None:
    """MuJoCo would print them, and append them to a file in the working directory."""
    import mujoco

    def report(message: str) -> None:
        if "deprecated" not in message:  # about Gymnasium's own model files
            logging.getLogger("mujoco").warning(message)

    if mujoco.get_mju_user_warning() is None:
        mujoco.set_mju_user_warning(report)


class TaskPool:
    """Tasks that differ only in `faults`, or whose environment has a `switch_task` method, share instances."""

    def __init__(self, experiment: Experiment, **extra_arguments: Any) -> None:
        self.experiment = experiment
        self._factory = environment_factory(experiment.env)
        self._extra_arguments = extra_arguments
        self._names = list(experiment.tasks)
        tasks = [experiment.env_kwargs | arguments for arguments in experiment.tasks.values()]
        self._faults = [task.pop(FAULTS_KEY, None) or {} for task in tasks]
        for name, faults in zip(self._names, self._faults, strict=True):
            if not isinstance(faults, dict):
                raise InputError(f"tasks.{name}.faults must look like {{dead: 0}}, not {faults!r}")
        self._fault_keys = {key for faults in self._faults for key in faults}
        self._arguments = tasks
        first_alike: dict[str, int] = {}
        self._argument_index = [first_alike.setdefault(_identity(task), index) for index, task in enumerate(tasks)]
        self._idle: list[Instance] = []

        self._gym_spaces: tuple[gym.Space[Any], gym.Space[Any]] | None = None
        first = self.acquire(0)
        self.observation_space, self.action_space = first.env.observation_space, first.env.action_space
        self.spaces = describe_spaces(self.observation_space, self.action_space)
        hook = first.env.get_wrapper_attr(SWITCH_HOOK) if first.switchable else None
        acts_at_once = hook is not None and not getattr(hook, "waits_for_reset", False)
        self.can_switch_mid_episode = acts_at_once or len(first_alike) == 1
        self.release(first)

    def acquire(self, task: int) -> Instance:
        wanted = self._argument_index[task]
        usable = (place for place, idle in enumerate(self._idle) if idle.switchable or idle.arguments == wanted)
        place = next(usable, None)
        instance = self._build(task) if place is None else self._idle.pop(place)
        self.switch(instance, task)
        return instance

    def switch(self, instance: Instance, task: int) -> None:
        with self.blaming(task):
            if instance.arguments != self._argument_index[task]:
                instance.env.get_wrapper_attr(SWITCH_HOOK)(**self._arguments[task])
                instance.arguments = self._argument_index[task]
            if isinstance(instance.env, Faults) and self._fault_keys:
                instance.env.switch(self._faults[task])

    def release(self, instance: Instance) -> None:
        self._idle.append(instance)
        if len(self._idle) > _MOST_IDLE:
            self._idle.pop(0).env.close()

    def close(self) -> None:
        while self._idle:
            self._idle.pop().env.close()

    def _build(self, task: int) -> Instance:
        with self.blaming(task), warnings.catch_warnings():
            warnings.filterwarnings("ignore", message=".*(pkg_resources|Swig|swigvarlink).*")
            arguments = self._arguments[task] | self._extra_arguments
            if self.experiment.max_episode_steps and getattr(self._factory, "func", None) is gym.make:
                arguments["max_episode_steps"] = self.experiment.max_episode_steps
            env = self._factory(**arguments)
            if not isinstance(env, gym.Env):
                raise InputError(f"the factory returned {env!r:.80}, not a Gymnasium environment")
            if self._fault_keys:
                env = Faults(env, self._fault_keys)
            spaces = describe_spaces(env.observation_space, env.action_space).observations.layout, env.action_space
            self._gym_spaces = self._gym_spaces or (env.observation_space, env.action_space)
            # Bounds on observations may differ, since nothing reads them.
            if spaces != (describe_spaces(*self._gym_spaces).observations.layout, self._gym_spaces[1]):
                raise InputError(
                    f"its spaces, {env.observation_space} and {env.action_space}, differ from those of "
                    f"{self._names[0]!r}, {self._gym_spaces[0]} and {self._gym_spaces[1]}"
                )
        own_limit = env.spec.max_episode_steps if env.spec else None
        limit = self.experiment.max_episode_steps or own_limit or DEFAULT_EPISODE_STEPS
        return Instance(env, self._argument_index[task], limit, env.has_wrapper_attr(SWITCH_HOOK))

    @contextmanager
    def blaming(self, task: int) -> Iterator[None]:
        try:
            yield
        except (gym.error.UnregisteredEnv, gym.error.DeprecatedEnv, gym.error.DependencyNotInstalled) as error:
            raise InputError(f"env: {error}") from error
        except Exception as error:
            if isinstance(error, InputError) and str(error).startswith("env:"):
                raise
            cause = (
                error if isinstance(error, InputError) else f"the environment raised {type(error).__name__}: {error}"
            )
            raise InputError(f"tasks.{self._names[task]}: {cause}") from error


def _identity(value: Any) -> str:
    """Equal only for equal arguments, which `repr` is not: it shortens arrays."""
    if isinstance(value, dict):
        return repr(sorted((repr(key), _identity(item)) for key, item in value.items()))
    if isinstance(value, list | tuple):
        return repr([_identity(item) for item in value])
    return repr(value) if isinstance(value, str | int | float | None) else f"object {id(value)}"
