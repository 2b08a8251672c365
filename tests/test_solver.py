import itertools
import json

import numpy as np
import pytest
from helpers import ROOT
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

from gdr_rllib import InputError, solve
from gdr_rllib.cli.main import main
from gdr_rllib.config.tabular import ModelFile
from gdr_rllib.solver.belief_space import grid_nodes, interpolation
from gdr_rllib.solver.bellman import FORMULATIONS, BellmanOperator
from gdr_rllib.solver.max_min import worst_mixture
from gdr_rllib.workflows import solving

seeds, budgets = st.integers(0, 2**31), st.floats(0, 1)


def random_model(seed, *, groups=2, tasks=3, states=2, actions=2, **keys):
    rng = np.random.default_rng(seed)

    def tables():
        return {
            "rewards": rng.normal(size=(states, actions)).tolist(),
            "transitions": rng.dirichlet(np.ones(states), (states, actions)).tolist(),
        }

    def weights(prefix, count):
        return {f"{prefix}{index}": share for index, share in enumerate(rng.dirichlet(np.ones(count)).tolist())}

    document = {
        "tasks": {f"m{index}": tables() for index in range(tasks)},
        "groups": {f"z{index}": weights("m", tasks) for index in range(groups)},
    }
    return document | {"group_weights": weights("z", groups)} | keys


def operators(seed, xi):
    model = ModelFile(**random_model(seed, groups=3, tasks=4, actions=3, discount=0.8)).model()
    nodes = grid_nodes(model, 3)
    return {name: BellmanOperator(model, nodes, formulation, xi) for name, formulation in FORMULATIONS.items()}, len(
        nodes.states
    )


def assert_ordered(values):
    for higher, lower in (("nominal", "gdr"), ("gdr", "gr"), ("gr", "r"), ("gdr", "dr"), ("dr", "r")):
        assert np.all(values[higher] >= values[lower] - 1e-5), (higher, lower)


def test_appendix_as_bandit(capsys):
    main(["solve", str(ROOT / "docs/examples/bandit.yaml"), "--xi", "0.2", "--json"])
    found = {
        name: (round(solution["value"], 9), solution["policy"])
        for name, solution in json.loads(capsys.readouterr().out).items()
    }
    assert found == {
        "gdr": (5.28, [1, 0]),
        "dr": (5, [0, 1]),
        "gr": (5, [0, 1]),
        "r": (5, [0, 1]),
        "nominal": (8.8, [1, 0]),
    }


def test_mixes_its_actions_where_that_is_better():
    pennies = {f"m{side}": {"rewards": [[side, 1 - side]], "transitions": [[[1], [1]]]} for side in (0, 1)}
    found = solve({"discount": 0.9, "tasks": pennies, "groups": {"a": ["m0"], "b": ["m1"]}})["gdr"]
    assert found["policy"] == pytest.approx([0.5, 0.5]) and found["value"] == pytest.approx(5, rel=1e-5)


@given(seeds, budgets)
@settings(max_examples=15)
def test_lemma_1_the_operator_is_a_contraction(seed, xi):
    by_name, count = operators(seed, xi)
    first, second = 5 * np.random.default_rng(seed).normal(size=(2, count))
    for operator in by_name.values():
        assert (
            np.abs(operator.optimality(first)[0] - operator.optimality(second)[0]).max()
            <= 0.8 * np.abs(first - second).max() + 1e-7
        )


@given(seeds, budgets, st.integers(2, 8), st.integers(2, 8))
def test_proposition_3_the_group_set_projects_into_the_task_set(seed, xi, groups, tasks):
    rng = np.random.default_rng(seed)
    mixing, beliefs = rng.dirichlet(np.full(tasks, 0.3), groups), rng.dirichlet(np.ones(groups), 50)
    corners = worst_mixture(rng.normal(size=beliefs.shape), beliefs, xi)
    assert (np.abs(corners @ mixing - beliefs @ mixing).sum(1) / 2 <= xi + 1e-12).all()


@given(seeds, budgets)
def test_theorem_2_orders_the_values_of_any_policy(seed, xi):
    by_name, count = operators(seed, xi)
    policies, values = np.random.default_rng(seed).dirichlet(np.ones(3), count), dict.fromkeys(by_name, np.zeros(count))
    for _ in range(5):
        values = {name: operator.expectation(values[name], policies) for name, operator in by_name.items()}
        assert_ordered(values)


