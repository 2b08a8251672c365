"""What the rugged agents stand, what each of their parts adds, and what starting from a run saves."""

import argparse
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import gdr_rllib
from experiments.alarm import HOPPER
from experiments.runs import (
    ABLATION_SEEDS,
    LANDER_SEEDS,
    LANDER_TEST_SEED,
    MUJOCO_SEEDS,
    ROBUST_SEEDS,
    RUGGED_TEST_SEED,
    RunSpec,
    add_run_options,
    budget,
    ensure_runs,
    publish,
)
from experiments.verdicts import Quantity

WITHOUT_BELIEF = {"method": "no-belief", "history": 2, "training.privileged_critic": True}
_PAPERS_LANDER = {"env_kwargs": {"side_engine_power": {"choice": [3, 6]}}, "faults": {}}
_SMALL_LANDER = {"steps": 1_500_000, "env_kwargs": {"side_engine_power": {"uniform": [2, 7]}}}
_LEFT_OUT = {
    "nothing": {},
    "adversary": {"xi": 0},
    "history": {"history": 0},
    "ranges": _PAPERS_LANDER,
    "belief": WITHOUT_BELIEF,
}
_OWN_SEEDS = {"rugged-lander": LANDER_SEEDS} | ROBUST_SEEDS
_DEAD_ANKLE = {"tasks.dead-ankle": {"faults": {"dead": "foot_joint"}}, "groups.dead-ankle": ["dead-ankle"]}


def seeds(experiment: str, count: int, **keys: Any) -> list[RunSpec]:
    drawn = _OWN_SEEDS.get(experiment, MUJOCO_SEEDS)
    return [RunSpec(experiment, "gdr-live", seed, **keys) for seed in drawn[:count]]


def condition_name(test: str, point: dict[str, Any]) -> str:
    return " ".join(map(str, [test, *point.values()]))


def stressed(
    runs: list[Path], *, episodes: int, tests: Any = None, seed: int = RUGGED_TEST_SEED
) -> list[dict[str, float]]:
    """For each run, its mean in each condition."""
    found = []
    for result in gdr_rllib.stress(runs, tests=tests, episodes=episodes, seed=seed):
        means = {"trained on": result["trained_on"]["mean"]}
        for test in result["tests"]:
            means |= {condition_name(test["name"], row["point"]): row["mean"] for row in test["conditions"]}
        found.append(means)
    return found


def over_seeds(scores: list[dict[str, float]]) -> dict[str, Any]:
    if len(scores) == 1:
        return {name: {"value": value, "seeds": [value]} for name, value in scores[0].items()}
    by_condition = {name: np.array([own[name] for own in scores]) for name in scores[0]}
    return {
        name: Quantity((values,)).interval()._asdict() | {"seeds": values.tolist()}
        for name, values in by_condition.items()
    }


def preset(name: str, options: argparse.Namespace, *, count: int, episodes: int, seed: int) -> dict[str, Any]:
    runs = ensure_runs(seeds(name, count), options)
    scores = stressed(runs, episodes=episodes, seed=seed)
    for run, own in zip(runs, scores, strict=True):
        # As `gdr evaluate --noise wrong --levels 1`, which plays the training world.
        (wrong,) = gdr_rllib.evaluate(run, belief="simulated", noise="wrong", levels=[1], episodes=episodes, seed=seed)
        own["simulated wrong belief"] = wrong["mean_return"]
    return {"scores": over_seeds(scores), "budgets": [*map(budget, runs)]}


def ablation(options: argparse.Namespace) -> dict[str, Any]:
    """All play the whole preset's world, since its runs come first."""
    count = len(ABLATION_SEEDS)
    specs = [
        RunSpec("rugged-lander", "gdr-live", seed, keys, _SMALL_LANDER, label=f"without-{part}")
        for part, keys in _LEFT_OUT.items()
        for seed in ABLATION_SEEDS
    ]
    scores = stressed(ensure_runs(specs, options), episodes=30)
    return {f"without {part}": over_seeds(scores[place * count :][:count]) for place, part in enumerate(_LEFT_OUT)}


def added_group(options: argparse.Namespace) -> dict[str, Any]:
    """A fresh run with a fourth group, against a third of its steps from the run that had three."""
    earlier = ensure_runs(seeds(str(HOPPER), 3), options)
    fresh = seeds(str(HOPPER), 3, overrides=_DEAD_ANKLE, label="dead-ankle")
    shorter = _DEAD_ANKLE | {"steps": gdr_rllib.load_experiment(HOPPER).steps // 3}
    continued = [
        replace(spec, overrides=shorter, start_from=run, label="dead-ankle-continued")
        for spec, run in zip(fresh, earlier, strict=True)
    ]
    tests, found = {"new group": {"faults": {"dead": "foot_joint"}}}, {}
    for name, specs in (("fresh", fresh), ("continued", continued)):
        runs = ensure_runs(specs, options)
        found[name] = {"scores": over_seeds(stressed(runs, episodes=100, tests=tests)), "budgets": [*map(budget, runs)]}
    return found


STUDIES: dict[str, Callable[[argparse.Namespace], Any]] = {
    "rugged-lander": lambda options: preset("rugged-lander", options, count=10, episodes=50, seed=LANDER_TEST_SEED),
    "rugged-cheetah": lambda options: preset("rugged-cheetah", options, count=3, episodes=60, seed=RUGGED_TEST_SEED),
    "ablation": ablation,
    "added-group": added_group,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="+", choices=STUDIES)
    add_run_options(parser)
    options = parser.parse_args()
    for name in options.studies:
        publish(name, STUDIES[name](options))
