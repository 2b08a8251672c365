"""Environment steps a second on one core: ours with the adversary on, against each peer."""

import argparse
import timeit
from collections import defaultdict
from functools import partial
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
from experiments.runs import GDR
from gdr_rllib.compiling.products import onednn_product
from gdr_rllib.networks.arithmetic import hidden_dtype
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
    """Of a 1024 x 256 x 256 product, in the faster of torch's libraries."""
    torch.set_num_threads(1)
    left, right = (torch.randn(rows, 256).to(getattr(torch, precision)) for rows in (1024, 256))
    products = [torch.mm, onednn_product] if precision == "float32" else [torch.mm]
    seconds = min(min(timeit.repeat(partial(product, left, right), number=20, repeat=10)) for product in products)
    return 2 * 1024 * 256 * 256 * 20 / seconds


def our_variants(algorithm: str, options: argparse.Namespace) -> dict[str, tuple[list[str], dict[str, Any]]]:
    """Each one's command, and its own keys. These runs are too short to be compiled unless they ask."""
    float32, variants = {"training.precision": "float32"}, {"ours-no-adversary": {"method": "g-belief"}}
    if hidden_dtype("auto", torch.device("cpu")) is not torch.float32:
        variants["ours-float32"] = float32
    if algorithm == "dqn":
        variants["ours-nothing-cached"] = {"training.target_period": 8}
    earlier = {"earlier-release": ([options.earlier, "-P", "-m", "gdr_rllib"], float32)} if options.earlier else {}
    return earlier | {
        name: (GDR, keys | {"training.compile": True}) for name, keys in (variants | {"ours": {}}).items()
    }


def measure(options: argparse.Namespace) -> dict[str, Any]:
    results = {}
    for algorithm in options.algorithms:
        speeds, precisions = defaultdict(list), dict.fromkeys(PEERS, "float32")
        for _ in range(options.rounds):
            for name, (gdr, keys) in our_variants(algorithm, options).items():
                with timed_run(CASES[algorithm].preset, our_keys(algorithm) | keys, gdr=gdr) as run:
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
                "ours_without_adversary_as_a_multiple": ratios(speeds["ours-no-adversary"], found),
                "share_of_product_limit": spread(found)["median"] / limits[precisions[name]],
            }
            for name, found in speeds.items()
        }
    return results
