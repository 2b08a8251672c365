"""Each loss against a case worked by hand."""

import math

import numpy as np
import pytest
import torch
from gymnasium import spaces
from helpers import guess, learner_of
from hypothesis import given
from hypothesis import strategies as st
from torch import distributions

from gdr_rllib.algorithms.learner import UpdateRequest
from gdr_rllib.algorithms.off_policy import critic_loss
from gdr_rllib.algorithms.ppo.loss import importance_weights, robust_advantages, value_targets
from gdr_rllib.algorithms.replay import Replay, Transitions, holds_bytes, n_step_transitions, row_bytes
from gdr_rllib.envs.gym_spaces import describe_spaces
from gdr_rllib.networks.heads import Categorical, Gaussian, squashed_sample
from gdr_rllib.networks.optimizer import Adam
from gdr_rllib.networks.scaling import Moments
from gdr_rllib.sampling.fragment import Fragment


def make(algorithm, *, continuous=False, **keys):
    """Its rates are 0, so no weight moves. Observations are [one state, two beliefs]."""
    plain = {"precision": "float32", "standardize": False, "grad_clip": None, "layer_norm": False, "activation": "relu"}
    plain |= {"learning_starts": 0, "updates_per_step": 1, "gamma": 0.9, "batch_size": 4}
    env_kwargs = {"continuous": continuous or algorithm == "sac"}
    return learner_of(guess(algorithm, training=plain | keys, env_kwargs=env_kwargs, pretrain_steps=0))


@torch.no_grad()
def set_linear(network, weights, biases=0.0):
    """Makes a network of one hidden layer compute `weights @ x + biases`, for x >= 0."""
    hidden, inputs = network.body[0], len(weights[0])
    hidden.weight.copy_(torch.eye(*hidden.weight.shape)), hidden.bias.zero_()
    network.output.weight.zero_()[:, :inputs] = torch.tensor(weights, dtype=torch.float32)
    network.output.bias[:] = torch.tensor(biases)


def one_step(*, reward, terminated=False, truncated=False, action=0):
    """From state 1 with belief (0.5, 0.5) to state 2 with belief (0.9, 0.1)."""
    columns = [1, 0.5, 0.5], action, float(reward), [2, 0.9, 0.1], terminated, truncated, 0.0, [], []
    return Fragment(*(torch.tensor([[column]]) for column in columns))


def learn(learner, fragment, xi, updates=1):
    learner.attack.prepare(xi, 1, seed=0)
    return learner.learn(fragment, UpdateRequest(learner.updates + updates, updates, xi))


@pytest.mark.parametrize(
    ("xi", "ending", "target"),
    [
        (0.0, {}, 1 + 0.9 * 11),  # V = max(2 + 10 * 0.9, 20 * 0.1)
        (0.2, {}, 1 + 0.9 * 9),  # the belief drops to (0.7, 0.3): max(2 + 7, 6)
        (0.2, {"truncated": True}, 1 + 0.9 * 9),
        (0.2, {"terminated": True}, 1),
    ],
)
def test_dqn_loss_by_hand(xi, ending, target):
    learner = make("dqn", hidden=[3])
    set_linear(learner.networks.target, [[1, 10, 0], [0, 0, 20]])
    set_linear(learner.networks.policy.network, [[1, 2, 4], [0, 0, 0]])  # Q(b, s, 0) = 1 + 1 + 2
    assert learn(learner, one_step(reward=1, **ending), xi)["critic_loss"] == pytest.approx((4 - target) ** 2, rel=1e-5)


@pytest.mark.parametrize(("share_of_run", "gamma"), [(0, 0.9**4), (0.3, 0.9**2), (0.6, 0.9), (2, 0.9)])
@pytest.mark.parametrize("terminated", [False, True])
def test_the_horizon_grows_from_gamma_start(share_of_run, gamma, terminated):
    learner = make("dqn", hidden=[3], gamma_start=0.9**4)
    set_linear(learner.networks.target, [[1, 10, 0], [0, 0, 20]])
    set_linear(learner.networks.policy.network, [[1, 2, 4], [0, 0, 0]])
    learner.experiment = learner.experiment.model_copy(update={"steps": 1 / share_of_run if share_of_run else 10**12})
    loss = learn(learner, one_step(reward=1, terminated=terminated), 0.0)["critic_loss"]
    assert loss == pytest.approx((4 - (1 + gamma * 11 * (not terminated))) ** 2, rel=1e-5)


@pytest.mark.parametrize("gammas", [{"gamma_start": 0.95}, {"gamma_start": 0.9, "gamma": 1}])
def test_a_horizon_that_cannot_grow_is_refused(gammas):
    with pytest.raises(ValueError, match="must be below gamma"):
        make("dqn", **gammas)


