"""How well the presets learn, and how much of that an exported agent keeps. See docs/results.md."""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import gdr_rllib
from experiments.runs import RunSpec, add_run_options, ensure_runs, publish
from experiments.studies import FOOTBALL, SCALES
from gdr_rllib.seeding import Stream, random_stream
from gdr_rllib.workflows.evaluation import TrainedRun

OWN_ENVS = Path(__file__).parent / "own_envs"


def learning(specs: list[RunSpec], options: argparse.Namespace, episodes: int = 100) -> list[dict[str, Any]]:
    rows = []
    for spec, run in zip(specs, ensure_runs(specs, options), strict=True):
        simulated, learned = gdr_rllib.evaluate(run, levels=[0], episodes=episodes)
        names = ("mean_return", "standard_error", "worst_group_return")
        rows.append(
            {"seed": spec.seed, **{name: simulated[name] for name in names}, "learned_belief": learned["mean_return"]}
        )
    return rows


def play_exported(run: Path, *, episodes: int, wrong_hint: bool = False, switch_at: int | None = None) -> np.ndarray:
    """Returns [episodes, groups] of the exported `Agent`, which gets bare observations and no reward."""
    trained = TrainedRun(run)
    pool, model = trained.pool, trained.experiment.task_model()
    with tempfile.TemporaryDirectory() as folder:
        agent = gdr_rllib.Agent.load(gdr_rllib.export(run, folder))
    groups, returns = model.group_count, np.zeros(episodes)
    for number in range(episodes):
        # The same task and start as this episode has under `gdr evaluate`.
        rng, group = random_stream(0, Stream.TEST_EPISODES, 1, number), number % groups
        instance = pool.acquire(model.draw_task(group, rng))
        observation, _ = instance.env.reset(seed=int(rng.integers(2**32)))
        other = (group + int(rng.integers(1, groups))) % groups
        hint = np.where(np.arange(groups) == other, 0.8, 0.2 / (groups - 1)) if wrong_hint else None
        agent.reset()
        for step in range(instance.episode_steps):
            if step == switch_at:
                pool.switch(instance, model.draw_task(other, rng))
            observation, reward, terminated, truncated, _ = instance.env.step(agent.act(observation, likelihood=hint))
            returns[number] += reward
            if terminated or truncated:
                break
        pool.release(instance)
    return returns.reshape(-1, groups)


def deployment(
    specs: list[RunSpec], options: argparse.Namespace, *, episodes: int, switch_at: int | None
) -> list[dict[str, Any]]:
    rows = []
    for spec, run in zip(specs, ensure_runs(specs, options), strict=True):
        (exact,) = gdr_rllib.evaluate(run, belief="exact", episodes=episodes)
        bare, reference = play_exported(run, episodes=episodes), exact["mean_return"]
        row = {
            "seed": spec.seed,
            "exact_belief_return": reference,
            "bare": bare.mean() / reference,
            "bare_worst_group": min(bare.mean(0) / list(exact["group_returns"].values())),
            "wrong_hint": play_exported(run, episodes=episodes, wrong_hint=True).mean() / reference,
        }
        if switch_at is not None:
            row["switch"] = play_exported(run, episodes=episodes, switch_at=switch_at).mean() / reference
        rows.append(row)
    return rows


def own_environments(options: argparse.Namespace) -> dict[str, Any]:
    return {
        path.stem: {
            method: learning([RunSpec(str(path), method, seed) for seed in range(3)], options)
            for method in ("gdr", "no-belief")
        }
        for path in sorted(OWN_ENVS.glob("*.yaml"))
    }


def seeds(experiment: str, count: int, **overrides: Any) -> list[RunSpec]:
    return [RunSpec(experiment, "gdr", seed, overrides) for seed in range(count)]


TARGETS: dict[str, Callable[[argparse.Namespace], Any]] = {
    "lander-dqn": lambda options: learning(seeds("lunar-lander", 5), options),
    "lander-dqn-float32": lambda options: learning(
        seeds("lunar-lander", 3, **{"training.precision": "float32"}), options
    ),
    "lander-ppo": lambda options: learning(seeds("lunar-lander", 3, algorithm="ppo"), options),
    "cheetah-sac": lambda options: learning(seeds("half-cheetah", 3), options),
    "football-ppo": lambda options: learning(SCALES["small"].runs(FOOTBALL, "gdr"), options, episodes=200),
    "lander-agent": lambda options: deployment(seeds("lunar-lander", 3), options, episodes=300, switch_at=None),
    "lander-ppo-agent": lambda options: deployment(
        seeds("lunar-lander", 3, algorithm="ppo"), options, episodes=300, switch_at=None
    ),
    "cheetah-agent": lambda options: deployment(seeds("half-cheetah", 3), options, episodes=36, switch_at=500),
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
