"""The paper's main claim on the lander, with enough seeds to settle it. See docs/paper.md."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

import gdr_rllib
from experiments.rugged import over_seeds
from experiments.runs import CLAIM_SEEDS, CLAIM_TEST_SEED, RunSpec, add_run_options, ensure_runs, publish
from experiments.verdicts import Quantity

METHODS = ("gdr", "g-belief", "g-exact", "dr", "gdr-live")
_AS_IN_THE_PAPER = {"belief": "simulated", "alarm.episodes": 0}
_NOISY_LEVELS, _EPISODES = (0.2, 0.4, 0.6, 0.8, 1), 40
_STATE_BUDGETS, _TUNING_SEEDS, _TUNING_TEST_SEED = (0.003, 0.01, 0.03, 0.1), (0, 1), 0


def scores(run: Path, seed: int) -> dict[str, float]:
    """Each noise counts by its mean over the levels from 0 to 1."""

    def returns(**belief: Any) -> list[float]:
        return [result["mean_return"] for result in gdr_rllib.evaluate(run, episodes=_EPISODES, seed=seed, **belief)]

    (clean,) = returns(belief="simulated", levels=[0])
    found = {"no noise": clean, "learned": returns(belief="learned")[0]}
    for noise in ("flicker", "stuck"):
        found[noise] = float(np.mean([clean, *returns(belief="simulated", noise=noise, levels=_NOISY_LEVELS)]))
    return found


def measured(specs: list[RunSpec], options: argparse.Namespace, test_seed: int = CLAIM_TEST_SEED) -> dict[str, Any]:
    return over_seeds([scores(run, test_seed) for run in ensure_runs(specs, options)])


def landers(method: str, seeds: tuple[int, ...], keys: dict[str, Any] | None = None) -> list[RunSpec]:
    return [RunSpec("lunar-lander", method, seed, keys or {}, _AS_IN_THE_PAPER) for seed in seeds]


def methods(options: argparse.Namespace) -> dict[str, Any]:
    """Each method's scores, and how far `gdr` is ahead of it."""
    found = {method: measured(landers(method, CLAIM_SEEDS[: options.seeds]), options) for method in METHODS}

    def lead(method: str, column: str) -> dict[str, float]:
        ours, theirs = (Quantity((np.array(found[name][column]["seeds"]),)) for name in ("gdr", method))
        return (ours - theirs).interval()._asdict()

    leads = {method: {column: lead(method, column) for column in found[method]} for method in METHODS[1:]}
    return {"scores": found, "gdr less": leads}


def state_r(options: argparse.Namespace) -> dict[str, Any]:
    """The paper gives no budget, so the best under noise on tuning seeds is run on the fresh ones."""
    tuning = {
        budget: measured(landers("state-r", _TUNING_SEEDS, {"attack.state_budget": budget}), options, _TUNING_TEST_SEED)
        for budget in _STATE_BUDGETS
    }
    best = max(tuning, key=lambda budget: tuning[budget]["flicker"]["value"] + tuning[budget]["stuck"]["value"])
    fresh = landers("state-r", CLAIM_SEEDS[: options.seeds], {"attack.state_budget": best})
    return {"tuning": tuning, "budget": best, "scores": measured(fresh, options)}


def as_printed(options: argparse.Namespace) -> dict[str, Any]:
    return measured([RunSpec("lunar-lander-paper", "gdr", seed) for seed in CLAIM_SEEDS[: options.seeds]], options)


STUDIES = {"methods": methods, "state-r": state_r, "as-printed": as_printed}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="+", choices=STUDIES)
    parser.add_argument("--seeds", type=int, default=len(CLAIM_SEEDS))
    add_run_options(parser)
    options = parser.parse_args()
    for name in options.studies:
        publish(f"main-claim-{name}", STUDIES[name](options))
