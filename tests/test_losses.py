"""Each loss against a case worked by hand, and its gradient against autograd."""

import math

import numpy as np
import pytest
import reference
import torch
from torch import distributions

from gdr_rllib import TrainingError
from gdr_rllib.algorithms.advantages import robust_advantages, value_targets
from gdr_rllib.algorithms.dqn_trainer import DqnNetworks, DqnTrainer
from gdr_rllib.algorithms.off_policy import critic_loss
from gdr_rllib.algorithms.ppo_trainer import PpoBatch, PpoNetworks, PpoTrainer
from gdr_rllib.algorithms.replay import Fragment, Replay, Transitions, n_step_transitions
from gdr_rllib.algorithms.sac_trainer import SacNetworks, SacTrainer, SoftValue
from gdr_rllib.algorithms.trainer import Sizes
from gdr_rllib.config.training import TRAINING_DEFAULTS, Training
from gdr_rllib.robust.adversary import Adversary

CLASSES = {"dqn": (DqnNetworks, DqnTrainer), "sac": (SacNetworks, SacTrainer), "ppo": (PpoNetworks, PpoTrainer)}


def make(algorithm, sizes, device="cpu", **keys):
    plain = {"hidden": [16, 16], "precision": "float32", "standardize": False, "grad_clip": None, "replay_size": 100}
    settings = Training(**TRAINING_DEFAULTS[algorithm] | plain | keys)
    networks_class, trainer_class = CLASSES[algorithm]
    networks = networks_class(sizes, settings, torch.Generator().manual_seed(0)).to(device)
    generator = None if device == "meta" else torch.Generator(device).manual_seed(0)
    return trainer_class(networks, generator, *([] if algorithm == "ppo" else [torch.eye(sizes.belief)]))


def set_linear(network, weights, biases=0.0):
    """Makes a network of one hidden layer as wide as its input compute `weights @ x + biases`, for x >= 0."""
    network.flat.zero_()
    network.shape.split(network.flat.data)[0][0][:, : network.shape.inputs] = torch.eye(network.shape.inputs)
    network.output_weight[:, : network.shape.inputs] = torch.tensor(weights, dtype=torch.float32)
    network.output_bias[:] = torch.tensor(biases)


def one_step(*, reward, terminated=False, truncated=False, action=0):
    """From state 1 with belief (0.5, 0.5) to state 2 with belief (0.9, 0.1)."""
    columns = [1, 0.5, 0.5], action, float(reward), [2, 0.9, 0.1], terminated, truncated, 0.0
    return Fragment(*(torch.tensor([[column]]) for column in columns))


def attack_with(trainer, xi):
    adversary = Adversary(slice(trainer.sizes.state, trainer.sizes.observation), xi)
    return lambda inputs: adversary.attack(trainer.next_value_probe(len(inputs)), inputs)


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
    trainer = make("dqn", Sizes(1, 2, 2, True), hidden=[3], layer_norm=False, gamma=0.9, batch_size=4)
    set_linear(trainer.target_q, [[1, 10, 0], [0, 0, 20]])
    set_linear(trainer.q, [[1, 2, 4], [0, 0, 0]])  # Q(b, s, 0) = 1 + 1 + 2
    trainer.remember(one_step(reward=1, **ending))
    assert trainer.train(1, attack_with(trainer, xi), budget=xi)["critic_loss"] == pytest.approx(
        (4 - target) ** 2, rel=1e-5
    )


def test_the_huber_loss_by_hand():
    loss, gradient = critic_loss(torch.tensor([[1.0], [-5.0]]), 2.0)
    assert loss == (1 + (2 * 2 * 5 - 2**2)) / 2 and gradient.tolist() == [[1], [-2]]


