"""Wall time to a validation return of 200 on the lander and 4,000 on the cheetah, against SBX."""

import argparse
import json
from typing import Any

from experiments.benchmark.timing import output_of, scalars, timed_run
from experiments.runs import RunSpec, ensure_runs

# The preset, the return to reach, and the CPU seconds after which SBX is given up on.
_TARGETS = {"dqn": ("lunar-lander", 200, 150), "sac": ("half-cheetah", 4000, 480)}


def sbx_result(algorithm: str, seed: int, options: argparse.Namespace) -> Any:
    """Kept beside the runs, so that the measurement can be resumed."""
    path = options.runs / f"sbx-{algorithm}-seed{seed}.json"
    if not path.exists():
        command = [
            options.peers,
            "-m",
            "experiments.benchmark.peer_learning",
            algorithm,
            seed,
            *_TARGETS[algorithm][1:],
        ]
        path.write_text(output_of(command))
    return json.loads(path.read_text())


def measure(options: argparse.Namespace) -> dict[str, Any]:
    results: dict[str, Any] = {}
    for algorithm in (name for name in options.algorithms if name in _TARGETS):
        preset, target, _ = _TARGETS[algorithm]
        with timed_run(preset, {"steps": 128}) as short:
            start_up = (short.folder / "run.json").stat().st_mtime - short.launched
        rows = results[preset] = []
        for seed in range(3):
            (run,) = ensure_runs([RunSpec(preset, "gdr", seed)], options)
            reached = next(event for event in scalars(run, "return/validation") if event.value >= target)
            ours = start_up + reached.wall_time - (run / "run.json").stat().st_mtime
            own = {"seconds": ours, "env_steps": reached.step}
            rows.append({"seed": seed, "ours": own, "sbx": sbx_result(algorithm, seed, options)})
    return results
