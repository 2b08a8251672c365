"""Checks that the engine which `make football` builds plays exactly as the stock one, and compares their speeds."""

import argparse
import hashlib
import json
import sys
import time
from typing import Any

import numpy as np

from experiments.benchmark.timing import output_of, ratios, spread
from experiments.runs import publish
from gdr_rllib import load_experiment
from gdr_rllib.envs.football import ACTIONS, Football

_BALL_X = 24  # its place in an observation


def action_for(observation: np.ndarray, rng: np.random.Generator, *, attacks: bool) -> int:
    if attacks and rng.random() < 0.9:
        return ACTIONS.index("shot" if observation[_BALL_X] > 0.7 else "right")
    return int(rng.integers(len(ACTIONS)))


def played(seeds: range) -> dict[str, Any]:
    """A digest of all that each episode shows. Every other one mostly runs at the goal and shoots."""
    tasks, digests, steps, goals = list(load_experiment("football").tasks.values()), [], 0, 0
    env = Football(shaping=0.5)
    env.reset(seed=0)  # starts the engine
    started = time.process_time()
    for seed in seeds:
        rng, digest, ended = np.random.default_rng(seed), hashlib.sha256(), False
        env.switch_task(**tasks[seed // 2 % len(tasks)], shaping=0.5)
        observation, _ = env.reset(seed=seed)
        digest.update(observation.tobytes())
        while not ended:
            action = action_for(observation, rng, attacks=seed % 2 == 1)
            observation, reward, terminated, truncated, info = env.step(action)
            digest.update(observation.tobytes() + repr((reward, terminated, truncated)).encode())
            ended, steps = terminated or truncated, steps + 1
        digests.append(digest.hexdigest())
        goals += info["is_success"]
    return {"digests": digests, "steps": steps, "goals": goals, "seconds": time.process_time() - started}


def compared(stock_python: str, *, rounds: int, episodes: int) -> dict[str, Any]:
    stock, ours = [], []
    for first in range(0, rounds * episodes, episodes):
        for python, found in ((stock_python, stock), (sys.executable, ours)):
            command = [python, "-m", "experiments.football_engine", "--play", first, "--episodes", episodes]
            found.append(json.loads(output_of(command)))
        for seed, (theirs, own) in enumerate(zip(stock[-1]["digests"], ours[-1]["digests"], strict=True), first):
            if theirs != own:
                raise SystemExit(f"the engines differ in the episode of seed {seed}")
    stock_speeds, our_speeds = ([own["steps"] / own["seconds"] for own in found] for found in (stock, ours))
    return {
        "identical": {"episodes": rounds * episodes}
        | {key: sum(own[key] for own in ours) for key in ("steps", "goals")},
        "steps_per_second": {"stock": spread(stock_speeds), "ours": spread(our_speeds)},
        "over_stock": ratios(our_speeds, stock_speeds),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    mode = parser.add_mutually_exclusive_group(required=True)
    mode.add_argument("--stock", help="the Python of an environment with the stock engine")
    mode.add_argument("--play", type=int, metavar="SEED", help="only play, from that seed on")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--episodes", type=int, default=100, help="in each round")
    options = parser.parse_args()
    if options.stock:
        publish("football-engine", compared(options.stock, rounds=options.rounds, episodes=options.episodes))
    else:
        print(json.dumps(played(range(options.play, options.play + options.episodes))))
