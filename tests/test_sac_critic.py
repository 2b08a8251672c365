"""SAC's critic over bins, and its prioritised replay."""

import numpy as np
import pytest
import torch
from helpers import built, cart, guess, run_to_end
from hypothesis import given
from hypothesis import strategies as st
from test_losses import learn, make, one_step, set_linear

import gdr_rllib
from gdr_rllib.algorithms.sac.priorities import Priorities
from gdr_rllib.algorithms.sac.value_bins import ValueBins
from gdr_rllib.errors import InputError

BOTH = {"value_bins": 51, "priority": 0.7}


@given(count=st.integers(51, 301), gamma=st.floats(0, 0.999), largest=st.floats(1, 1e4), share=st.floats(-1, 1))
def test_the_bins_keep_the_mean_of_any_value_that_the_rewards_allow(count, gamma, largest, share):
    bins, bound = ValueBins(count, gamma=gamma), largest / (1 - gamma)
    bins.fit(torch.tensor(largest))
    shares = bins.shares(torch.tensor([share * bound]))
    assert float(shares.sum()) == pytest.approx(1)
    assert float(bins.mean(shares.clamp(min=0).log())) == pytest.approx(share * bound, abs=2e-4 * bound)


def test_the_loss_is_least_at_the_mean_of_the_targets_however_they_are_spread():
    bins, targets = ValueBins(51, gamma=0.9), torch.tensor([9.0, 9.0, 9.0, -7.0])
    bins.fit(torch.tensor(1.0))
    logits = bins.shares(targets).mean(0, keepdim=True).clamp(min=1e-30).log().requires_grad_()
    (slope,) = torch.autograd.grad(bins.loss(logits.expand(4, -1), targets), logits)
    assert slope.abs().max() < 1e-6
    assert bins.mean(logits).item() == pytest.approx(5, abs=1e-3)


@pytest.mark.parametrize("unit", [1e-3, 1e3])
def test_the_bins_reach_as_far_as_the_largest_reward_in_any_unit(unit):
    learner = make("sac", value_bins=51, standardize=True)
    for reward in (-7 * unit, unit):
        learner.networks.reward_moments.add(torch.tensor([[reward]]))
        learn(learner, one_step(reward=reward, action=[0.0]), 0.0, updates=8)
    assert float(learner.networks.bins.limit) == pytest.approx(1.1 * 10 * 7 / 5)


def test_rows_are_drawn_by_their_priority():
    priorities = Priorities(10, 0.5, torch.device("cpu"))
    priorities.add(torch.arange(4))
    priorities.update(torch.tensor([0, 1, 1, 2]), torch.tensor([0.01, 16, 4, 36]))
    drawn = priorities.draw(20_000, 4, torch.Generator().manual_seed(0))
    wanted = np.sqrt([1, 16, 36, 10])
    assert np.bincount(drawn) / len(drawn) == pytest.approx(wanted / wanted.sum(), abs=0.01)


def test_a_replayed_row_keeps_the_error_of_the_critic_on_it():
    learner = make("sac", hidden=[4], priority=0.7)
    set_linear(learner.networks.critics[0], [[1, 2, 4, 4]])
    metrics = learn(learner, one_step(reward=1, action=[0.25], terminated=True), 0.0)
    assert learner.whole_state()["priorities"]["errors"] == pytest.approx([5 - 1])
    assert "errors" not in metrics


@pytest.mark.parametrize("method", ["gdr", "gdr-live"])
def test_it_learns_what_only_the_belief_solves(method):
    with built(guess("sac", method=method, steps=4096, training=BOTH)) as algorithm:
        run_to_end(algorithm)
        assert algorithm.progress.best.score > 7


def test_a_restored_run_goes_on_exactly(tmp_path):
    document = cart(method="gdr-live", steps=3072, training=BOTH)
    with built(document) as first, built(document) as second:
        first.train()
        assert not first.finished
        second.restore_from_path(first.save_to_path(tmp_path))
        for algorithm in (first, second):
            run_to_end(algorithm)
        np.testing.assert_equal(*(own.get_state()["learner"]["networks"] for own in (first, second)))


def test_a_run_can_take_up_priorities_and_not_bins():
    with built(cart(steps=512)) as plain:
        plain.train()
        with built(cart(steps=1024, training={"priority": 0.7})) as prioritised:
            prioritised.set_state(plain.get_state())
            run_to_end(prioritised)
            assert np.median(prioritised.get_state()["learner"]["priorities"]["errors"]) < 1
        with built(cart(training=BOTH)) as binned, pytest.raises(InputError, match="value_bins None"):
            binned.set_state(plain.get_state())


@pytest.mark.parametrize(("training", "cause"), [({"gamma": 1}, "gamma below 1"), ({"huber_delta": 1}, "huber_delta")])
def test_what_bins_cannot_work_with_is_refused(training, cause):
    with pytest.raises(InputError, match=cause):
        gdr_rllib.load_experiment(guess("sac", training=BOTH | training))