def test_sac_losses_by_hand(monkeypatch):
    trainer = make("sac", Sizes(1, 2, 1, False), hidden=[4], gamma=0.9, batch_size=4, initial_alpha=0.5)
    monkeypatch.setattr(trainer, "_noise", lambda rows: torch.ones(rows, 1))
    set_linear(trainer.actor, [[0, 0, 0], [0, 0, 0]], [0.0, math.log(0.5)])  # so the action is tanh(0.5)
    set_linear(trainer.targets[0], [[1, 10, 0, 2]])
    set_linear(trainer.targets[1], [[1, 10, 0, 2]], 3.0)
    set_linear(trainer.critics[0], [[1, 2, 4, 4]])
    set_linear(trainer.critics[1], [[0, 0, 0, 0]], 7.0)
    trainer.remember(one_step(reward=1, action=[0.25]))
    metrics = trainer.train(1, attack_with(trainer, 0.2), budget=0.2)  # the rates are still 0, so no weight moves

    action = math.tanh(0.5)
    log_density = -0.5 - math.log(0.5) - 0.5 * math.log(2 * math.pi) - math.log(1 - action**2)
    target = 1 + 0.9 * (2 + 10 * 0.7 + 2 * action - 0.5 * log_density)
    assert metrics["critic_loss"] == pytest.approx(((5 - target) ** 2 + (7 - target) ** 2) / 2, rel=1e-5)
    assert metrics["actor_loss"] == pytest.approx(0.5 * log_density - (4 + 4 * action), rel=1e-5)
    assert metrics["value_drop"] == pytest.approx(2, rel=1e-5)
    assert trainer.optimizers["alpha"].gradients[0] == pytest.approx(-log_density + 1, rel=1e-5)


def test_ppo_losses_by_hand():
    trainer = make("ppo", Sizes(1, 2, 2, True), hidden=[3], activation="relu", clip_range=0.2)
    set_linear(trainer.actor, [[0, 0, 0], [0, 0, 0]], [math.log(0.75), math.log(0.25)])
    set_linear(trainer.critic, [[1, 0, 0]])
    inputs, column = (
        torch.tensor([[1.0, 1, 0], [2.0, 1, 0], [3.0, 1, 0]]),
        lambda *values: torch.tensor(values)[:, None],
    )
    batch = PpoBatch(
        inputs, column(0, 1, 1), column(0.5, 0.5, 0.5).log(), column(2.0, -1.0, 4.0), column(1.0, 0.0, 4.0)
    )
    metrics = trainer.learn(batch)()
    # Ratios 1.5, 0.5 and 0.5: the first is clipped to 1.2, the second to 0.8, and the third not at all.
    assert metrics["actor_loss"] == pytest.approx(-(1.2 * 2 - 0.8 + 0.5 * 4) / 3)
    assert metrics["critic_loss"] == pytest.approx((0 + 4 + 1) / 3)
    assert metrics["entropy"] == pytest.approx(-0.75 * math.log(0.75) - 0.25 * math.log(0.25))


def test_robust_advantages_by_hand_ignore_bootstrap_rows():
    found = robust_advantages(
        torch.tensor([3.0, 5.0, 99.0]), torch.tensor([0.0, 4.0, 0.0]), torch.tensor([True, True, False])
    )
    assert found.tolist() == [1, -1, 0]


