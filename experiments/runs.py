"""Named runs that the experiments share. A finished one is reused, and an unfinished one resumed."""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from experiments import provenance
from gdr_rllib import load_experiment
from gdr_rllib.storage import write_json
from gdr_rllib.workflows.run_folder import RunFolder

GDR = [sys.executable, "-m", "gdr_rllib"]
_AS_CONTINUED = {"training.random_start": False}
_COMMAND_SECONDS = "command_seconds.txt"
# Drawn at random once the presets were frozen. Draw new ones if they ever help to choose a setting.
TRAINING_SEEDS = (
    *(681927, 55526, 771842, 608033, 752719, 910529, 835078, 821225, 741106, 387865),
    *(282118, 436675, 59275, 273206, 150560, 280961, 594924, 805745, 235443, 353351),
)
TEST_SEED = 141297
# The same for the rugged presets and the hopper, which were frozen later.
MUJOCO_SEEDS = (497791, 894511, 238264)
ABLATION_SEEDS = (37476, 271332, 98998)
RUGGED_TEST_SEED = 655439
ROBUST_SEEDS = {
    "robust-pendulum": (168911, 621141, 852581),
    "robust-cheetah": (686674, 197702, 633211),
    "robust-hopper": (771082, 882015, 878242),
}
OUTSIDE_TEST_SEEDS = {"robust-pendulum": 536173, "robust-hopper": 876838} | dict.fromkeys(
    ("robust-cheetah", "rugged-lander", "rugged-cheetah"), 32991
)
LANDER_SEEDS = (337055, 26731, 417001, 280035, 167250, 494124, 478927, 819006, 956939, 236061)
LANDER_TEST_SEED = 980315
CLAIM_SEEDS = (
    *(469548, 303798, 439277, 307210, 638872, 382238, 620296, 551640, 290946, 349093),
    *(395919, 947907, 389158, 273174, 796492, 642115, 802494, 208476, 767348, 147458),
)
CLAIM_TEST_SEED = 760603
RESULTS = Path(__file__).parent / "results"
_runs_behind_next_result: list[Path] = []


@dataclass(frozen=True)
class RunSpec:
    experiment: str
    method: str = "gdr"
    seed: int = 0
    overrides: dict[str, Any] = field(default_factory=dict)  # named in the folder
    downscaling: dict[str, Any] = field(default_factory=dict)  # the same for a whole study
    start_from: Path | None = None
    label: str | None = None  # the folder's name, if the overrides make a poor one

    def folder(self, root: Path) -> Path:
        variant = "_".join(
            [self.method, *(f"{key.rpartition('.')[2]}={value}" for key, value in self.overrides.items())]
        )
        study = Path(self.experiment).stem + ("-small" if self.downscaling else "")
        return root / study / (self.label or variant) / f"seed{self.seed}"

    def keys(self) -> dict[str, Any]:
        return {"method": self.method, "seed": self.seed} | self.downscaling | self.overrides


def assignments(keys: dict[str, Any]) -> list[str]:
    return ["--set", *(f"{key}={json.dumps(value)}" for key, value in keys.items())]


def add_run_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--runs", type=Path, default=Path("runs/experiments"), help="where the run folders go")
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time")
    parser.add_argument("--address", help="a Ray cluster; each run then puts its learner on it")
    parser.add_argument("--other-code", action="store_true", help="reuse finished runs that other code trained")


def ensure_runs(specs: Iterable[RunSpec], options: argparse.Namespace) -> list[Path]:
    def ensure(spec: RunSpec) -> Path:
        folder = RunFolder(spec.folder(options.runs))
        cluster = ["--address", options.address, "--set", "resources.learners=1"] if options.address else []
        if not (folder.path / "run.json").exists():
            print(f"Training {folder.path}", file=sys.stderr)
            started = time.perf_counter()
            start = ["--from", spec.start_from] if spec.start_from else []
            command = [*GDR, "train", spec.experiment, "--out", folder.path, *start, *assignments(spec.keys())]
            try:
                subprocess.run([*command, *cluster], check=True)
            finally:
                if folder.path.exists():
                    provenance.stamp(folder.path, code)
            (folder.path / _COMMAND_SECONDS).write_text(f"{time.perf_counter() - started:.1f}")
            return folder.path
        stored, wanted = (
            folder.experiment_file().resolve().document(),
            load_experiment(
                spec.experiment, spec.keys() | _AS_CONTINUED if spec.start_from else spec.keys()
            ).document(),
        )
        if changed := [key for key in wanted if key != "resources" and stored[key] != wanted[key]]:
            sys.exit(f"{folder.path} was trained with other settings ({', '.join(changed)}); remove it")
        finished, theirs = folder.summary().get("finished"), provenance.code_of(folder.path)
        if theirs["digest"] != code["digest"] and not (finished and options.other_code):
            advice = "remove it, or pass --other-code" if finished else "remove it"
            sys.exit(f"{folder.path} was trained by other code (commit {theirs['commit']}); {advice}")
        if not finished:
            subprocess.run([*GDR, "resume", folder.path, *cluster], check=True)
        return folder.path

    code = provenance.present_code()
    with ThreadPoolExecutor(options.jobs) as pool:
        runs = list(pool.map(ensure, specs))
    _runs_behind_next_result.extend(runs)
    return runs


def budget(run: Path) -> dict[str, Any]:
    """All the steps that a run took, and where its command's time went. A resumed run has no one command."""
    summary, clock = RunFolder(run).summary(), run / _COMMAND_SECONDS
    names = ("env_steps", "estimator_steps", "validation_steps", "precision", "train_seconds", "compile_seconds")
    return {name: summary[name] for name in names} | {
        "alarm_steps": summary.get("alarm_steps", 0),
        "command_seconds": float(clock.read_text()) if clock.exists() else None,
    }


def publish(name: str, results: Any) -> None:
    """Prints the results and keeps them in experiments/results, to five digits."""
    rounded = json.loads(json.dumps(results), parse_float=lambda text: float(f"{float(text):.5g}"))
    write_json(RESULTS / f"{name}.json", rounded)
    record_commit(RESULTS / f"{name}.json")
    print(name, json.dumps(rounded))


def record_commit(result: Path) -> None:
    provenance.record_result(result, _runs_behind_next_result)
    _runs_behind_next_result.clear()
