"""Hands work to the env-runner group, in this process or on remote runners that may die."""

import dataclasses
import time
import traceback
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
from ray.rllib.env.env_runner_group import EnvRunnerGroup

from gdr_rllib.beliefs.fitting import LabelledEpisode
from gdr_rllib.errors import GdrError, TrainingError
from gdr_rllib.sampling.collector import Sample, SampleRequest
from gdr_rllib.sampling.env_runner import GDREnvRunner
from gdr_rllib.sampling.episodes import Play

Result = TypeVar("Result")
Job = Callable[[GDREnvRunner], Result]
RequestFactory = Callable[[int, int], SampleRequest]  # from the steps so far and the number of runners
_TAG = "sample"


class Runners:
    def __init__(self, group: EnvRunnerGroup, *, restore: Callable[[], object], wait_seconds: float) -> None:
        self._group, self._restore, self._wait_seconds = group, restore, wait_seconds
        self.remote = group.num_remote_env_runners() > 0
        self._sampling = False

    def sample(self, env_steps: int, request_for: RequestFactory, *, until: int) -> list[Sample]:
        """One fragment from each runner that is alive.

        Remote runners start on the next one before this returns, and so sample while the learner
        works, unless this one has reached the step count `until`.
        """
        if not self.remote:
            return [self._group.local_env_runner.sample(request=request_for(env_steps, 1))]
        samples: list[Sample] = []
        while not samples:
            if not self._sampling:
                self._start_sampling(env_steps, request_for)
            arrived = self._group.fetch_ready_async_reqs(tags=_TAG, timeout_seconds=None)
            self._sampling = False
            samples = [_unwrapped(sample) for _, sample in sorted(arrived, key=lambda pair: pair[0])]
        reached = env_steps + sum(sample.columns["rewards"].size for sample in samples)
        if not env_steps < until <= reached:
            self._start_sampling(reached, request_for)
        return samples

    def forget_running_episodes(self) -> None:
        """After a restore, so that remote runners start anew in the restored phase."""
        if self._sampling:
            self._group.fetch_ready_async_reqs(tags=_TAG, timeout_seconds=None)
        self._sampling = False
        self._group.foreach_env_runner(lambda runner: runner.drop_episodes())

    def scores(self, play: Play, episodes: int) -> np.ndarray:
        """The score of each episode number."""
        scores: dict[int, float] = {}
        while missing := [number for number in range(episodes) if number not in scores]:
            count = self._alive()
            for part in self._run(
                [partial(GDREnvRunner.scores, play=play, numbers=missing[i::count]) for i in range(count)]
            ):
                scores |= part
        return np.array([scores[number] for number in range(episodes)])

    def labelled_episodes(self, play: Play, steps: int) -> list[LabelledEpisode]:
        parts: list[list[LabelledEpisode]] = []
        while not parts:
            count = self._alive()
            plays = [dataclasses.replace(play, key=(*play.key, index)) for index in range(count)]
            parts = self._run(
                [partial(GDREnvRunner.labelled_episodes, play=own, steps=steps // count) for own in plays]
            )
        return [episode for part in parts for episode in part]

    def _start_sampling(self, env_steps: int, request_for: RequestFactory) -> None:
        request = request_for(env_steps, self._alive())
        self._group.foreach_env_runner_async(
            partial(_reporting_errors, lambda runner: runner.sample(request=request)), tag=_TAG
        )
        self._sampling = True

    def _run(self, jobs: list[Job[Result]]) -> list[Result]:
        if not self.remote:
            return [jobs[0](self._group.local_env_runner)]
        guarded = [partial(_reporting_errors, job) for job in jobs]
        alive = self._group.healthy_env_runner_ids()
        return list(
            map(_unwrapped, self._group.foreach_env_runner(guarded, local_env_runner=False, remote_worker_ids=alive))
        )

    def _alive(self) -> int:
        if not self.remote:
            return 1
        deadline = time.monotonic() + self._wait_seconds
        while not (alive := self._group.num_healthy_remote_env_runners()):
            if time.monotonic() > deadline:
                raise TrainingError(f"every env runner died, and none came back in {self._wait_seconds:g} s")
            time.sleep(0.2)
            self._restore()
        return int(alive)


def _reporting_errors(job: Job[Result], runner: GDREnvRunner) -> Result | GdrError:
    """RLlib would hide an environment's exception, and restart the runner to meet it again."""
    try:
        return job(runner)
    except GdrError as error:
        return error
    except Exception:
        return TrainingError(f"env runner {runner.worker_index} failed:\n{traceback.format_exc()}")


def _unwrapped(result: Any) -> Any:
    if isinstance(result, GdrError):
        raise result
    return result
