"""Which runs make each of the paper's figures, at the paper's scale and at one for two cores."""

from typing import Any, NamedTuple

import gdr_rllib
from experiments.runs import RunSpec
from gdr_rllib.robust.methods import METHODS

LANDER, CHEETAH, FOOTBALL = ENVIRONMENTS = ("lunar-lander", "half-cheetah", "football")
PAPERS_METHODS = tuple(name for name, method in METHODS.items() if not method.deceives)


class Scale(NamedTuple):
    suffix: str  # of the presets
    seeds: dict[str, int]
    downscaling: dict[str, dict[str, Any]]
    test_episodes: dict[str, int]  # per run and noise level
    football_methods: tuple[str, ...]
    budgets: tuple[float, ...]
    pretraining: tuple[int, ...]
    best_agents: dict[str, dict[str, Any]]  # the product's own best settings, as an extra row

    def methods(self, environment: str) -> tuple[str, ...]:
        return self.football_methods if environment == FOOTBALL else PAPERS_METHODS

    def runs(self, environment: str, method: str, **keys: Any) -> list[RunSpec]:
        preset, downscaling = environment + self.suffix, self.downscaling.get(environment, {})
        own = gdr_rllib.load_experiment(preset, downscaling).document()
        changed = {key: value for key, value in keys.items() if own.get(key) != value}  # so that equal runs are shared
        return [RunSpec(preset, method, seed, changed, downscaling) for seed in range(self.seeds[environment])]


SCALES = {
    "paper": Scale(
        suffix="-paper",
        seeds=dict.fromkeys(ENVIRONMENTS, 5),
        downscaling={},
        test_episodes=dict.fromkeys(ENVIRONMENTS, 100),
        football_methods=PAPERS_METHODS,
        budgets=(0.01, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35),
        pretraining=(100_000, 300_000, 500_000, 700_000, 900_000),
        best_agents={},
    ),
    "small": Scale(
        suffix="",
        seeds={LANDER: 5, CHEETAH: 3, FOOTBALL: 2},
        downscaling={
            LANDER: {"belief": "simulated"},
            CHEETAH: {
                "belief": "simulated",
                "steps": 200_000,
                "pretrain_steps": 20_000,
                "xi": 0.2,
                "training.hidden": [128, 128],
                "training.updates_per_step": 0.15,
                "training.lr": 0.002,
                "validation.count": 10,
                "validation.episodes": 12,
            },
            FOOTBALL: {"belief": "simulated", "resources.env_runners": 0},
        },
        test_episodes={LANDER: 100, CHEETAH: 24, FOOTBALL: 100},
        football_methods=("gdr", "g-exact", "g-belief"),
        budgets=(0.05, 0.2, 0.35),
        pretraining=(20_000, 100_000, 180_000),
        best_agents={
            LANDER: {"algorithm": "ppo", "belief": "learned"},
            CHEETAH: {"belief": "learned"},
        },
    ),
}


class Study(NamedTuple):
    name: str
    environment: str
    runs: list[RunSpec]


def method_comparison(scale: Scale, environment: str) -> Study:
    """Figures 3 and 4 are the learning and the robustness curves of the same runs."""
    runs = [spec for method in scale.methods(environment) for spec in scale.runs(environment, method)]
    if environment in scale.best_agents:
        runs += scale.runs(environment, "gdr", **scale.best_agents[environment])
    return Study(f"figures-3-4-{environment}", environment, runs)


def sweep(scale: Scale, figure: int) -> Study:
    method = "gdr" if figure == 5 else "dr"
    points: list[dict[str, Any]] = (
        [{"xi": 0.2, "pretrain_steps": steps} for steps in scale.pretraining]
        if figure == 10
        else [{"xi": xi} for xi in scale.budgets]
    )
    return Study(f"figure-{figure}", CHEETAH, [spec for keys in points for spec in scale.runs(CHEETAH, method, **keys)])
