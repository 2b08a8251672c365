import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

from gdr_rllib import InputError, worst_case_belief
from gdr_rllib.robust.adversary import Adversary, autograd_probe
from gdr_rllib.robust.ambiguity import AmbiguitySet, MaxNormBall

seeds, group_counts, budgets = st.integers(0, 2**31), st.integers(2, 18), st.floats(0, 1, width=32)


def random_beliefs(rng, rows, groups):
    """Vague, sharp and one-hot ones."""
    beliefs = np.vstack([rng.dirichlet(np.full(groups, spread), rows) for spread in (1.0, 0.1)] + [np.eye(groups)[:2]])
    return torch.from_numpy(beliefs)


def linear_programme(values, belief, xi):
    """Over [p, t] with t >= |p - b|."""
    groups, identity = len(belief), np.eye(len(belief))
    limits = np.block([[identity, -identity], [-identity, -identity], [np.zeros(groups), np.ones(groups)]])
    bounds = np.concatenate([belief, -belief, [2 * xi]])
    return linprog(np.append(values, np.zeros(groups)), limits, bounds, [[1] * groups + [0] * groups], [1]).fun


@given(seeds, group_counts, budgets)
def test_equals_a_linear_programme_on_linear_values(seed, groups, xi):
    rng = np.random.default_rng(seed)
    beliefs = random_beliefs(rng, 2, groups)
    values = torch.from_numpy(rng.normal(size=beliefs.shape))
    found = (worst_case_belief(lambda p: (p * values).sum(1), beliefs, xi) * values).sum(1)
    expected = [linear_programme(row.numpy(), belief.numpy(), xi) for row, belief in zip(values, beliefs, strict=True)]
    np.testing.assert_allclose(found, expected, atol=1e-6)


@given(seeds, group_counts, budgets, st.sampled_from(["frank-wolfe", "sign"]))
def test_stays_in_the_set_and_never_raises_the_value(seed, groups, xi, search):
    rng = np.random.default_rng(seed)
    beliefs = random_beliefs(rng, 8, groups).float()
    weights = torch.from_numpy(rng.normal(size=(groups, 5))).float()

    def value(p):
        return (7 * p @ weights).sin().sum(1)

    worst = worst_case_belief(value, beliefs, xi, search=search)
    assert (worst >= 0).all()
    np.testing.assert_allclose(worst.sum(1), 1, atol=1e-5)
    assert ((worst - beliefs).abs().sum(1) / 2 <= xi + 1e-5).all()
    assert (value(worst) <= value(beliefs)).all()


@pytest.mark.parametrize("groups", [2, 3, 6, 18])
def test_finds_a_minimum_inside_the_set(groups):
    rng = np.random.default_rng(0)
    beliefs, others = (torch.from_numpy(rng.dirichlet(np.ones(groups), 64)) for _ in range(2))
    bottoms = 0.85 * beliefs + 0.15 * others

    def value(p):
        return (p - bottoms).square().sum(1)

    assert value(worst_case_belief(value, beliefs, 0.2)).mean() < 0.05 * value(beliefs).mean()


def test_the_training_default_also_looks_inside_the_set():
    beliefs = torch.tensor([[1.0, 0.0, 0.0]] * 4)

    def value(p):
        return (p[:, 0] - 0.9).square()

    attack = Adversary(0.4).attack(autograd_probe(value), beliefs)
    np.testing.assert_allclose(attack.point[:, 0], 0.9, atol=1e-5)


def test_the_sign_search_steps_downhill():
    beliefs = torch.full((16, 2), 0.5)
    worst = worst_case_belief(lambda p: p[:, 0] - p[:, 1], beliefs, 0.2, search="sign", steps=50)
    np.testing.assert_allclose(worst, [[0.3, 0.7]] * 16, atol=1e-5)


@pytest.mark.parametrize("search", ["frank-wolfe", "sign"])
def test_state_r_moves_the_state_within_its_box(search):
    probe = autograd_probe(lambda state: state @ torch.tensor([1.0, -1.0]))
    attack = Adversary(0.1, MaxNormBall, "state", search, steps=10).attack(probe, torch.tensor([[1.0, 2.0]]))
    np.testing.assert_allclose(attack.point, [[0.9, 2.1]], atol=1e-6)


class Contamination(AmbiguitySet):
    def lowest_corner(self, gradient):
        return self.center.lerp(torch.eye(gradient.shape[1], dtype=gradient.dtype)[gradient.argmin(1)], self.radius)


@given(seeds, st.sampled_from([2, 3, 7]), budgets)
def test_every_number_of_groups_is_searched_in_the_set_that_was_given(seed, groups, xi):
    rng = np.random.default_rng(seed)
    beliefs = torch.from_numpy(rng.dirichlet(np.full(groups, 5.0), 8))
    values = torch.from_numpy(rng.normal(size=beliefs.shape))
    attack = Adversary(xi, Contamination).attack(autograd_probe(lambda p: (p * values).sum(1)), beliefs)
    np.testing.assert_allclose(attack.value, (1 - xi) * attack.nominal_value + xi * values.amin(1), atol=1e-9)


def test_leaks_no_gradient_and_works_without_one():
    network, beliefs = torch.nn.Linear(3, 1), torch.full((4, 3), 1 / 3, requires_grad=True)
    with torch.no_grad():
        worst = worst_case_belief(lambda p: network(p)[:, 0], beliefs, 0.2)
    assert not worst.requires_grad
    assert network.weight.grad is None and beliefs.grad is None
    assert not torch.equal(worst, beliefs)


@pytest.mark.parametrize(
    ("belief", "xi", "message"),
    [
        ([[0.5, 0.5]], 1.5, "xi"),
        ([[0.5, 0.5]], float("nan"), "xi"),
        ([0.5, 0.5], 0.1, "shape"),
        ([[0.5, 0.9]], 0.1, "sum to 1"),
    ],
)
def test_refuses_bad_arguments(belief, xi, message):
    with pytest.raises(InputError, match=message):
        worst_case_belief(lambda p: p[:, 0], torch.tensor(belief), xi)
