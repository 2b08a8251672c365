import numpy as np
import pytest
from helpers import cart, guess
from hypothesis import given
from hypothesis import strategies as st

from gdr_rllib import load_experiment
from gdr_rllib.beliefs.estimator import BeliefQuality
from gdr_rllib.beliefs.filter import BeliefTracker
from gdr_rllib.beliefs.sources import Beliefs, BeliefSource, SimulatedReports
from gdr_rllib.envs.pool import TaskPool
from gdr_rllib.sampling.hlmdp import LatentEnvs

FOUR_GROUPS = guess(groups={name: ["zero"] for name in "abcd"})


def simulated(document, steps, *, size=1, noise="flicker", level=0.0):
    """The beliefs of `size` episodes of group 0."""
    beliefs = Beliefs(load_experiment(document), BeliefSource("simulated", noise, level), size=size, estimator=None)
    for row in range(size):
        beliefs.begin(row, 0, np.random.default_rng(row), exact=False)
    for _ in range(steps):
        beliefs.update(np.arange(size), None)
    return beliefs.values


def test_appendix_ds_filter_by_hand():
    reliable = FOUR_GROUPS | {"simulated_belief": {"peak": 0.7, "reliability": 1.0}}
    np.testing.assert_allclose(simulated(reliable, 0), [[0.25] * 4])
    np.testing.assert_allclose(simulated(reliable, 1), [[0.7, 0.1, 0.1, 0.1]], rtol=1e-6)
    np.testing.assert_allclose(simulated(reliable, 2), np.array([[49, 1, 1, 1]]) / 52, rtol=1e-6)


@pytest.mark.parametrize("level", [0.0, 1.0])
def test_ten_thousand_steps_give_no_nan(level):
    beliefs = simulated(FOUR_GROUPS, 10_000, size=4, level=level)
    np.testing.assert_allclose(beliefs.sum(1), 1, rtol=1e-6)


def test_flicker_noise_has_the_papers_two_layers_of_chance():
    reports = SimulatedReports(BeliefSource("simulated", "flicker", 0.5), size=1, groups=4, reliability=0.8)
    reports.begin(0, 2, np.random.default_rng(0))
    drawn = [reports.next(np.array([0]))[0] for _ in range(20_000)]
    true_index = 0.5 + 0.5 / 4
    np.testing.assert_allclose(np.bincount(drawn)[2] / 20_000, 0.8 * true_index + 0.2 / 4, atol=0.01)


@pytest.mark.parametrize(("noise", "share_right"), [("flicker", 1.0), ("stuck", 0.4 + 0.6 / 4), ("wrong", 0.4)])
def test_stuck_noise_is_confidently_wrong_for_whole_episodes(noise, share_right):
    beliefs = simulated(FOUR_GROUPS, 150, size=1000, noise=noise, level=0.6)
    assert np.median(beliefs.max(1)) > 0.999
    assert (beliefs.argmax(1) == 0).mean() == pytest.approx(share_right, abs=0.04)


@pytest.mark.parametrize(
    ("method", "seen"), [("gdr", [0, 1]), ("state-r", [0, 1]), ("no-belief", [0, 0]), ("dr", [0, 0.25, 0.75])]
)
def test_what_each_method_sees(method, seen):
    tasks = {"a": {"target": 0}, "b": {"target": 1}, "c": {"target": 1}}
    document = guess(method=method, tasks=tasks, groups={"x": {"a": 0.5, "b": 0.5}, "y": {"b": 0.25, "c": 0.75}})
    envs = LatentEnvs(TaskPool(load_experiment(document)), BeliefSource("exact"), size=1)
    envs.begin(0, np.random.default_rng(0), group=1)
    assert envs.observations()[0, 1:].tolist() == seen


@pytest.mark.parametrize("kind", ["learned", "custom", "fused"])
def test_the_true_group_does_not_reach_an_inferred_belief(kind, cart_run):
    """Two groups of the same task give the same observations, and so must give the same beliefs."""
    from gdr_rllib.deploy.agent_state import AgentState

    document = cart(groups={"a": ["forward"], "b": ["forward"]}, likelihood="tiny_envs:cart_likelihood")
    envs = LatentEnvs(
        TaskPool(load_experiment(document)), BeliefSource(kind), size=2, estimator=AgentState.load(cart_run).estimator
    )
    for row in (0, 1):
        envs.begin(row, np.random.default_rng(0), group=row)
    for _ in range(10):
        np.testing.assert_allclose(*envs.observations(), atol=1e-6)
        envs.step(np.full((2, 1), 0.5, np.float32), np.arange(2))
    assert envs.beliefs.values[1, 0] > 0.9


@given(st.integers(0, 999), st.integers(2, 8), st.floats(0.1, 1e4))
def test_the_tracker_always_holds_a_distribution(seed, groups, scale):
    rng, tracker = np.random.default_rng(seed), BeliefTracker(batch=3, groups=groups, floor=1e-3)
    for _ in range(20):
        tracker.update(*(scale * rng.normal(size=(2, 3, groups))))
        assert (tracker.belief() >= 0).all()
        np.testing.assert_allclose(tracker.belief().sum(1), 1)


def track(steps):
    tracker = BeliefTracker(batch=1, groups=2, floor=1e-3)
    for learned, hint in steps:
        tracker.update(np.log([learned]), None if hint is None else np.log([hint]))
    return tracker.belief()[0]


def test_the_tracker_recovers_from_a_change_of_group_however_long_it_was_sure():
    assert track([([0.9, 0.1], None)] * 1000 + [([0.1, 0.9], None)] * 6)[1] > 0.95


def test_a_hint_is_followed_until_the_observations_contradict_it():
    silent, telling, hint = [0.5, 0.5], [0.999, 0.001], [0.2, 0.8]
    assert track([(silent, hint)] * 5)[1] > 0.7
    assert track([(silent, hint)] * 5 + [(telling, hint)] * 2 + [(silent, hint)] * 30)[0] > 0.95


def test_belief_quality_by_hand():
    quality = BeliefQuality.of(np.array([[0.9, 0.1], [0.9, 0.1], [0.5, 0.5], [0.3, 0.7]]), np.array([0, 1, 0, 1]))
    assert quality.accuracy == pytest.approx((1 + 0 + 0.5 + 1) / 4)
    assert quality.belief_error == pytest.approx((0.1 + 0.9 + 0.5 + 0.3) / 4)
    assert quality.calibration_error == pytest.approx((0.8 + 0 + 0.3) / 4)
