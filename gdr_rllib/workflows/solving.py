"""`gdr solve`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gdr_rllib.config.tabular import ModelFile
from gdr_rllib.config.validation import validated
from gdr_rllib.config.yaml_file import read_yaml
from gdr_rllib.errors import InputError
from gdr_rllib.solver.belief_space import grid_nodes, grid_size, reachable_nodes
from gdr_rllib.solver.model import TabularModel

# A backup's size is nodes x actions x states x the larger of tasks and groups.
MOST_BACKUP_SIZE, MOST_NODES, MOST_ENTRIES = 20_000_000, 50_000, 200
_USUAL_NODES, _FINEST_USUAL_GRID = 2000, 200


def solve(model: Path | str | Mapping[str, Any], *, xi: float | None = None) -> dict[str, dict[str, Any]]:
    """Solve a model file, or a dict of the same form, for each formulation.

    Each has the `value` and the first `policy` (action probabilities) at the initial state, the same
    for every state, and a `grid_error`: how far the value moves on a grid half as fine, or 0 if exact.
    """
    source = "model" if isinstance(model, Mapping) else str(model)
    document = dict(model) if isinstance(model, Mapping) else read_yaml(Path(model).expanduser())
    file = validated(ModelFile, document | ({} if xi is None else {"xi": xi}), source=source)
    tabular = file.model()
    states, start = tabular.rewards.shape[1], file.initial_state
    most_nodes = _most_nodes(tabular, source)
    exact = (
        reachable_nodes(tabular, most=most_nodes // 5)
        if tabular.horizon and file.resolution is None and states <= most_nodes
        else None
    )
    resolution = None if exact else _resolution(tabular, file.resolution, most_nodes, source)
    node_sets = [exact] if exact else [grid_nodes(tabular, max(1, (resolution or 1) // part)) for part in (1, 2)]

    from gdr_rllib.solver.bellman import (
        FORMULATIONS,
        BellmanOperator,
    )  # loads torch, which a refusal should not wait for

    solutions = {}
    for name, formulation in FORMULATIONS.items():
        (values, policies), *coarser = (
            BellmanOperator(tabular, nodes, formulation, file.xi).solve() for nodes in node_sets
        )
        solutions[name] = {
            "value": float(values[start]),
            "policy": policies[start].round(9).tolist(),
            "state_values": values[:states].tolist(),
            "state_policies": policies[:states].round(9).tolist(),
            "resolution": resolution,
            "grid_error": float(abs(values[start] - coarser[0][0][start])) if coarser else 0.0,
        }
    return solutions


def _most_nodes(model: TabularModel, source: str) -> int:
    tasks, states, actions = model.rewards.shape
    entries = max(tasks, model.tasks.group_count)
    if max(entries, actions) > MOST_ENTRIES:
        raise InputError(f"{source}: the solver takes at most {MOST_ENTRIES} tasks, groups and actions")
    # Each step of a finite horizon solves its own games, so long ones get fewer nodes.
    steps = max(1, (model.horizon or 1) // 50)
    return min(MOST_NODES // steps, MOST_BACKUP_SIZE // (actions * max(states, actions) * entries))


def _resolution(model: TabularModel, wanted: int | None, most_nodes: int, source: str) -> int:
    def nodes(resolution: int) -> int:
        return (1 + grid_size(model.tasks.group_count, resolution)) * model.rewards.shape[1]

    usual = min(_USUAL_NODES, most_nodes)
    resolution = wanted or max(
        (found for found in range(2, _FINEST_USUAL_GRID + 1) if nodes(found) <= usual), default=2
    )
    if nodes(resolution) > most_nodes:
        raise InputError(
            f"{source}: a belief grid of resolution {resolution} has {nodes(resolution):,} nodes, and the limit for "
            f"tables and a horizon of this size is {most_nodes:,}: use fewer groups or states, or a lower resolution"
        )
    return resolution