def three_episodes():
    """One sub-environment: steps 0 and 1 end in termination, 2 in truncation, and 3 and 4 are cut by the fragment."""
    steps = torch.arange(5.0)[None]
    return Fragment(
        steps[..., None], steps.long(), steps + 1, 10 * (steps[..., None] + 1), steps == 1, steps == 2, 0 * steps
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


def test_replay_keeps_the_newest_rows():
    replay = Replay(capacity=5, observation_size=1, action_entries=1, device=torch.device("cpu"))
    for start, stop in ((0, 3), (3, 7), (7, 19), (19, 21)):
        replay.add(Transitions(*[torch.arange(start, stop).float()[:, None]] * 5))
        assert set(replay.at(replay.draw(200, torch.Generator())).rewards[:, 0].tolist()) == set(
            range(max(0, stop - 5), stop)
        )


def test_dqn_and_sac_critic_gradients_equal_autograds():
    inputs, targets = torch.randn(32, 5), torch.randn(32, 1)
    dqn, taken = make("dqn", Sizes(3, 2, 4, True)), torch.randint(4, (32, 1))
    dqn.learn(inputs, taken.float(), targets)
    flat = reference.leaf(dqn.q)
    (reference.mlp(dqn.q, flat, inputs).gather(1, taken) - targets).square().mean().backward()
    torch.testing.assert_close(dqn.q.gradient, flat.grad)

    sac, actions = make("sac", Sizes(3, 2, 2, False)), torch.rand(32, 2)
    sac.learn(inputs, actions, targets)
    for critic in sac.critics:
        flat = reference.leaf(critic)
        ((reference.mlp(critic, flat, torch.cat([inputs, actions], 1)) - targets).square().mean() / 2).backward()
        torch.testing.assert_close(critic.gradient, flat.grad)


def test_the_soft_values_gradients_equal_autograds():
    trainer, inputs, noise = make("sac", Sizes(3, 4, 2, False), layer_norm=True), torch.randn(64, 7), torch.randn(64, 2)
    trainer.actor.output_bias[-1] = 2.0  # about half of these log-deviations are clamped
    soft = SoftValue(trainer.actor, trainer.critics, torch.tensor([0.3]), inputs, noise)
    soft.actor_backward()
    flat, leaf = reference.leaf(trainer.actor), inputs.clone().requires_grad_()
    expected = reference.soft_value(trainer.actor, flat, trainer.critics, 0.3, leaf, noise)
    expected.sum().backward()
    pairs = [(soft.value, expected.detach()), (trainer.actor.gradient, -flat.grad / 64)]
    for ours, theirs in pairs + [
        (soft.input_gradient(part), leaf.grad[:, part]) for part in (slice(3, 7), slice(0, 3))
    ]:
        torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("discrete", [True, False])
def test_ppo_gradients_equal_autograds(discrete):
    trainer = make("ppo", Sizes(3, 2, 3, discrete), entropy_coeff=0.1)
    trainer.actor.output_weight.mul_(100)
    actor, critic, log_std = (
        reference.leaf(trainer.actor),
        reference.leaf(trainer.critic),
        trainer.log_std.clone().requires_grad_(),
    )
    inputs = torch.randn(64, 5)
    outputs = reference.mlp(trainer.actor, actor, inputs)
    policy = (
        distributions.Categorical(logits=outputs)
        if discrete
        else distributions.Independent(distributions.Normal(outputs, log_std.exp()), 1)
    )
    actions = policy.sample()
    old = policy.log_prob(actions).detach()[:, None] + 0.3 * torch.randn(64, 1)
    batch = PpoBatch(inputs, actions.reshape(64, -1), old, torch.randn(64, 1), torch.randn(64, 1))
    reference.ppo_loss(policy, reference.mlp(trainer.critic, critic, inputs), batch, trainer.settings).backward()
    trainer.learn(batch)
    torch.testing.assert_close(trainer.actor.gradient, actor.grad)
    torch.testing.assert_close(trainer.critic.gradient, critic.grad)
    torch.testing.assert_close(trainer.log_std_gradient, torch.zeros(0) if discrete else log_std.grad)


def test_rescaling_ppos_critic_keeps_its_values():
    trainer, inputs = make("ppo", Sizes(3, 2, 3, True)), torch.randn(8, 5)
    before = trainer.networks.value_probe(inputs)[0]
    trainer._rescale_values(200 + 50 * torch.randn(100))
    torch.testing.assert_close(trainer.networks.value_probe(inputs)[0], before, atol=1e-3, rtol=0)


def test_polyak_averaging_compounds_over_the_target_period():
    trainer = make("sac", Sizes(1, 2, 1, False), tau=0.1, target_period=2, batch_size=2)
    trainer.targets[0].flat.zero_()
    trainer.remember(one_step(reward=1, action=[0.0]))
    trainer.train(1, attack_with(trainer, 0.0), budget=0.0)
    assert not trainer.targets[0].flat.any()
    trainer.train(1, attack_with(trainer, 0.0), budget=0.0)
    torch.testing.assert_close(trainer.targets[0].flat, 0.19 * trainer.critics[0].flat)


def test_wrong_beliefs_replace_their_share_of_a_batch_and_hold_over_the_step():
    trainer = make("dqn", Sizes(1, 2, 2, True))
    inputs, next_inputs = torch.tensor([[1, 0.5, 0.5]]).repeat(4000, 1), torch.tensor([[2, 0.9, 0.1]]).repeat(4000, 1)
    trainer.invent_beliefs(inputs, next_inputs, share=0.25)
    replaced = inputs[:, 1] != 0.5
    assert replaced.float().mean() == pytest.approx(0.25, abs=0.03)
    assert torch.equal(inputs[replaced, 1:], next_inputs[replaced, 1:])
    assert inputs[replaced, 1].mean() == pytest.approx(0.5, abs=0.05)
    assert (inputs[:, 0] == 1).all()


def test_cached_values_change_no_update_as_targets_budgets_and_rows_change():
    cached, plain = (make("dqn", Sizes(1, 2, 2, True), target_period=7, replay_size=8, batch_size=16) for _ in range(2))
    plain._cache = None
    for trainer in (cached, plain):
        trainer.set_rates(0.0)
        for index in range(20):
            step, xi = one_step(reward=index), 0.3 * (index > 9)
            step.next_observations[..., 0] = index
            trainer.remember(step)
            trainer.train(3, attack_with(trainer, xi), budget=xi)
    torch.testing.assert_close(cached.q.flat, plain.q.flat)


def test_a_nan_loss_stops_with_a_message():
    trainer = make("dqn", Sizes(1, 2, 2, True))
    trainer.remember(one_step(reward=np.nan))
    with pytest.raises(TrainingError, match="critic loss became NaN"):
        trainer.checked(trainer.train(1, attack_with(trainer, 0.1), budget=0.1))


def train_on(device, algorithm, groups, **keys):
    trainer = make(algorithm, Sizes(3, groups, 2, algorithm != "sac"), device, batch_size=8, epochs=1, **keys)
    generator, never = torch.Generator().manual_seed(0), torch.zeros(2, 8, dtype=torch.bool)
    observations = torch.randn(2, 8, 3 + groups, generator=generator)
    observations[..., 3:] = observations[..., 3:].softmax(-1)
    actions = torch.zeros(2, 8, 2) if algorithm == "sac" else never.long()
    columns = observations, actions, observations[..., 0], observations.roll(1, 1), never, never, never.float()
    fragment = Fragment(*(column.to(device) for column in columns))
    trainer.set_rates(0.0)
    if algorithm == "ppo":

        def advantages_of(inputs, targets):
            attack = Adversary(slice(3, None), 0.2).attack(trainer.networks.value_probe, inputs)
            return robust_advantages(targets - attack.nominal_value, attack.value_drop), attack.value_drop

        return trainer.train(fragment, advantages_of, minibatches=2)
    trainer.remember(fragment)
    return trainer.train(9, attack_with(trainer, 0.2), budget=0.2, wrong_beliefs=0.5)


@pytest.mark.parametrize("groups", [2, 6])
@pytest.mark.parametrize("algorithm", CLASSES)
def test_updates_never_read_a_value_on_the_host(algorithm, groups, monkeypatch):
    """Tensors on the meta device have no data, so any sync or stray CPU tensor raises."""
    monkeypatch.setattr(torch, "_fused_adam_", lambda *_, **__: None)  # torch has no meta kernel for it
    assert all(value.device.type == "meta" for value in train_on("meta", algorithm, groups).values())


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("algorithm", ["dqn", "sac"])
def test_cuda_graphs_make_the_same_updates(algorithm):
    eager, captured = (train_on("cuda", algorithm, 6, cuda_graphs=choice) for choice in (False, True))
    torch.testing.assert_close(captured, eager)
