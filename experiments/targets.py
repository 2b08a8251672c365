"""How well the presets learn, and how much of that an exported agent keeps. See docs/results.md."""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import gdr_rllib
from experiments.runs import TEST_SEED, TRAINING_SEEDS, RunSpec, add_run_options, budget, ensure_runs, publish
from gdr_rllib.seeding import Stream, random_stream
from gdr_rllib.workflows.evaluation import TrainedRun

OWN_ENVS = Path(__file__).parent / "own_envs"


def play_exported(run: Path, *, episodes: int, wrong_hint: bool = False, switch_at: int | None = None) -> np.ndarray:
    """Scores [rounds, groups] of the exported `Agent`. It gets bare observations, and the reward only if it asks."""
    trained = TrainedRun(run)
    pool, model = trained.pool, trained.experiment.task_model()
    with tempfile.TemporaryDirectory() as folder:
        agent = gdr_rllib.Agent.load(gdr_rllib.export(run, folder))
    groups, returns = model.group_count, np.zeros(episodes)
    for number in range(episodes):
        # The same task and start as this episode has under `gdr evaluate`.
        rng, group = random_stream(TEST_SEED, Stream.TEST_EPISODES, 1, number), number % groups
        instance = pool.acquire(model.draw_task(group, rng))
        observation, _ = instance.env.reset(seed=int(rng.integers(2**32)))
        other = (group + int(rng.integers(1, groups))) % groups
        hint = np.where(np.arange(groups) == other, 0.8, 0.2 / (groups - 1)) if wrong_hint else None
        agent.reset()
        reward = None
        for step in range(instance.episode_steps):
            if step == switch_at:
                pool.switch(instance, model.draw_task(other, rng))
            action = agent.act(observation, reward if agent.uses_reward else None, hint)
            observation, reward, terminated, truncated, info = instance.env.step(action)
            returns[number] += reward
            if terminated or truncated:
                break
        if trained.experiment.score == "success":
            returns[number] = info["is_success"]
        pool.release(instance)
    return returns.reshape(-1, groups)


def deployed(
    specs: list[RunSpec],
    options: argparse.Namespace,
    *,
    episodes: int,
    shares: bool = True,
    switch_at: int | None = None,
) -> list[dict[str, Any]]:
    """With `shares`, also what is kept of the exact belief's score: bare, under a wrong hint, and after a switch."""
    rows = []
    for spec, run in zip(specs, ensure_runs(specs, options), strict=True):
        bare = play_exported(run, episodes=episodes)
        row = {
            "seed": spec.seed,
            "score": bare.mean(),
            "standard_error": np.sqrt(bare.var(0, ddof=1).mean() / bare.size),
            "worst_group": bare.mean(0).min(),
        }
        if shares:
            reference = gdr_rllib.evaluate(run, belief="exact", episodes=episodes, seed=TEST_SEED)[0]["mean_return"]
            row["bare"] = bare.mean() / reference
            row["wrong_hint"] = play_exported(run, episodes=episodes, wrong_hint=True).mean() / reference
            if switch_at is not None:
                row["switch"] = play_exported(run, episodes=episodes, switch_at=switch_at).mean() / reference
        rows.append(row | budget(run))
    return rows


def own_environments(options: argparse.Namespace) -> dict[str, Any]:
    return {
        path.stem: deployed(seeds(str(path), 2), options, episodes=102, shares=False)
        for path in sorted(OWN_ENVS.glob("*.yaml"))
    }


def seeds(experiment: str, count: int, **overrides: Any) -> list[RunSpec]:
    return [RunSpec(experiment, "gdr", seed, overrides) for seed in TRAINING_SEEDS[:count]]


TARGETS: dict[str, Callable[[argparse.Namespace], Any]] = {
    "lander-dqn": lambda options: deployed(seeds("lunar-lander", 20), options, episodes=100),
    # The first three seeds' timings chose PPO's amount of validation, so they are tuning seeds here.
    "lander-ppo": lambda options: deployed(seeds("lunar-lander", 6, algorithm="ppo")[3:], options, episodes=100),
    "cheetah-sac": lambda options: deployed(seeds("half-cheetah", 3), options, episodes=36, switch_at=500),
    "football-ppo": lambda options: deployed(
        seeds("football", 1, **{"resources.env_runners": 0}), options, episodes=200, shares=False
    ),
    "own-environments": own_environments,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="+", choices=TARGETS)
    add_run_options(parser)
    options = parser.parse_args()
    for name in options.targets:
        publish(name, TARGETS[name](options))


if __name__ == "__main__":
    main()
