"""Runs in the peers' environment: `rival_run RIVAL PRESET SEED SECONDS EPISODES` prints the rival's test scores.

It trains until it has used that much CPU time, start-up and validation included. As ours does, it anneals its
rate and horizon, validates as often, on as many episodes and by the same score, and is tested with its best policy.
"""

import json
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecNormalize

from experiments.outside.randomised_envs import NO_BELIEF, RandomisedEnvs
from experiments.outside.rivals import RIVALS
from experiments.rugged import condition_name
from experiments.runs import OUTSIDE_TEST_SEEDS
from gdr_rllib import load_experiment
from gdr_rllib.envs.pool import TaskPool
from gdr_rllib.networks.history import History
from gdr_rllib.sampling.episodes import Outcome, Play, play_episodes, whole_rounds, with_practice
from gdr_rllib.seeding import Stream
from gdr_rllib.workflows.stress.playing import pools_for

_NO_STEP_LIMIT = 10**9


class Acting:
    """A rival as `play_episodes` takes a policy. Its memory lasts for one batch of episodes, played side by side."""

    def __init__(self, model: Any, scaler: VecNormalize, history: History) -> None:
        self._model, self._scaler, self.history, self._memory = model, scaler, history, None

    def act(self, inputs: np.ndarray) -> np.ndarray:
        seen = self._scaler.normalize_obs(inputs[:, : self._scaler.observation_space.shape[0]])
        actions, self._memory = self._model.predict(seen, self._memory, deterministic=True)
        return actions


def outcome(
    model: Any,
    scaler: VecNormalize,
    pool: TaskPool,
    episodes: int,
    seed: int,
    purpose: Stream,
    *,
    at_corners: bool = False,
) -> Outcome:
    count, history = whole_rounds(episodes, pool.experiment), History(pool.spaces, pool.experiment.history_steps)
    play = Play(NO_BELIEF, seed, purpose, at_corners=at_corners, side_by_side=count)
    played = play_episodes(pool, Acting(model, scaler, history), None, play, range(count))
    return Outcome.of(list(played), pool.experiment)


class KeepBest(BaseCallback):
    def __init__(self, pool: TaskPool, seconds: float, folder: Path) -> None:
        super().__init__()
        self._pool, self._seconds, self._folder, self.scores = pool, seconds, folder, []

    def _on_rollout_start(self) -> None:
        model = self.model
        buffer = model.replay_buffer if hasattr(model, "replay_buffer") else model.rollout_buffer
        model.gamma = buffer.gamma = self._pool.experiment.training.gamma_at(time.process_time() / self._seconds)

    def _on_step(self) -> bool:
        experiment, scaler = self._pool.experiment, self.training_env
        count, episodes = experiment.validation.count, experiment.validation.episodes
        if time.process_time() >= self._seconds * (len(self.scores) + 1) / count:
            play = partial(
                outcome, self.model, scaler, self._pool, episodes, experiment.seed, Stream.VALIDATION_EPISODES
            )
            found = play()
            self.scores.append(with_practice(found.mean, experiment, found, partial(play, at_corners=True)))
            if self.scores[-1] == max(self.scores):
                self.model.save(self._folder / "model", exclude=["learning_rate", "lr_schedule"])
                scaler.save(self._folder / "scaler")
        return len(self.scores) < count


def main(rival: str, preset: str, seed: str, seconds: str, episodes: str) -> None:
    torch.set_num_threads(1)
    history = 1 if rival == "recurrent-ppo" else load_experiment(preset).history_steps
    experiment = load_experiment(preset, {"method": "no-belief", "history": history, "seed": int(seed)})
    training, pool = experiment.training, TaskPool(experiment)

    def rate(_: float) -> float:
        return training.lr * (1 + (training.lr_end - 1) * min(1, time.process_time() / float(seconds)))

    # Scaled rewards help PPO. SAC's temperature does that job, and a moving scale would only add noise.
    envs = VecNormalize(RandomisedEnvs(experiment), norm_reward="ppo" in rival, gamma=training.gamma)
    shared = {"gamma": training.gamma, "batch_size": training.batch_size, "seed": experiment.seed}
    model = RIVALS[rival](training, env=envs, learning_rate=rate, **shared)
    with tempfile.TemporaryDirectory() as folder:
        best = KeepBest(pool, float(seconds), Path(folder))
        model.learn(_NO_STEP_LIMIT, best)
        budget = {"env_steps": model.num_timesteps, "cpu_seconds": time.process_time(), "validations": best.scores}
        model, scaler = type(model).load(f"{folder}/model"), VecNormalize.load(f"{folder}/scaler", envs.venv)
    pools = (
        (condition_name(name, condition.point), tested)
        for name, test in experiment.tests.items()
        for condition, tested in pools_for(experiment, name, test)
        if not condition.wrong_belief
    )
    test = int(episodes), OUTSIDE_TEST_SEEDS[preset], Stream.TEST_EPISODES
    scores = {"trained on": outcome(model, scaler, pool, *test).mean}
    scores |= {name: outcome(model, scaler, tested, *test).mean for name, tested in pools}
    print(json.dumps({"scores": scores, "budget": budget}))


if __name__ == "__main__":
    main(*sys.argv[1:])
