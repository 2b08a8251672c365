"""One resumable command for each of the paper's figures. See docs/results.md."""

import argparse
import shutil
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import gdr_rllib
from experiments.runs import RESULTS, RunSpec, add_run_options, ensure_runs, publish
from gdr_rllib.core.methods import METHODS
from gdr_rllib.core.solver.max_min import worst_mixture
from gdr_rllib.workflows.figures import picture

BANDIT = Path(__file__).parents[1] / "docs/examples/bandit.yaml"
ENVIRONMENTS = ("lunar-lander", "half-cheetah", "football")


class Scale(NamedTuple):
    suffix: str  # of the presets
    seeds: dict[str, int]
    keys: dict[str, dict[str, Any]]
    football_methods: tuple[str, ...]
    budgets: tuple[float, ...]
    pretraining: tuple[int, ...]
    best_agents: dict[str, dict[str, Any]]  # the product's own best settings, as an extra row


SCALES = {
    "paper": Scale(
        suffix="-paper",
        seeds=dict.fromkeys(ENVIRONMENTS, 5),
        keys={},
        football_methods=tuple(METHODS),
        budgets=(0.01, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35),
        pretraining=(100_000, 300_000, 500_000, 700_000, 900_000),
        best_agents={},
    ),
    "small": Scale(
        suffix="",
        seeds={"lunar-lander": 5, "half-cheetah": 3, "football": 2},
        keys={"football": {"resources.env_runners": 0}},
        football_methods=("gdr", "g-exact", "g-belief"),
        budgets=(0.05, 0.1, 0.3),
        pretraining=(20_000, 60_000, 180_000),
        best_agents={
            "lunar-lander": {"algorithm": "ppo"},
            "half-cheetah": {"belief": "learned", "training.wrong_beliefs": 0.5},
        },
    ),
}


def seeded(scale: Scale, environment: str, method: str, keys: dict[str, Any]) -> list[RunSpec]:
    preset = environment + scale.suffix
    own = gdr_rllib.load_experiment(preset).document()
    changed = {key: value for key, value in keys.items() if own.get(key) != value}  # so that equal runs are shared
    return [RunSpec(preset, method, seed, changed) for seed in range(scale.seeds[environment])]


def method_comparison(scale: Scale, environment: str) -> list[RunSpec]:
    methods = scale.football_methods if environment == "football" else METHODS
    specs = [spec for method in methods for spec in seeded(scale, environment, method, scale.keys.get(environment, {}))]
    best = scale.best_agents.get(environment)
    return specs + ([] if best is None else seeded(scale, environment, "gdr", best))


def studies(figure: int, scale: Scale, environments: list[str]) -> dict[str, list[RunSpec]]:
    """Figures 3 and 4 are the learning and the robustness curves of the same runs."""
    if figure in (3, 4):
        return {f"figures-3-4-{environment}": method_comparison(scale, environment) for environment in environments}
    method = "gdr" if figure == 5 else "dr"
    points = (
        [{"xi": 0.2, "pretrain_steps": steps} for steps in scale.pretraining]
        if figure == 10
        else [{"xi": xi} for xi in scale.budgets]
    )
    return {f"figure-{figure}": [spec for keys in points for spec in seeded(scale, "half-cheetah", method, keys)]}


def figure_2(xi: float = 0.2) -> None:
    """The bandit's values, and the ambiguity sets for its two tasks and for an example of ours with three."""
    solutions = gdr_rllib.solve(BANDIT, xi=xi)
    publish("figure-2", {name: {key: found[key] for key in ("value", "policy")} for name, found in solutions.items()})

    def outlines(mixing: np.ndarray, directions: np.ndarray) -> dict[str, np.ndarray]:
        beliefs = np.full((len(directions), 2), 0.5)
        projected = worst_mixture(directions @ mixing.T, beliefs, xi) @ mixing
        return {
            "DR: around b(m)": worst_mixture(directions, beliefs @ mixing, xi),
            "GDR: projected from b(z)": projected,
        }

    with picture(RESULTS / "figure-2.png", width=11, height=3.4) as figure:
        two, values, three = figure.subplots(1, 3)
        for row, (label, ends) in enumerate(outlines(np.array([[0.8, 0.2], [0, 1]]), np.eye(2)).items()):
            two.plot(ends[:, 0], [row, row], linewidth=12, solid_capstyle="butt", label=label)
        two.set(
            xlim=(0, 1), ylim=(-1, 3), yticks=[], xlabel="probability of task 0", title="Ambiguity sets of the bandit"
        )
        two.legend(fontsize=9)
        values.bar_label(values.bar(list(solutions), [found["value"] for found in solutions.values()]), fmt="%.3g")
        values.set(title="Its optimal values")
        angles = np.linspace(0, 2 * np.pi, 61)
        corners = np.array([[0, 0], [1, 0], [0.5, 0.866]])
        around = np.stack([np.cos(angles), np.sin(angles)], 1) @ corners.T
        for outline in outlines(np.array([[0.7, 0.2, 0.1], [0.1, 0.4, 0.5]]), around).values():
            three.plot(*(outline @ corners).T, linewidth=3)
        three.fill(*corners.T, fill=False)
        three.set(title="With three tasks", aspect="equal")
        three.axis("off")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figure", type=int, choices=(2, 3, 4, 5, 9, 10))
    parser.add_argument("--scale", choices=SCALES, default="small")
    parser.add_argument(
        "--environments", nargs="+", choices=ENVIRONMENTS, default=list(ENVIRONMENTS), help="of figures 3 and 4"
    )
    parser.add_argument("--list", action="store_true", help="print the runs and train nothing")
    add_run_options(parser)
    options = parser.parse_args()
    if options.figure == 2:
        figure_2()
        return
    for name, specs in studies(options.figure, SCALES[options.scale], options.environments).items():
        if options.list:
            for spec in specs:
                print(
                    spec.folder(options.runs),
                    f"{gdr_rllib.load_experiment(spec.experiment, spec.keys()).steps:,} steps",
                )
            continue
        assets = gdr_rllib.report(ensure_runs(specs, options), options.runs / f"{name}-{options.scale}.html")
        shutil.copytree(assets, RESULTS / f"{name}-{options.scale}", dirs_exist_ok=True)
        print(f"Wrote {options.runs / name}-{options.scale}.html")


if __name__ == "__main__":
    main()
