"""What a second core gives, and how football sampling scales with runners."""

import argparse
import tempfile
import time
from collections import defaultdict
from typing import Any

from experiments.benchmark.speed import our_keys
from experiments.benchmark.timing import LITTLE_ELSE, output_of, ratios, spread, timed_run
from experiments.runs import GDR, assignments
from gdr_rllib.workflows.run_folder import RunFolder


def two_cores(options: argparse.Namespace) -> dict[str, Any]:
    ppo, search = defaultdict(list), defaultdict(list)
    for _ in range(options.rounds):
        for cores in (1, 2):
            with timed_run(
                "lunar-lander", our_keys("ppo") | {"steps": 12 * 8192, "resources.env_runners": cores - 1}, cores=cores
            ) as run:
                ppo[cores].append(run.steps_per_second())
            with tempfile.TemporaryDirectory() as folder:
                started, points = (
                    time.perf_counter(),
                    ["--xi", 0.1, 0.2, "--seeds", 1, "--steps", 60_000, "--episodes", 10],
                )
                output_of(
                    [*GDR, "tune", "lunar-lander", "--out", folder, *points, *assignments(LITTLE_ELSE)], cores=cores
                )
                search[cores].append(time.perf_counter() - started)
    return {
        "ppo": ratios(ppo[2], ppo[1]),
        "search": ratios(search[1], search[2]),
        "search_seconds_on_one_core": spread(search[1]),
    }


def football_runners(options: argparse.Namespace) -> dict[str, Any]:
    speeds, learner = defaultdict(list), []
    for _ in range(options.rounds):
        for runners in (0, 1, 2):
            with timed_run(
                "football", {"steps": 4 * 2048, "pretrain_steps": 0, "resources.env_runners": runners}, cores=2
            ) as run:
                speeds[runners].append(run.steps_per_second())
                summary = RunFolder(run.folder).summary()
                if runners == 0:
                    learner.append(summary["learner_seconds"] / summary["env_steps"])
    return {
        "steps_per_second_by_runners": {runners: spread(found) for runners, found in speeds.items()},
        "two_runners_over_one": ratios(speeds[2], speeds[1]),
        "learner_seconds_per_step": spread(learner),
        "runners_that_one_learner_keeps_busy": spread(
            [1 / (cost * speed) for cost, speed in zip(learner, speeds[1], strict=True)]
        ),
    }