def test_the_huber_loss_by_hand():
    assert critic_loss(torch.tensor([1.0, -5.0]), torch.zeros(2), 2.0) == (1 + (2 * 2 * 5 - 2**2)) / 2


def test_sac_losses_by_hand(monkeypatch):
    learner = make("sac", hidden=[4], initial_alpha=0.5)
    networks = learner.networks
    monkeypatch.setattr(learner, "noise", lambda rows: {"noise": torch.ones(rows, 1)})
    set_linear(networks.policy.network, [[0, 0, 0], [0, 0, 0]], [0.0, math.log(0.5)])  # so the action is tanh(0.5)
    set_linear(networks.targets[0], [[1, 10, 0, 2]])
    set_linear(networks.targets[1], [[1, 10, 0, 2]], 3.0)
    set_linear(networks.critics[0], [[1, 2, 4, 4]])
    set_linear(networks.critics[1], [[0, 0, 0, 0]], 7.0)
    metrics = learn(learner, one_step(reward=1, action=[0.25]), 0.2)

    action = math.tanh(0.5)
    log_density = -0.5 - math.log(0.5) - 0.5 * math.log(2 * math.pi) - math.log(1 - action**2)
    target = 1 + 0.9 * (2 + 10 * 0.7 + 2 * action - 0.5 * log_density)
    assert metrics["critic_loss"] == pytest.approx(((5 - target) ** 2 + (7 - target) ** 2) / 2, rel=1e-5)
    assert metrics["actor_loss"] == pytest.approx(0.5 * log_density - (4 + 4 * action), rel=1e-5)
    assert metrics["value_drop"] == pytest.approx(2, rel=1e-5)
    # After one step, Adam's first moment is a tenth of the gradient. Each weight gets only its own loss's.
    assert 10 * learner.optimizers["alpha"].state()["first.log_alpha"] == pytest.approx(-log_density + 1, rel=1e-5)
    assert 10 * learner.optimizers["critic"].state()["first.critics.0.output.bias"] == pytest.approx(
        5 - target, rel=1e-5
    )


def test_one_critic_is_trusted_as_it_is(monkeypatch):
    learner = make("sac", hidden=[4], initial_alpha=1e-9, critics=1)
    monkeypatch.setattr(learner, "noise", lambda rows: {"noise": torch.zeros(rows, 1)})
    (critic,), (target,) = learner.networks.critics, learner.networks.targets
    set_linear(learner.networks.policy.network, [[0, 0, 0], [0, 0, 0]], [0.0, 0.0])
    set_linear(target, [[1, 10, 0, 2]])
    set_linear(critic, [[1, 2, 4, 4]])
    metrics = learn(learner, one_step(reward=1, action=[0.25]), 0.2)
    assert metrics["critic_loss"] == pytest.approx((5 - (1 + 0.9 * (2 + 10 * 0.7))) ** 2, rel=1e-5)
    assert metrics["actor_loss"] == pytest.approx(-4, rel=1e-5)


def test_ppo_losses_by_hand():
    learner = make("ppo", hidden=[3], clip_range=0.2)
    set_linear(learner.networks.policy.network, [[0, 0, 0], [0, 0, 0]], [math.log(0.75), math.log(0.25)])
    set_linear(learner.networks.critic, [[1, 0, 0]])
    batch = {
        "obs": torch.tensor([[1.0, 1, 0], [2.0, 1, 0], [3.0, 1, 0]]),
        "actions": torch.tensor([0, 1, 1]),
        "action_logp": torch.full((3,), math.log(0.5)),
        "advantages": torch.tensor([2.0, -1.0, 4.0]),
        "value_targets": torch.tensor([1.0, 0.0, 4.0]),
    }
    metrics = learner.gradient_step(batch, ("actor", "critic"))
    # Ratios 1.5, 0.5 and 0.5: the first is clipped to 1.2, the second to 0.8, and the third not at all.
    assert metrics["actor_loss"] == pytest.approx(-(1.2 * 2 - 0.8 + 0.5 * 4) / 3)
    assert metrics["critic_loss"] == pytest.approx((0 + 4 + 1) / 3)
    assert metrics["entropy"] == pytest.approx(-0.75 * math.log(0.75) - 0.25 * math.log(0.25))


@pytest.mark.parametrize("continuous", [False, True])
def test_ppo_samples_actions_as_often_as_their_log_probabilities_say(continuous):
    policy = make("ppo", continuous=continuous, hidden=[3]).networks.policy
    set_linear(policy.network, [[0, 0, 0]] * (1 if continuous else 2), [0.3] if continuous else [1.0, 0.0])
    actions, log_probabilities = policy.explore(np.ones((20_000, 3), np.float32), np.random.default_rng(0), 0.0)
    if continuous:
        expected = distributions.Normal(0.3, math.exp(-0.5)).log_prob(torch.from_numpy(actions[:, 0]))
        assert (actions.mean(), actions.std()) == pytest.approx((0.3, math.exp(-0.5)), abs=0.01)
    else:
        expected = torch.tensor([1.0, 0.0]).log_softmax(0)[actions]
        assert (actions == 0).mean() == pytest.approx(math.e / (1 + math.e), abs=0.01)
    np.testing.assert_allclose(log_probabilities, expected, atol=1e-5)


