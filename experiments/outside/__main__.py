import argparse
import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from experiments.benchmark.timing import output_of
from experiments.outside.rivals import RIVALS
from experiments.rugged import WITHOUT_BELIEF, over_seeds, seeds, stressed
from experiments.runs import OUTSIDE_TEST_SEEDS, RESULTS, add_run_options, budget, ensure_runs, publish
from gdr_rllib import load_experiment
from gdr_rllib.config.schema import Experiment

EPISODES = {"rugged-lander": 50, "rugged-cheetah": 60, "robust-pendulum": 12, "robust-cheetah": 9, "robust-hopper": 10}
_SHORT_SHARE = 0.35  # of the steps, so that the whole command takes under half as long
OURS: dict[str, Callable[[Experiment], dict[str, Any]]] = {
    "ours": lambda preset: {},
    "ours-short": lambda preset: {"steps": round(_SHORT_SHARE * preset.steps)},
    "without-practice": lambda preset: {"practice": 0},
    "without-belief": lambda preset: WITHOUT_BELIEF,
    "oracle": lambda preset: {"method": "no-belief", "wrappers": ["experiments.outside.oracle:SeesParameters"]},
}


def summarised(scores: dict[str, float]) -> dict[str, float]:
    """A grid counts by its worst cell and its average."""
    grid = [score for name, score in scores.items() if name.startswith("grid ")]
    return {"worst": min(grid), "average": float(np.mean(grid))} if grid else scores


def own_results(name: str, options: argparse.Namespace) -> list[dict[str, Any]]:
    keys = OURS[name](load_experiment(options.preset))
    specs = seeds(options.preset, options.seeds, overrides=keys, label=name if keys else None)
    runs = ensure_runs(specs, options)
    scores = stressed(runs, episodes=EPISODES[options.preset], seed=OUTSIDE_TEST_SEEDS[options.preset])
    return [{"scores": own, "budget": budget(run)} for own, run in zip(scores, runs, strict=True)]


def rival_results(name: str, options: argparse.Namespace) -> list[dict[str, Any]]:
    """Each gets the time that our whole command took on the same seed. Results are kept, so the study resumes."""
    ours = RESULTS / f"outside-{options.preset}-ours.json"
    budgets, results = json.loads(ours.read_text())["budgets"] if ours.exists() else [], []
    if len(budgets) < options.seeds:
        raise SystemExit(f"a rival's time is read from {ours}: run `ours` first, on {options.seeds} seeds")
    for spec, our_budget in zip(seeds(options.preset, options.seeds), budgets, strict=False):
        seconds = round(options.rival_time * our_budget["command_seconds"])
        kept = replace(spec, label=f"{name}-{seconds}s").folder(options.runs).with_suffix(".json")
        if not kept.exists():
            arguments = name, options.preset, spec.seed, seconds, EPISODES[options.preset]
            found = output_of([options.peers, "-m", "experiments.outside.rival_run", *arguments])
            kept.parent.mkdir(parents=True, exist_ok=True)
            kept.write_text(found)
        results.append(json.loads(kept.read_text()))
    return results


parser = argparse.ArgumentParser(prog="python -m experiments.outside")
parser.add_argument("preset", choices=EPISODES)
parser.add_argument("contenders", nargs="+", choices=[*OURS, *RIVALS])
parser.add_argument("--seeds", type=int, default=3)
parser.add_argument("--rival-time", type=float, default=1, help="a rival's CPU time, as a multiple of ours")
parser.add_argument("--peers", default=".venv-peers/bin/python", help="the Python of the peers' environment")
add_run_options(parser)
options = parser.parse_args()
for name in options.contenders:
    results = own_results(name, options) if name in OURS else rival_results(name, options)
    scores = over_seeds([summarised(result["scores"]) for result in results])
    publish(f"outside-{options.preset}-{name}", {"scores": scores, "budgets": [result["budget"] for result in results]})
