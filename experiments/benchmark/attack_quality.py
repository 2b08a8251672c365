"""The share of a long search's value drop that the default attack finds, on trained critics."""

import argparse
import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
import torch

from experiments.runs import TRAINING_SEEDS, RunSpec, ensure_runs
from gdr_rllib.robust.adversary import Adversary
from gdr_rllib.robust.ambiguity import TotalVariationBall
from gdr_rllib.robust.searches import Probe
from gdr_rllib.workflows.run_folder import RunFolder
from gdr_rllib.workflows.training import config_for

_ROWS, _RANDOM_STARTS, _DESCENT_STEPS = 1024, 20, 10
CRITICS = [RunSpec(preset, seed=TRAINING_SEEDS[0]) for preset in ("lunar-lander", "half-cheetah")]


def long_search(adversary: Adversary, probe: Probe, beliefs: torch.Tensor) -> torch.Tensor:
    """The lowest value met in 30 steps of our search, or descending from each group's corner and random points."""
    ball, (rows, entries) = TotalVariationBall(beliefs, adversary.budget), beliefs.shape
    lowest = dataclasses.replace(adversary, steps=30).attack(probe, beliefs).value
    for start in range(entries + _RANDOM_STARTS):
        preference = torch.rand(rows, entries) - 2 * (torch.arange(entries) == start)
        point = beliefs.lerp(ball.lowest_corner(preference), torch.ones(1) if start < entries else torch.rand(rows, 1))
        for step in range(_DESCENT_STEPS):
            value, slope = probe.value_and_slope(point)
            lowest = torch.minimum(lowest, value)
            point = point.lerp(ball.lowest_corner(slope), (1 + start % 2) / (step + 2))
    return lowest


def shares(run: Path) -> dict[str, Any]:
    """Outside an update the networks compute in float32, so the long search finds no rounding errors."""
    folder, generator = RunFolder(run), torch.manual_seed(0)
    file = folder.experiment_file()
    algorithm = config_for(file.resolve({"training.compile": False}), file).build_algo()
    algorithm.load_whole_state(folder.load_checkpoint()["algorithm"])
    learner, view = algorithm.on_learner(lambda own: own), algorithm.experiment.view()
    observations = learner.replay.at(learner.replay.draw(_ROWS, generator)).next_observations
    probe = learner.attack.probe({"obs": observations, **learner.noise(_ROWS)})
    vague = torch.from_numpy(np.random.default_rng(0).dirichlet(np.ones(len(view)), _ROWS) @ view).float()
    results: dict[str, Any] = {"entries": view.shape[1]}
    for name, beliefs in (("replayed", observations[:, -view.shape[1] :]), ("spread_out", vague)):
        for xi in (0.1, 0.2):
            default = dataclasses.replace(learner.attack.adversary, budget=xi)
            ours, papers = (
                adversary.attack(probe, beliefs)
                for adversary in (default, dataclasses.replace(default, search="sign", steps=50))
            )
            best = (ours.nominal_value - torch.minimum(long_search(default, probe, beliefs), papers.value)).mean()
            results[f"{name}, xi {xi}"] = {
                "default": float(ours.value_drop.mean() / best),
                "sign": float(papers.value_drop.mean() / best),
            }
    algorithm.stop()
    return results


def measure(options: argparse.Namespace) -> list[dict[str, Any]]:
    torch.set_num_threads(1)
    return [shares(run) for run in ensure_runs(CRITICS, options)]