def test_ppo_weights_each_advantage_by_how_far_the_policy_has_moved_since_it_was_sampled():
    assert importance_weights(
        torch.tensor([0.3, 0.1, 0.9]).log(), torch.full((3,), 0.2).log()
    ).tolist() == pytest.approx([1.5, 0.5, 2])
    learner = make("ppo", hidden=[3], gamma=0.0)
    set_linear(learner.networks.policy.network, [[0, 0, 0], [0, 0, 0]], [math.log(0.75), math.log(0.25)])
    set_linear(learner.networks.critic, [[0, 0, 0]])
    steps = one_step(reward=1, action=0), one_step(reward=-1, action=1)
    fragment = Fragment(*map(torch.cat, zip(*steps, strict=True)))
    columns, _ = learner.rollout(fragment._replace(log_probabilities=torch.full((2, 1), math.log(0.5))))
    assert columns["advantages"].tolist() == pytest.approx([1.5, -0.5])
    assert columns["action_logp"].exp().tolist() == pytest.approx([0.75, 0.25])


def test_ppo_bootstraps_from_each_steps_own_next_observation():
    learner = make("ppo", hidden=[3], gamma=1.0, gae_lambda=0.0)
    set_linear(learner.networks.critic, [[1, 0, 0]])
    states = torch.tensor([[[1.0, 1, 0], [2, 1, 0], [3, 1, 0]]])
    following, zeros = torch.tensor([[[2.0, 1, 0], [50, 1, 0], [70, 1, 0]]]), torch.zeros(1, 3)
    fragment = Fragment(
        states,
        zeros.long(),
        zeros,
        following,
        zeros.bool(),
        torch.tensor([[False, True, False]]),
        zeros,
        *torch.zeros(2, 1, 3, 0),
    )
    targets, (mean, std) = learner.rollout(fragment)[0]["value_targets"], learner.networks.value_moments
    assert (targets * std + mean).tolist() == pytest.approx([2, 50, 70], rel=1e-5)


@given(st.integers(0, 999), st.integers(1, 5))
def test_the_heads_agree_with_torchs_distributions(seed, entries):
    mean, log_std, noise = torch.randn(3, 8, entries, generator=torch.Generator().manual_seed(seed)).double()
    parameters, normal = (
        torch.cat([mean, log_std.clamp(max=2)], 1),
        distributions.Normal(mean, log_std.clamp(max=2).exp()),
    )
    raw, choices, choice = normal.loc + normal.scale * noise, distributions.Categorical(logits=mean), noise.argmax(1)
    squashed = normal.log_prob(raw) - distributions.TanhTransform().log_abs_det_jacobian(raw, raw.tanh())
    pairs = [
        (Gaussian(entries).log_probability(parameters, raw), normal.log_prob(raw).sum(1)),
        (Gaussian(entries).entropy(parameters), normal.entropy().sum(1)),
        (Categorical(entries).log_probability(mean, choice), choices.log_prob(choice)),
        (Categorical(entries).entropy(mean), choices.entropy()),
        (squashed_sample(parameters, noise), (raw.tanh(), squashed.sum(1))),
    ]
    for ours, theirs in pairs:
        torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("max_norm", [None, 0.5])
def test_adam_agrees_with_torchs(max_norm):
    ours, theirs = (torch.nn.Parameter(torch.ones(5)) for _ in range(2))
    optimizer, reference = Adam({"weight": ours}, max_norm=max_norm), torch.optim.Adam([theirs], lr=0.1)
    optimizer.rate.fill_(0.1)
    for gradient in torch.randn(20, 5, generator=torch.Generator().manual_seed(0)):
        optimizer.step([gradient])
        theirs.grad = gradient.clone()
        torch.nn.utils.clip_grad_norm_([theirs], max_norm or math.inf)
        reference.step()
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)


@given(st.integers(0, 999), st.lists(st.integers(1, 20), min_size=1, max_size=6))
def test_running_moments_are_those_of_all_rows(seed, sizes):
    rows, moments = 1e4 + torch.randn(sum(sizes), 3, generator=torch.Generator().manual_seed(seed)), Moments(3)
    for part in rows.split(sizes):
        moments.add(part)
    torch.testing.assert_close((moments.variance, moments.mean), torch.var_mean(rows.double(), 0, correction=0))


