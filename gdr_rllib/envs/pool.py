"""Builds the environment of each task, and keeps idle instances for the next episode."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import gymnasium as gym

from gdr_rllib.config.loading import plain_copy
from gdr_rllib.config.schema import Experiment
from gdr_rllib.envs.factory import SWITCH_HOOK, Factory, identity, lift_time_limits, time_limits
from gdr_rllib.envs.faults import Faults
from gdr_rllib.envs.gym_spaces import describe_spaces
from gdr_rllib.envs.trial import differ, fingerprint, seeded
from gdr_rllib.errors import InputError

FAULTS_KEY = "faults"
# For environments without a time limit of their own, on which evaluation might never end.
DEFAULT_EPISODE_STEPS = 10_000
_MOST_IDLE = 256


@dataclass
class Instance:
    env: gym.Env[Any, Any]
    task: int  # that it was built for, or last switched to
    episode_steps: int  # whoever plays it truncates there
    reusable: bool = True


class TaskPool:
    """Tasks share instances if they differ only in `faults`, or if `switch_task` gives what building would."""

    def __init__(self, experiment: Experiment, **extra_arguments: Any) -> None:
        self.experiment = experiment
        self._extra_arguments = extra_arguments
        self._names = list(experiment.tasks)
        tasks = [experiment.env_kwargs | arguments for arguments in experiment.tasks.values()]
        self._faults = [task.pop(FAULTS_KEY, None) or {} for task in tasks]
        for name, faults in zip(self._names, self._faults, strict=True):
            if not isinstance(faults, dict):
                raise InputError(f"tasks.{name}.faults must look like {{dead: 0}}, not {faults!r}")
        self._fault_keys = {key for faults in self._faults for key in faults}
        self._arguments = tasks
        self.factory = Factory(experiment.env, tasks)
        first_alike: dict[str, int] = {}
        self._argument_index = [first_alike.setdefault(identity(task), index) for index, task in enumerate(tasks)]
        self._needs_hook = len(first_alike) > 1

        self._gym_spaces: tuple[gym.Space[Any], gym.Space[Any]] | None = None
        first = self.build(0)
        self.observation_space, self.action_space = first.env.observation_space, first.env.action_space
        self.spaces = describe_spaces(self.observation_space, self.action_space)
        self._idle = [first]

        hook = first.env.get_wrapper_attr(SWITCH_HOOK) if first.env.has_wrapper_attr(SWITCH_HOOK) else None
        self._hook_arguments = self.factory.hook_arguments(hook, tasks, extra_arguments) if hook else None
        self._hook_waits = getattr(hook, "waits_for_reset", False)
        self._switches = self._hook_arguments is not None and self.factory.switches_exactly
        if self._hook_arguments is not None and not self._switches and self.factory.owns(hook):
            self._switches = self._switching_differs() is not True

    @cached_property
    def can_switch_mid_episode(self) -> bool:
        """Nothing can be built in mid-episode, so there a hook behind a factory is used too, if it passes the trial."""
        if not self._needs_hook:
            return True
        if self._hook_arguments is None or self._hook_waits:
            return False
        return self._switches or self._switching_differs() is False

    def acquire(self, task: int) -> Instance:
        index = self._argument_index
        usable = (place for place, idle in enumerate(self._idle) if self._switches or index[idle.task] == index[task])
        place = next(usable, None)
        if place is None:
            return self.build(task)
        instance = self._idle.pop(place)
        self.switch(instance, task)
        return instance

    def switch(self, instance: Instance, task: int) -> None:
        if instance.task == task:
            return
        faults = instance.env if isinstance(instance.env, Faults) and self._fault_keys else None
        with self.blaming(task):
            if self._argument_index[instance.task] != self._argument_index[task]:
                if self._hook_arguments is None:
                    raise InputError(f"it cannot be switched to without a {SWITCH_HOOK} method that takes its keys")
                with faults.lifted() if faults else nullcontext():
                    instance.env.get_wrapper_attr(SWITCH_HOOK)(**plain_copy(self._hook_arguments[task]))
                if self.experiment.max_episode_steps:
                    lift_time_limits(instance.env)
                instance.reusable = self._switches
            if faults:
                faults.switch(self._faults[task])
        instance.task = task

    def release(self, instance: Instance) -> None:
        if not instance.reusable:
            instance.env.close()
            return
        self._idle.append(instance)
        if len(self._idle) > _MOST_IDLE:
            self._idle.pop(0).env.close()

    def close(self) -> None:
        while self._idle:
            self._idle.pop().env.close()

    def build(self, task: int) -> Instance:
        """A new instance, whatever is idle."""
        limit = self.experiment.max_episode_steps
        with self.blaming(task):
            env = self.factory.build(self._arguments[task], self._extra_arguments, limit)
            if self._fault_keys:
                env = Faults(env, self._fault_keys)
                env.switch(self._faults[task])
            spaces = describe_spaces(env.observation_space, env.action_space).observations.layout, env.action_space
            self._gym_spaces = self._gym_spaces or (env.observation_space, env.action_space)
            # Bounds on observations may differ, since nothing reads them.
            if spaces != (describe_spaces(*self._gym_spaces).observations.layout, self._gym_spaces[1]):
                raise InputError(
                    f"its spaces, {env.observation_space} and {env.action_space}, differ from those of "
                    f"{self._names[0]!r}, {self._gym_spaces[0]} and {self._gym_spaces[1]}"
                )
        if limit:
            lift_time_limits(env)
        registered = env.spec.max_episode_steps if env.spec else None
        return Instance(env, task, limit or registered or max([DEFAULT_EPISODE_STEPS, *time_limits(env)]))

    def contrasting_tasks(self) -> list[int]:
        """For each argument that varies, the first task in which it is not as in task 0."""
        first, first_to_vary = self._arguments[0], dict[str, int]()
        for task, arguments in enumerate(self._arguments):
            for key in first | arguments:
                if identity(first.get(key, ...)) != identity(arguments.get(key, ...)):
                    first_to_vary.setdefault(key, task)
        return sorted(set(first_to_vary.values()))

    def _switching_differs(self) -> bool | None:
        """Tries each argument that varies, there and back. None if the environment does not repeat."""

        def play(built_for: int, task: int) -> bytes:
            with seeded():
                instance = self.build(built_for)
                with closing(instance.env):
                    self.switch(instance, task)
                    limit = instance.episode_steps
                    return fingerprint(instance.env, self.spaces, limit) + str(limit).encode()

        for other in self.contrasting_tasks():
            for start, task in ((0, other), (other, 0)):
                try:
                    found = differ(partial(play, task, task), partial(play, start, task))
                except Exception:  # building is safe, and a fault of the environment will show again
                    return True
                if found is not False:
                    return found
        return False

    @contextmanager
    def blaming(self, task: int) -> Iterator[None]:
        try:
            yield
        except gym.error.NameNotFound as error:
            raise InputError(
                f"env: {error} If gymnasium.register or tune.register_env gives it that name, write "
                f"module:{str(self.experiment.env).rpartition(':')[2]}, for a module that does so when it is imported"
            ) from error
        except (gym.error.UnregisteredEnv, gym.error.DeprecatedEnv, gym.error.DependencyNotInstalled) as error:
            raise InputError(f"env: {error}") from error
        except Exception as error:
            if isinstance(error, InputError) and str(error).startswith(("env:", "tasks.")):
                raise
            cause = (
                error if isinstance(error, InputError) else f"the environment raised {type(error).__name__}: {error}"
            )
            raise InputError(f"tasks.{self._names[task]}: {cause}") from error
