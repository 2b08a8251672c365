"""The share of a long search's value drop that the default attack finds, on trained critics."""

import argparse
import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
import torch

from experiments.runs import RunSpec, ensure_runs
from gdr_rllib.algorithms.dqn_trainer import DqnNetworks, DqnTrainer
from gdr_rllib.algorithms.learners import make_adversary
from gdr_rllib.algorithms.module import network_sizes
from gdr_rllib.algorithms.sac_trainer import SacNetworks, SacTrainer
from gdr_rllib.deploy.agent_state import AgentState
from gdr_rllib.robust.adversary import Adversary, Probe
from gdr_rllib.robust.ambiguity import TotalVariationBall
from gdr_rllib.workflows.run_folder import RunFolder

_ROWS, _RANDOM_STARTS, _DESCENT_STEPS = 1024, 20, 10
CRITICS = (RunSpec("lunar-lander"), RunSpec("half-cheetah"), RunSpec("half-cheetah", "dr", 0, {"steps": 100_000}))


def long_search(adversary: Adversary, probe: Probe, inputs: torch.Tensor) -> torch.Tensor:
    """The lowest value met in 30 steps of our search, or descending from each group's corner and random points."""
    columns = adversary.columns
    ball, trial = TotalVariationBall(inputs[:, columns], adversary.budget), inputs.clone()
    lowest = dataclasses.replace(adversary, steps=30).attack(probe, inputs).value
    rows, entries = ball.center.shape
    for start in range(entries + _RANDOM_STARTS):
        preference = torch.rand(rows, entries) - 2 * (torch.arange(entries) == start)
        point = ball.center.lerp(
            ball.lowest_corner(preference), torch.ones(1) if start < entries else torch.rand(rows, 1)
        )
        for step in range(_DESCENT_STEPS):
            trial[:, columns] = point
            value, gradient = probe(trial)
            lowest = torch.minimum(lowest, value)
            point = point.lerp(ball.lowest_corner(gradient(columns)), (1 + start % 2) / (step + 2))
    return lowest


def shares(run: Path) -> dict[str, Any]:
    folder = RunFolder(run)
    # In float32, or a long search would find rounding errors.
    experiment, agent = folder.experiment_file().resolve({"training.precision": "float32"}), AgentState.load(run)
    sizes, generator, view = network_sizes(experiment, agent.spaces), torch.manual_seed(0), torch.from_numpy(agent.view)
    networks_class, trainer_class = (DqnNetworks, DqnTrainer) if sizes.discrete else (SacNetworks, SacTrainer)
    networks = networks_class(sizes, experiment.training, generator)
    trainer = trainer_class(networks, generator, view)
    trainer.load(folder.load_checkpoint()["algorithm"]["learner"])
    replayed = networks.standardized(trainer.replay.at(trainer.replay.draw(_ROWS, generator)).next_observations)
    vague = torch.from_numpy(np.random.default_rng(0).dirichlet(np.ones(len(view)), _ROWS)).float() @ view
    results: dict[str, Any] = {"entries": sizes.belief}
    for name, inputs in (("replayed", replayed), ("spread_out", torch.cat([replayed[:, : sizes.state], vague], 1))):
        for xi in (0.1, 0.2):
            default, probe = (
                dataclasses.replace(make_adversary(experiment, sizes, generator), budget=xi),
                trainer.next_value_probe(_ROWS),
            )
            ours, papers = (
                adversary.attack(probe, inputs)
                for adversary in (default, dataclasses.replace(default, search="sign", steps=50))
            )
            best = (ours.nominal_value - torch.minimum(long_search(default, probe, inputs), papers.value)).mean()
            results[f"{name}, xi {xi}"] = {
                "default": float(ours.value_drop.mean() / best),
                "sign": float(papers.value_drop.mean() / best),
            }
    return results


def measure(options: argparse.Namespace) -> list[dict[str, Any]]:
    torch.set_num_threads(1)
    return [shares(run) for run in ensure_runs(CRITICS, options)]
