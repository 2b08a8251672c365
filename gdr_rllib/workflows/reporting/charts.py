"""A study's figures. Each draws on a figure, and returns the numbers that it drew."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from gdr_rllib.workflows.evaluation import DEFAULT_LEVELS
from gdr_rllib.workflows.figures import COLOURS, SCORE_LABELS, draw_heat_map
from gdr_rllib.workflows.reporting.conditions import NOISES, Condition, Study
from gdr_rllib.workflows.reporting.statistics import Estimate, interquartile_mean

_CURVE_POINTS = 50
_LINE_STYLES = ("-", "--", ":", "-.")
_INTERVAL = ["iqm", "low", "high"]


class Numbers(NamedTuple):
    header: list[str]
    rows: list[list[Any]]


def learning_curves(figure: Figure, study: Study) -> Numbers:
    rows = []
    for axes, column in zip(figure.subplots(1, 2, sharey=True), ("score", "validation_score"), strict=True):
        for index, condition in enumerate(study.conditions):
            series = [
                np.array([(row["env_steps"], row[column]) for row in run.history() if column in row])
                for run in condition.runs
            ]
            if all(map(len, series)):
                steps = np.linspace(
                    max(own[0, 0] for own in series), min(own[-1, 0] for own in series), _CURVE_POINTS
                ).round()
                curves = np.array([np.interp(steps, *own.T) for own in series])
                rows += [
                    [column, *row] for row in _line(axes, steps, interquartile_mean(curves), condition.label, index)
                ]
        title = "Training episodes (last 100, exploring)" if column == "score" else "Validation episodes"
        axes.set(xlabel="environment steps", ylabel=SCORE_LABELS[study.experiment.score], title=title)
        axes.ticklabel_format(axis="x", scilimits=(0, 4))
    _legend(figure, axes)
    return Numbers(["curve", "condition", "env_steps", *_INTERVAL], rows)


def robustness(figure: Figure, study: Study) -> Numbers:
    rows = []
    for axes, noise in zip(figure.subplots(1, 2, sharey=True), NOISES, strict=True):
        for index, condition in enumerate(study.conditions):
            drawn = _line(
                axes, DEFAULT_LEVELS, interquartile_mean(condition.curve(noise)), condition.label, index, marker="o"
            )
            rows += [[noise, *row] for row in drawn]
        axes.set(xlabel="noise level (0 is clean)", ylabel=SCORE_LABELS[study.experiment.score], title=noise)
    _legend(figure, axes)
    return Numbers(["noise", "condition", "level", *_INTERVAL], rows)


def group_returns(figure: Figure, study: Study) -> Numbers:
    names, rows = list(study.experiment.groups), []
    width = 0.8 / len(study.conditions)
    for axes, (noise, level) in zip(
        figure.subplots(1, 2, sharey=True), (("flicker", 0.0), ("stuck", 0.4)), strict=True
    ):
        for index, condition in enumerate(study.conditions):
            by_seed = [[returns[name] for name in names] for returns in condition.values(noise, level, "group_returns")]
            estimate = interquartile_mean(np.array(by_seed))
            places = np.arange(len(names)) - 0.4 + (index + 0.5) * width
            axes.bar(places, estimate.value, width, color=COLOURS[index % len(COLOURS)], label=condition.label)
            if estimate.low is not None:
                axes.vlines(places, estimate.low, estimate.high, color="#444444", linewidth=1)
            rows += [[noise, level, *row] for row in _rows(condition.label, names, estimate)]
        axes.set_xticks(range(len(names)), names, rotation=0 if len(names) < 4 else 30 if len(names) < 12 else 90)
        axes.set(ylabel=SCORE_LABELS[study.experiment.score], title=f"{noise} {level:g}" if level else "No noise")
    _legend(figure, axes)
    return Numbers(["noise", "level", "condition", "group", *_INTERVAL], rows)


def belief_error(figure: Figure, study: Study) -> Numbers:
    rows = []
    *simulated, learned = figure.subplots(1, 3, sharey=True)
    panels = [
        (axes, [(f"level {level:g}", study.conditions[0], noise, level) for level in DEFAULT_LEVELS], noise)
        for axes, noise in zip(simulated, NOISES, strict=True)
    ]
    panels.append(
        (learned, [(condition.label, condition, "learned", 0.0) for condition in study.conditions], "learned")
    )
    for axes, lines, title in panels:
        for index, (label, condition, noise, level) in enumerate(lines):
            by_seed = [run.results[noise, level]["belief_error_by_step"] for run in condition.runs]
            steps = min(map(len, by_seed))
            estimate = interquartile_mean(np.array([errors[:steps] for errors in by_seed]))
            rows += [[title, *row] for row in _line(axes, range(steps), estimate, label, index)]
        axes.set(xlabel="step of the episode", title=title)
    simulated[0].set_ylabel("total variation from the true group")
    figure.legend(*simulated[0].get_legend_handles_labels(), loc="outside lower left", ncols=6, fontsize=9)
    learned.legend(fontsize=7)
    return Numbers(["belief", "line", "step", *_INTERVAL], rows)


def sweeps(study: Study) -> list[list[Condition]]:
    """Sets of conditions that differ only in xi and the pretraining length."""
    families: dict[str, list[Condition]] = {}
    for condition in study.conditions:
        families.setdefault(repr(condition.settings | {"xi": None, "pretrain_steps": None}), []).append(condition)
    return [family for family in families.values() if len(family) > 1]


def sweep_maps(figure: Figure, study: Study) -> Numbers:
    families, rows = sweeps(study), []
    for family, pair in zip(families, figure.subplots(len(families), 2, squeeze=False), strict=True):
        for axes, noise in zip(pair, NOISES, strict=True):
            cells = {}
            for condition in family:
                cell, estimate = (
                    (condition.settings["xi"], condition.settings["pretrain_steps"]),
                    interquartile_mean(condition.curve(noise).mean(1)),
                )
                cells[cell] = float(estimate.value)
                rows.append(
                    [noise, condition.label, *cell, *(None if part is None else float(part) for part in estimate)]
                )
            draw_heat_map(axes, cells, across="xi", down="pretraining steps")
            axes.set_title(f"{family[0].settings['method']}, {noise}")
    return Numbers(["noise", "condition", "xi", "pretrain_steps", *_INTERVAL], rows)


def _line(axes: Any, across: Any, estimate: Estimate, label: str, index: int, **style: Any) -> list[list[Any]]:
    colour, dashes = COLOURS[index % len(COLOURS)], _LINE_STYLES[index // len(COLOURS) % len(_LINE_STYLES)]
    axes.plot(across, estimate.value, color=colour, linestyle=dashes, label=label, markersize=4, **style)
    if estimate.low is not None:
        axes.fill_between(across, estimate.low, estimate.high, color=colour, alpha=0.13, linewidth=0)
    return _rows(label, across, estimate)


def _rows(label: str, across: Sequence[Any], estimate: Estimate) -> list[list[Any]]:
    columns = [[None] * len(across) if part is None else part.tolist() for part in estimate]
    return [[label, *values] for values in zip(across, *columns, strict=True)]


def _legend(figure: Figure, axes: Any) -> None:
    handles, labels = axes.get_legend_handles_labels()
    columns = max(1, min(6, 110 // (6 + max(map(len, labels), default=1))))
    figure.legend(handles, labels, loc="outside lower center", ncols=columns, fontsize=9)