@given(seeds, budgets)
@settings(max_examples=10)
def test_theorem_3_orders_the_optimal_values_which_are_fixed_points(seed, xi):
    by_name, _ = operators(seed, xi)
    values = {name: operator.solve()[0] for name, operator in by_name.items()}
    assert_ordered(values)
    for name, operator in by_name.items():
        np.testing.assert_allclose(operator.optimality(values[name])[0], values[name], atol=1e-5)


def brute_force(model, name, xi, belief, state, steps):
    """Recursion over every history, with the game at each solved over a list of the set's corners."""
    if steps == 0:
        return 0.0
    mixing, payoffs = model.tasks.task_weights, model.rewards[:, state].copy()
    for action, following in np.ndindex(model.transitions.shape[2:]):
        chances = model.transitions[:, state, action, following]
        joint = belief * (mixing @ chances)
        payoffs[:, action] += (
            model.discount * chances * brute_force(model, name, xi, joint / joint.sum(), following, steps - 1)
        )

    def corners(center):
        for *givers, taker in itertools.permutations(range(len(center))):
            point, left = center.copy(), xi
            for giver in givers:
                moved = min(left, point[giver])
                point[giver], point[taker], left = point[giver] - moved, point[taker] + moved, left - moved
            yield point

    sets = {
        "gdr": list(corners(belief)) @ mixing,
        "dr": list(corners(belief @ mixing)),
        "gr": mixing,
        "r": np.eye(len(payoffs)),
        "nominal": [belief @ mixing],
    }
    against, actions = np.array(sets[name]) @ payoffs, payoffs.shape[1]
    limits, bounds = np.hstack([-against, np.ones((len(against), 1))]), [(0, 1)] * actions + [(None, None)]
    return -linprog([0] * actions + [-1], limits, np.zeros(len(against)), [[1] * actions + [0]], [1], bounds).fun


@given(seeds, budgets, st.integers(2, 3))
@settings(max_examples=10)
def test_agrees_with_brute_force_exactly_and_on_a_grid(seed, xi, groups):
    document = random_model(seed, groups=groups, horizon=3, discount=0.9, xi=xi)
    model, exact, gridded = ModelFile(**document).model(), solve(document), solve(document | {"resolution": 16})
    for name in FORMULATIONS:
        expected = brute_force(model, name, xi, model.tasks.group_weights, 0, 3)
        assert exact[name]["value"] == pytest.approx(expected, abs=1e-6) and exact[name]["grid_error"] == 0
        assert gridded[name]["value"] == pytest.approx(expected, abs=0.05)


def test_an_infinite_horizon_is_the_limit_of_finite_ones():
    document = random_model(1, discount=0.5, resolution=10)
    for endless, long in zip(solve(document).values(), solve(document | {"horizon": 30}).values(), strict=True):
        assert endless["state_values"] == pytest.approx(long["state_values"], abs=1e-5)


@given(seeds, st.integers(2, 5), st.integers(1, 6))
def test_interpolation_is_a_mixture_that_gives_back_the_belief(seed, groups, resolution):
    grid = grid_nodes(ModelFile(**random_model(0, groups=groups, states=1, discount=0.5)).model(), resolution).beliefs[
        1:
    ]
    beliefs = np.vstack([np.random.default_rng(seed).dirichlet(np.full(groups, 0.3), 20), grid])
    points, weights = interpolation(beliefs, resolution)
    assert weights.min() >= 0
    np.testing.assert_allclose(np.einsum("bc,bcz->bz", weights, grid[points]), beliefs, atol=1e-9)


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (random_model(0, groups=8, discount=0.9, resolution=100), "the limit for tables"),
        (random_model(0, groups=201, discount=0.9), "at most 200"),
        (random_model(0), "give a horizon"),
        (random_model(0, horizon=10**6), "horizon: must be less than or equal to 1000"),
        (
            random_model(0, tasks=1, horizon=1) | {"tasks": {"m0": {"rewards": [[1]], "transitions": [[[0.5]]]}}},
            r"m0.transitions\[0\]\[0\]",
        ),
        (
            random_model(0, tasks=1, horizon=1) | {"tasks": {"m0": {"rewards": [[1], [1, 2]], "transitions": []}}},
            "m0.rewards: needs 2 states",
        ),
        (
            random_model(0, tasks=1, horizon=1) | {"tasks": {"m0": {"reward": [[1]], "transitions": []}}},
            "did you mean 'rewards'",
        ),
    ],
)
def test_refusals(document, message):
    with pytest.raises(InputError, match=message):
        solve(document)


