"""`gdr solve`."""

from bisect import bisect_right
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gdr_rllib.config.tabular import MOST_HORIZON, ModelFile
from gdr_rllib.config.validation import validated
from gdr_rllib.config.yaml_file import read_yaml
from gdr_rllib.errors import InputError
from gdr_rllib.paths import local_path
from gdr_rllib.solver.belief_space import grid_size, reachable_nodes, state_nodes
from gdr_rllib.solver.model import TabularModel
from gdr_rllib.solver.units import Units

# A backup's size is nodes x actions x states x the larger of tasks and groups.
MOST_BACKUP_SIZE, MOST_NODES, MOST_ENTRIES = 20_000_000, 50_000, 200
_STEPS_AT_MOST_NODES = 50


def solve(model: Path | str | Mapping[str, Any], *, xi: float | None = None) -> dict[str, dict[str, Any]]:
    """Solve a model file, or a dict of the same form, for each formulation.

    Each has the `value` and the first `policy` (action probabilities) at the initial state, the same
    for every state, the belief grid's `resolution`, and `grid_error`: how far off the value may be.
    An exact solution has None and 0.
    """
    source = "model" if isinstance(model, Mapping) else str(model)
    document = dict(model) if isinstance(model, Mapping) else read_yaml(local_path(model))
    file = validated(ModelFile, document | ({} if xi is None else {"xi": xi}), source=source)
    try:
        return solve_file(file)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def solve_file(file: ModelFile) -> dict[str, dict[str, Any]]:
    units, start = Units(file.model()), file.initial_state
    model = units.model
    most_nodes = _most_nodes(model)
    # A high discount costs as much as a long horizon, so it too gets fewer nodes unless a resolution is given.
    steps = model.horizon or min(round(10 / (1 - model.discount)), MOST_HORIZON)
    default_nodes = min(most_nodes, _nodes_for(steps))
    exact = None
    if model.rewards.shape[1] <= most_nodes:
        if model.tasks.group_count == 1:
            exact = state_nodes(model)
        elif file.resolution is None:
            exact = reachable_nodes(model, most=default_nodes)
    finest = file.resolution or _finest_resolution(model, default_nodes)
    if not exact and _grid_node_count(model, finest) > most_nodes:
        raise InputError(
            f"a belief grid of resolution {finest} has {_grid_node_count(model, finest):,} nodes, and the limit for "
            f"tables and a horizon of this size is {most_nodes:,}: use fewer groups or states, or a lower resolution"
        )

    # This loads torch, which a refusal should not wait for.
    from gdr_rllib.solver.refinement import solve_exactly, solve_on_grids

    solutions = (
        solve_exactly(model, exact, file.xi)
        if exact
        else solve_on_grids(model, file.xi, start=start, finest=finest, may_stop=file.resolution is None)
    )
    described = {}
    for name, solution in solutions.items():
        values = units.values(solution.values).tolist()
        policies = [[float(f"{share:.9g}") for share in policy] for policy in solution.policies]
        described[name] = {
            "value": values[start],
            "policy": policies[start],
            "state_values": values,
            "state_policies": policies,
            "resolution": solution.resolution,
            "grid_error": units.difference(solution.grid_error),
        }
    return described


def _most_nodes(model: TabularModel) -> int:
    tasks, states, actions = model.rewards.shape
    entries = max(tasks, model.tasks.group_count)
    if max(entries, actions) > MOST_ENTRIES:
        raise InputError(f"the solver takes at most {MOST_ENTRIES} tasks, groups and actions")
    return min(_nodes_for(model.horizon or 1), MOST_BACKUP_SIZE // (actions * max(states, actions) * entries))


def _nodes_for(steps: int) -> int:
    """Each step solves its own games, so long horizons get fewer nodes."""
    return MOST_NODES // max(1, steps // _STEPS_AT_MOST_NODES)


def _grid_node_count(model: TabularModel, resolution: int) -> int:
    return (1 + grid_size(model.tasks.group_count, resolution)) * model.rewards.shape[1]


def _finest_resolution(model: TabularModel, nodes: int) -> int:
    """The finest grid of at most `nodes`, but no coarser than 2."""
    return max(2, bisect_right(range(1, MOST_NODES), nodes, key=lambda found: _grid_node_count(model, found)))
