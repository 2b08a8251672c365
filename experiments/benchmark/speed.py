"""Environment steps a second on one core: ours with the adversary on, against each peer."""

import argparse
import timeit
from collections import defaultdict
from typing import Any

import torch

from experiments.benchmark.cases import (
    BATCH,
    CASES,
    LEARNING_STARTS,
    PPO_EPOCHS,
    PPO_STEPS,
    ROLLOUT_LENGTH,
    XI,
    flops_per_step,
)
from experiments.benchmark.timing import output_of, ratios, spread, timed_run
from gdr_rllib.networks.products import product
from gdr_rllib.workflows.run_folder import RunFolder

PEERS = ("sbx", "sb3", "rllib", "paper")
_PEER_SECONDS = 4
_DQN_REPLAY = 50_000
_STEPS = {"dqn": _DQN_REPLAY + 12_288, "sac": 3200, "ppo": 8 * PPO_STEPS}


def our_keys(algorithm: str) -> dict[str, Any]:
    case = CASES[algorithm]
    training = {"hidden": case.hidden, "layer_norm": False, "batch_size": BATCH, "envs_per_runner": case.envs}
    training |= {
        "updates_per_step": 1,
        "policy_delay": 1,
        "n_step": 1,
        "learning_starts": LEARNING_STARTS,
        "rollout_length": ROLLOUT_LENGTH,
    }
    if algorithm == "dqn":
        # DQN keeps targets between copies, which would flatter it on a small replay. These are the
        # period of lunar-lander-paper, and its replay halfway through.
        training |= {"target_period": 500, "learning_starts": _DQN_REPLAY}
    training |= {"steps_per_update": PPO_STEPS, "epochs": PPO_EPOCHS}
    return {
        "algorithm": algorithm,
        "steps": _STEPS[algorithm],
        "xi": XI,
        "pretrain_steps": 0,
        "belief": "simulated",
        "training": training,
    }


def peak_flops(precision: str) -> float:
    """Of a 1024 x 256 x 256 product."""
    torch.set_num_threads(1)
    left, right = (torch.randn(rows, 256).to(getattr(torch, precision)) for rows in (1024, 256))
    return 2 * 1024 * 256 * 256 * 20 / min(timeit.repeat(lambda: product(left, right), number=20, repeat=10))


def measure(options: argparse.Namespace) -> dict[str, Any]:
    results = {}
    for algorithm in options.algorithms:
        speeds, precisions = defaultdict(list), dict.fromkeys(PEERS, "float32")
        for _ in range(options.rounds):
            variants = {"ours-float32": {"training.precision": "float32"}, "ours-no-adversary": {"method": "g-belief"}}
            variants |= {"ours-nothing-cached": {"training.target_period": 8}} if algorithm == "dqn" else {}
            for name, keys in (variants | {"ours": {}}).items():
                with timed_run(CASES[algorithm].preset, our_keys(algorithm) | keys) as run:
                    speeds[name].append(run.steps_per_second())
                    precisions[name] = RunFolder(run.folder).summary()["precision"]
            for peer in PEERS:
                command = [options.peers, "-m", "experiments.benchmark.peer_speed", peer, algorithm, _PEER_SECONDS]
                speeds[peer].append(float(output_of(command)))
        limits = {
            precision: peak_flops(precision) / flops_per_step(algorithm) for precision in set(precisions.values())
        }
        results[algorithm] = {
            name: {
                "precision": precisions[name],
                "steps_per_second": spread(found),
                "ours_as_a_multiple": ratios(speeds["ours"], found),
                "share_of_product_limit": spread(found)["median"] / limits[precisions[name]],
            }
            for name, found in speeds.items()
        }
    return results
