"""RLlib's episode callbacks. Episode objects are costly, so they are kept only if a callback will see them."""

from typing import Any

import numpy as np
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.callbacks.utils import make_callback
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.utils import force_list

from gdr_rllib.sampling.hlmdp import LatentEnvs, Step

EPISODE_HOOKS = ("on_episode_created", "on_episode_start", "on_episode_step", "on_episode_end", "on_sample_end")


def hooks_in_use(config: Any) -> set[str]:
    """Those that the config's callback classes override, or that it gives a function for."""
    classes = force_list(config.callbacks_class)
    return {
        hook
        for hook in vars(RLlibCallback)
        if hook.startswith("on_")
        and (
            getattr(config, f"callbacks_{hook}", None)
            or any(getattr(own, hook) is not getattr(RLlibCallback, hook) for own in classes)
        )
    }


class SubEnvironments:
    """A callback's `env`: as with Gymnasium's vector environment, `env.envs[env_index]` is the episode's own."""

    def __init__(self, envs: LatentEnvs) -> None:
        self._envs, self.num_envs, self.unwrapped = envs, envs.size, self

    @property
    def envs(self) -> list[Any]:
        return [self._envs.instances[row].env for row in sorted(self._envs.instances)]


class EpisodeCallbacks:
    """An episode's observations are `[state, belief]`, and each of its infos also holds its `group` and `task`."""

    def __init__(self, runner: Any) -> None:
        self._runner = runner
        self._callbacks = [make() for make in force_list(runner.config.callbacks_class)]
        self._running: dict[int, SingleAgentEpisode] = {}
        self._ended: list[SingleAgentEpisode] = []

    def began(self, envs: LatentEnvs, row: int) -> None:
        episode = self._running[row] = SingleAgentEpisode()
        self._call_for(row, "on_episode_created", envs)
        episode.add_env_reset(envs.observations()[row], _info(envs, row))
        self._call_for(row, "on_episode_start", envs)

    def stepped(self, envs: LatentEnvs, rows: np.ndarray, commands: Any, step: Step) -> None:
        observations = envs.observations()
        for row in rows.tolist():
            episode, ending = self._running[row], {"terminated": step.terminated[row], "truncated": step.truncated[row]}
            reward = float(step.observed.rewards[row])
            episode.add_env_step(observations[row], commands[row], reward, _info(envs, row), **ending)
            self._call_for(row, "on_episode_step", envs)
            if episode.is_done:
                self._call_for(row, "on_episode_end", envs, prev_episode_chunks=[])
                self._ended.append(self._running.pop(row))

    def sample_ended(self) -> None:
        """`samples` holds the episodes that have ended since the last call, each whole."""
        ended, self._ended = self._ended, []
        self._call("on_sample_end", samples=ended)

    def _call_for(self, row: int, hook: str, envs: LatentEnvs, **more: Any) -> None:
        episode, module = self._running[row], self._runner.module
        self._call(hook, episode=episode, env=SubEnvironments(envs), env_index=row, rl_module=module, **more)

    def _call(self, hook: str, **arguments: Any) -> None:
        runner = self._runner
        arguments |= {"env_runner": runner, "metrics_logger": runner.metrics}
        make_callback(hook, self._callbacks, getattr(runner.config, f"callbacks_{hook}"), kwargs=arguments)


def _info(envs: LatentEnvs, row: int) -> dict[str, Any]:
    return {"group": int(envs.groups[row]), "task": int(envs.tasks[row])} | envs.infos[row]
