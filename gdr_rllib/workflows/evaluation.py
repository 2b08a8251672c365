"""`gdr evaluate`: how a run's score holds up as its belief gets worse. Needs no Ray."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

import numpy as np
from threadpoolctl import threadpool_limits

from gdr_rllib.beliefs.kinds import NEEDS_ESTIMATOR, TAKES_NOISE, BeliefKind, BeliefSource, NoiseKind
from gdr_rllib.deploy.networks import agent_networks
from gdr_rllib.envs.pool import TaskPool
from gdr_rllib.errors import InputError
from gdr_rllib.networks.arithmetic import one_thread
from gdr_rllib.sampling.episodes import Outcome, Play, PlayedEpisode, play_episodes, side_by_side, whole_rounds
from gdr_rllib.seeding import Stream
from gdr_rllib.user_code import search_folder
from gdr_rllib.workflows.evaluation_log import keep_result, stored_results
from gdr_rllib.workflows.run_folder import RunFolder

DEFAULT_LEVELS = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)
MOST_EPISODES = 100_000
_ERROR_CURVE_STEPS = 100


def evaluate(
    run: Path | str,
    *,
    belief: BeliefKind | None = None,
    noise: NoiseKind = "flicker",
    levels: Sequence[float] = DEFAULT_LEVELS,
    episodes: int = 100,
    seed: int = 0,
    switch_at: int | None = None,
) -> list[dict[str, Any]]:
    """One result per belief and noise level, also added to the run's `evaluation.json`.

    With no `belief`, the simulated belief at each level and then the learned one. Episodes are
    shared equally among the groups, and come from streams that training and validation never use.
    """
    check_play_arguments(belief, noise, levels, episodes, seed, switch_at)
    trained = TrainedRun(run)
    kinds: list[BeliefKind] = [belief] if belief else ["simulated", "learned"][: 2 if trained.agent.estimator else 1]  # type: ignore[assignment]
    sources = [
        BeliefSource(kind, noise, level) for kind in kinds for level in (levels if kind in TAKES_NOISE else [0.0])
    ]
    results = []
    try:
        stored_results(trained.folder)  # fails now if they could not be added to
        for source in sources:
            results.append(trained.result(source, episodes=episodes, seed=seed, switch_at=switch_at))
            keep_result(trained.folder, results[-1])
    finally:
        trained.pool.close()
    return results


def check_play_arguments(
    belief: Any, noise: Any, levels: Sequence[float], episodes: int, seed: int, switch_at: int | None
) -> None:
    for name, value, choices in (
        ("belief", belief or "exact", get_args(BeliefKind)),
        ("noise", noise, get_args(NoiseKind)),
    ):
        if value not in choices:
            raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
    if not levels or not all(0 <= level <= 1 for level in levels):
        raise InputError(f"noise levels must be from 0 to 1, not {list(levels)}")
    if not 1 <= episodes <= MOST_EPISODES:
        raise InputError(f"episodes must be from 1 to {MOST_EPISODES:,}, not {episodes}")
    if seed < 0 or (switch_at is not None and switch_at < 1):
        raise InputError("seed cannot be negative, and the switch must come after step 0")


class TrainedRun:
    """A run's best policy, with its environment."""

    def __init__(self, run: Path | str, **env_arguments: Any) -> None:
        self.folder = RunFolder(run)
        file = self.folder.experiment_file()
        self.experiment = file.resolve()
        self.finished = self.folder.finished_summary() is not None
        self.agent, self.agent_hash = self.folder.load_agent()
        self.folder.warn_if_unfinished()
        search_folder(file.folder)
        self.policy, self.estimator = agent_networks(self.agent, encoder=self.experiment.training.encoder)
        try:
            self.pool = TaskPool(self.experiment, **env_arguments)
        except InputError as error:
            raise InputError(f"{file.name}: {error}") from error
        same_actions = self.pool.spaces.actions.size == self.agent.spaces.actions.size
        if self.pool.spaces.observations.layout != self.agent.spaces.observations.layout or not same_actions:
            raise InputError(f"{file.name}: the environment's spaces are no longer those that the run was trained on")

    def check_can_use(self, kind: BeliefKind) -> None:
        if kind in NEEDS_ESTIMATOR and self.agent.estimator is None:
            raise InputError(
                f"{self.folder.path} has no learned belief yet; finish it with `gdr resume {self.folder.path}`"
            )

    def result(self, source: BeliefSource, *, episodes: int, seed: int, switch_at: int | None) -> dict[str, Any]:
        self.check_can_use(source.kind)
        model, agent = self.experiment.task_model(), self.agent
        episodes = whole_rounds(episodes, self.experiment)
        width = side_by_side(self.experiment, episodes)
        play = Play(source, seed, Stream.TEST_EPISODES, switch_at=switch_at, side_by_side=width)
        with threadpool_limits(1, user_api="blas"), one_thread():
            played = list(play_episodes(self.pool, self.policy, self.estimator, play, range(episodes)))
        played.sort(key=lambda episode: episode.number)
        outcome = Outcome.of(played, self.experiment)
        scores = np.array([episode.score for episode in played]).reshape(-1, model.group_count)
        variances = scores.var(0, ddof=1) / len(scores) if len(scores) > 1 else None
        return {
            "run": str(self.folder.path),
            "agent": self.agent_hash,
            "finished": self.finished,
            "method": self.experiment.method,
            "belief": source.kind,
            "noise": source.noise if source.kind in TAKES_NOISE else None,
            "level": float(source.level),
            "switch_at": switch_at,
            "score": self.experiment.score,
            "episodes": episodes,
            "seed": seed,
            "policy_env_steps": agent.env_steps,
            "env_steps": outcome.steps,
            "mean_return": outcome.mean,
            "standard_error": None if variances is None else float(np.sqrt(variances @ model.group_weights**2)),
            "worst_group_return": min(outcome.by_group.values()),
            "group_returns": outcome.by_group,
            **vars(outcome.quality),
            "uses_reward": source.kind in NEEDS_ESTIMATOR and agent.uses_reward,
            "belief_error_by_step": _error_by_step(played),
        }


def _error_by_step(played: list[PlayedEpisode]) -> list[float]:
    """The mean total variation from the truth at each of the first steps.

    An episode that has ended keeps its last error. Leaving it out would hide the wrong beliefs, which end episodes.
    """
    steps = np.arange(min(_ERROR_CURVE_STEPS, max(len(episode.beliefs) for episode in played)))
    total = np.zeros(len(steps))
    for episode in played:
        held = np.minimum(steps, len(episode.beliefs) - 1)
        total += 1 - episode.beliefs[held, episode.true_groups[held]]
    return list(np.round(total / len(played), 4).tolist())