def with_rewards(document, change):
    tasks = document["tasks"].items()
    return document | {
        "tasks": {name: task | {"rewards": change(np.array(task["rewards"])).tolist()} for name, task in tasks}
    }


def bandit(rewards, **keys):
    """One state, and a group for each task."""
    tasks = {f"m{index}": {"rewards": [row], "transitions": [[[1]] * len(row)]} for index, row in enumerate(rewards)}
    return {"tasks": tasks, "groups": {name: [name] for name in tasks}} | keys


@pytest.mark.parametrize("keys", [{"horizon": 3}, {"discount": 0.5, "resolution": 3}])
def test_the_units_of_rewards_change_nothing_else(keys):
    document = random_model(3, **keys)
    plain, steps = solve(document), keys.get("horizon", 2)
    for scale, offset in ((1e-310, 0), (1e307, 0), (1, 1e9)):
        found = solve(with_rewards(document, lambda rewards: rewards * scale + offset))  # noqa: B023
        for name, expected in plain.items():
            assert (found[name]["value"] - steps * offset) / scale == pytest.approx(expected["value"], abs=1e-5)
            assert found[name]["policy"] == pytest.approx(expected["policy"], abs=1e-4)
            assert found[name]["grid_error"] / scale == pytest.approx(expected["grid_error"], abs=1e-5)


@pytest.mark.parametrize("penalty", [-1e9, -1e300])
@pytest.mark.parametrize("keys", [{"horizon": 10}, {"discount": 0.9}])
def test_a_ruinous_action_hides_no_other(penalty, keys):
    found = solve(bandit([[0, 1, penalty], [1, 0, 3]], **keys))
    for name in ("gdr", "dr", "gr", "r", "nominal"):
        assert found[name]["value"] == pytest.approx(5, rel=1e-6)
    assert found["gdr"]["policy"] == pytest.approx([0.5, 0.5, 0], abs=1e-6)


def test_a_huge_reward_is_summed_if_a_float_can_hold_it():
    found = solve(bandit([[1e308, 5], [0, 5]], horizon=2))
    assert (found["gdr"]["value"], found["nominal"]["value"]) == pytest.approx((6e307, 1e308))
    assert found["gr"]["value"] == pytest.approx(10)
    with pytest.raises(InputError, match="rewards: they add up to more than a float can hold"):
        solve(bandit([[1e308, 5], [0, 5]], horizon=5))


@pytest.mark.parametrize("seed", range(3))
def test_grid_error_covers_the_true_error_on_the_coarsest_grids_too(seed):
    document = random_model(seed, groups=3, horizon=4, xi=0.1)
    exact = solve(document)
    for resolution in (1, 2, 3, 9):
        for name, found in solve(document | {"resolution": resolution}).items():
            assert abs(found["value"] - exact[name]["value"]) <= found["grid_error"] + 1e-8
            assert found["resolution"] == (None if name in ("gr", "r") else resolution)


@pytest.mark.parametrize(("groups", "resolution"), [(2, None), (3, 12)])
def test_the_default_grid_is_refined_until_it_settles_or_is_the_finest_that_fits(groups, resolution, monkeypatch):
    document = random_model(1, groups=groups, horizon=6, xi=0.05)
    exact = solve(document)["gdr"]
    monkeypatch.setattr(solving, "MOST_NODES", 200 if resolution else 2000)
    found = solve(document)["gdr"]
    assert exact["resolution"] is None and found["resolution"] == (resolution or found["resolution"])
    assert found["value"] == pytest.approx(exact["value"], abs=1e-2 if resolution else 1e-4)


@pytest.mark.parametrize("keys", [{"horizon": 2}, {"discount": 0.5}, {"discount": 0.5, "resolution": 5}])
def test_a_single_group_is_solved_exactly(keys):
    file = ModelFile(**bandit([[4, 1], [0, 1]], xi=0.2, **keys))
    found = solving.solve_file(file.model_copy(update={"groups": {"all": {"m0": 1, "m1": 1}}}))
    expected = {"gdr": 4, "dr": 2.4, "gr": 4, "r": 2, "nominal": 4}
    assert {name: solution["value"] for name, solution in found.items()} == pytest.approx(expected)
    assert {(solution["resolution"], solution["grid_error"]) for solution in found.values()} == {(None, 0)}
