"""A study's tables. A cell is text or an `Estimate`."""

from typing import Any, NamedTuple

from gdr_rllib.workflows.reporting.charts import Numbers
from gdr_rllib.workflows.reporting.conditions import NOISES, Study
from gdr_rllib.workflows.reporting.statistics import Estimate, interquartile_mean, probability_of_improvement

_MOST_COMPARED = 12


class Table(NamedTuple):
    name: str
    caption: str
    header: list[str]
    rows: list[list[Any]]

    def numbers(self) -> Numbers:
        cells = [
            (row[0], column, cell) for row in self.rows for column, cell in zip(self.header[1:], row[1:], strict=True)
        ]
        rows = [
            [first, column, *(_parts(cell) if isinstance(cell, Estimate) else (cell, None, None))]
            for first, column, cell in cells
        ]
        return Numbers([self.header[0], "column", "value", "low", "high"], rows)


def _parts(estimate: Estimate) -> list[float | None]:
    return [None if part is None else float(part) for part in estimate]


def scores(study: Study) -> Table:
    rows = [
        [
            condition.label,
            len(condition.runs),
            *map(
                interquartile_mean,
                (
                    condition.values("flicker", 0.0),
                    condition.values("flicker", 0.0, "worst_group_return"),
                    *(condition.curve(noise).mean(1) for noise in NOISES),
                    condition.values("learned", 0.0),
                    condition.values("learned", 0.0, "accuracy"),
                ),
            ),
        ]
        for condition in study.conditions
    ]
    header = ["condition", "seeds", "no noise", "its worst group", *NOISES, "learned belief", "its accuracy"]
    return Table("scores", "Scores. The flicker and stuck columns are means over the six noise levels.", header, rows)


def comparisons(study: Study, noise: str) -> Table:
    means = {condition.label: condition.curve(noise).mean(1) for condition in study.conditions}
    best = sorted(means, key=lambda label: -means[label].mean())[:_MOST_COMPARED]
    labels = [label for label in means if label in best]
    rows = [
        [row, *("" if row == column else probability_of_improvement(means[row], means[column]) for column in labels)]
        for row in labels
    ]
    caption = f"The probability that a run of the row beats a run of the column, by its mean over {noise} noise levels."
    return Table(
        f"beats-{noise}",
        caption + (f" Only the best {_MOST_COMPARED}." if len(best) < len(means) else ""),
        ["condition", *labels],
        rows,
    )