def test_robust_advantages_by_hand_ignore_bootstrap_rows():
    found = robust_advantages(
        torch.tensor([3.0, 5.0, 99.0]), torch.tensor([0.0, 4.0, 0.0]), torch.tensor([True, True, False])
    )
    assert found.tolist() == [1, -1, 0]


def three_episodes():
    """One sub-environment: steps 0 and 1 end in termination, 2 in truncation, and 3 and 4 are cut by the fragment."""
    steps = torch.arange(5.0)[None]
    return Fragment(
        steps[..., None],
        steps.long(),
        steps + 1,
        10 * (steps[..., None] + 1),
        steps == 1,
        steps == 2,
        0 * steps,
        -steps[..., None],
        -steps[..., None] - 1,
    )


def test_gae_bootstraps_on_truncation_but_not_on_termination():
    fragment = three_episodes()
    targets = value_targets(fragment, torch.zeros(1, 5), fragment.next_observations[..., 0], gamma=0.5, gae_lambda=0.5)
    assert targets.tolist() == [[1 + 5 + 0.25 * 2, 2, 3 + 15, 4 + 20 + 0.25 * 30, 5 + 25]]


def test_n_step_returns_stop_at_the_ends_of_episodes_and_fragments():
    rows = n_step_transitions(three_episodes(), gamma=0.5, n_step=3)
    assert rows.rewards[:, 0].tolist() == [2, 2, 3, 6.5, 5]
    assert rows.discounts[:, 0].tolist() == [0, 0, 0.5, 0.25, 0.5]
    assert rows.next_observations[:, 0].tolist() == [20, 20, 30, 50, 50]
    assert rows.next_privileged[:, 0].tolist() == [-2, -2, -3, -5, -5]


def test_replay_keeps_the_newest_rows():
    fields = holds_bytes(describe_spaces(spaces.Box(0, 1, (1,)), spaces.Discrete(2)), inputs=1, privileged=1)
    replay = Replay(5, fields, torch.device("cpu"))
    for start, stop in ((0, 3), (3, 7), (7, 19), (19, 21)):
        replay.add(Transitions(*[torch.arange(start, stop).float()[:, None]] * 7))
        drawn = replay.at(replay.draw(200, torch.Generator()))
        assert set(drawn.rewards[:, 0].tolist()) == set(range(max(0, stop - 5), stop))


def test_replay_keeps_pixels_as_bytes_and_gives_rows_back_whole():
    space = spaces.Dict(a=spaces.Box(0, 1, (1,)), b=spaces.Box(0, 255, (4, 5), np.uint8), c=spaces.Box(0, 1, (1,)))
    fields = holds_bytes(describe_spaces(space, spaces.Discrete(2)), inputs=24)
    replay, (first, second) = Replay(3, fields, torch.device("cpu")), torch.rand(2, 3, 24)
    first[:, 1:21], second[:, 1:21] = torch.randint(256, (2, 3, 20))
    rows = Transitions(first, *torch.rand(3, 3, 1), second, *torch.zeros(2, 3, 0))
    torch.testing.assert_close(replay.at(replay.add(rows)), rows)
    assert sum(replay.state()[ring][0].nbytes for ring in ("rows", "bytes")) == row_bytes(fields) == 40 + 4 * 11


def test_rescaling_ppos_critic_keeps_its_values():
    networks, batch = make("ppo").networks, {"obs": torch.randn(8, 3)}
    before = networks.compute_values(batch)
    networks.follow_returns(torch.tensor([200.0, 50.0]), share=0.5)
    torch.testing.assert_close(networks.compute_values(batch), before, atol=1e-3, rtol=0)


def test_polyak_averaging_compounds_over_the_target_period():
    learner = make("sac", tau=0.1, target_period=2)
    target = learner.networks.targets[0].output.weight.zero_()
    learn(learner, one_step(reward=1, action=[0.0]), 0.0)
    assert not target.any()
    learn(learner, one_step(reward=1, action=[0.0]), 0.0)
    torch.testing.assert_close(target, 0.19 * learner.networks.critics[0].output.weight)


def test_cached_values_change_no_update_as_targets_budgets_rows_and_weights_change(monkeypatch):
    cached, plain = (make("dqn", target_period=7, replay_size=8, batch_size=16) for _ in range(2))
    monkeypatch.setattr(plain.cache, "lookup", lambda slots, compute, key: compute(torch.arange(len(slots))))
    for learner in (cached, plain):
        learner.optimizers["critic"].rate.fill_(0.01)
        for index in range(20):
            step = one_step(reward=index)
            step.next_observations[..., 0] = index
            learner.networks.target.output.bias += index == 15  # as if copied in from outside
            learn(learner, step, 0.3 * (index > 9), updates=3)
    torch.testing.assert_close(cached.networks.state_dict(), plain.networks.state_dict())
