"""A model file for `gdr solve`."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from gdr_rllib.config.groups import GroupedTasks, Weight, sums_to_one
from gdr_rllib.config.training import Count, CountOrZero, Real, Section, Share
from gdr_rllib.solver.model import TabularModel

MOST_HORIZON, MOST_DISCOUNT = 1000, 0.999


class TaskTables(Section):
    rewards: Annotated[list[Annotated[list[Real], Field(min_length=1)]], Field(min_length=1)]
    transitions: list[list[list[Weight]]]


class ModelFile(GroupedTasks):
    tasks: dict[str, TaskTables]
    horizon: Annotated[Count, Field(le=MOST_HORIZON)] | None = None
    discount: Share | None = None
    xi: Share = 0.2
    initial_state: CountOrZero = 0
    resolution: Count | None = None

    @model_validator(mode="after")
    def _check_tables(self) -> Self:
        if self.horizon is None and (self.discount is None or self.discount > MOST_DISCOUNT):
            raise ValueError(f"give a horizon, or a discount of at most {MOST_DISCOUNT} for an infinite one")
        first = next(iter(self.tasks.values())).rewards
        states, actions = len(first), len(first[0])
        if self.initial_state >= states:
            raise ValueError(f"initial_state: the states are numbered 0 to {states - 1}")
        for name, task in self.tasks.items():
            for key, table in (("rewards", task.rewards), ("transitions", task.transitions)):
                if len(table) != states or any(len(row) != actions for row in table):
                    raise ValueError(f"tasks.{name}.{key}: needs {states} states of {actions} actions each")
            for state, action in np.ndindex(states, actions):
                row = task.transitions[state][action]
                if len(row) != states or not sums_to_one([weight for weight in row if weight]):
                    raise ValueError(
                        f"tasks.{name}.transitions[{state}][{action}]: needs {states} probabilities that sum to 1"
                    )
        return self

    def model(self) -> TabularModel:
        rewards, transitions = (
            np.array([getattr(task, key) for task in self.tasks.values()]) for key in ("rewards", "transitions")
        )
        discount = 1.0 if self.discount is None else self.discount
        return TabularModel(
            self.task_model(), rewards, transitions / transitions.sum(-1, keepdims=True), discount, self.horizon
        )
