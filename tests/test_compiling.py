"""Compiled and captured updates are the same updates."""

import importlib

import numpy as np
import pytest
import torch
from helpers import built, cart, learner_of, require, run_to_end
from ray.rllib.core.learner.training_data import TrainingData
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch

from gdr_rllib.algorithms.learner import UpdateRequest
from gdr_rllib.compiling.compiler import Compiler
from gdr_rllib.compiling.native import has_compiler
from gdr_rllib.compiling.products import rewrite_products
from gdr_rllib.compiling.tracing import trace
from gdr_rllib.errors import GdrWarning, TrainingError
from gdr_rllib.sampling.fragment import Fragment

THREE_GROUPS = {"a": ["forward"], "b": ["backward"], "c": ["forward", "backward"]}
LEARNERS = [("dqn", {}), ("sac", {}), ("sac", {"value_bins": 11, "priority": 0.7}), ("ppo", {})]


@pytest.fixture(autouse=True)
def _with_the_compiler(monkeypatch):
    monkeypatch.setenv("CXX", "g++")


def small(algorithm, **training):
    own = {
        "hidden": [8],
        "learning_starts": 0,
        "updates_per_step": 0.1,
        "target_period": 4,
        "epochs": 2,
        "precision": "float32",
    }
    groups = {"groups": THREE_GROUPS} if algorithm == "sac" else {}
    return cart(algorithm, training=own | training, pretrain_steps=0, **groups)


def trained(document, device="cpu"):
    """Two rounds on fixed data, with rates that change between them."""
    learner, rng, groups = learner_of(document, device), np.random.default_rng(0), len(document["groups"])
    for round_number in (1, 2):
        observations = np.float32(np.dstack([rng.normal(size=(4, 17)), rng.dirichlet(np.ones(groups), (4, 17))]))
        actions = (
            rng.integers(3, size=(4, 16)) if document["algorithm"] == "dqn" else rng.random((4, 16, 1), np.float32)
        )
        rewards, never = observations[:, 1:, 0], np.zeros((4, 16), bool)
        steps = observations[:, :-1], actions, rewards, observations[:, 1:], never, never, -abs(rewards)
        fragment = Fragment(*steps, *np.zeros((2, 4, 16, 0), np.float32))
        data = TrainingData(batch=MultiAgentBatch({"default_policy": SampleBatch(fragment._asdict())}, 64))
        result = learner.update(training_data=data, request=UpdateRequest(64 * round_number, 64, 0.2))
    assert result.metrics["value_drop"] > 0
    return learner


def assert_alike(first, second, tolerance=2e-4):
    torch.testing.assert_close(first.networks.state_dict(), second.networks.state_dict(), atol=tolerance, rtol=0)


@pytest.mark.parametrize(("algorithm", "training"), LEARNERS)
@pytest.mark.slow
def test_a_compiled_update_is_the_plain_one(algorithm, training):
    require(has_compiler(), "a C++ compiler")
    assert_alike(*(trained(small(algorithm, compile=compiles, **training)) for compiles in (True, False)))


@pytest.mark.parametrize("algorithm", ["dqn", "sac", "ppo"])
def test_bfloat16_changes_only_the_rounding_and_never_how_the_module_acts(algorithm):
    low, full = (trained(small(algorithm, precision=precision)) for precision in ("bfloat16", "float32"))
    assert_alike(low, full, tolerance=0.03)
    assert not torch.equal(low.networks.policy.network.output.weight, full.networks.policy.network.output.weight)
    full.networks.set_state(low.networks.get_state())
    observations = torch.rand(4, 1 + low.networks.architecture.belief_size)
    assert torch.equal(low.networks.policy(observations), full.networks.policy(observations))


@pytest.mark.slow
def test_a_compiled_run_resumes_exactly_and_keeps_its_choice(ray_running):
    require(has_compiler(), "a C++ compiler")
    document = small("dqn", compile=True) | {"steps": 2048}
    with built(document) as unbroken, built(small("dqn", compile="auto") | {"steps": 2048}) as resumed:
        unbroken.train()
        resumed.set_state(unbroken.get_state())
        run_to_end(unbroken), run_to_end(resumed)
        assert resumed.on_learner(lambda learner: learner.arithmetic()["compiled"])
        np.testing.assert_equal(resumed.get_weights(), unbroken.get_weights())


@pytest.mark.parametrize("onednn", [False, True])
def test_rewritten_products_give_the_same_gradients(onednn):
    network = torch.nn.Sequential(torch.nn.Linear(5, 128), torch.nn.Linear(128, 128), torch.nn.Linear(128, 3))
    inputs = {"rows": torch.randn(128, 5)}

    def gradients(given):
        found = torch.autograd.grad(network(given["rows"]).square().mean(), list(network.parameters()))
        return {str(index): gradient for index, gradient in enumerate(found)}

    graph, captured, _ = trace(gradients, inputs)
    rewrite_products(graph, onednn=onednn)
    assert ("onednn" in graph.code) == onednn
    torch.testing.assert_close(list(graph(*captured, inputs["rows"])), list(gradients(inputs).values()))


@pytest.mark.slow
def test_the_paths_of_other_processors_compile(monkeypatch):
    """oneDNN's float32 products, and bfloat16."""
    require(has_compiler(), "a C++ compiler")
    monkeypatch.setattr("gdr_rllib.compiling.native.prefers_onednn", lambda: True)
    layer, inputs = torch.nn.Linear(128, 128), {"rows": torch.randn(128, 128)}

    def gradients(given):
        with torch.autocast("cpu", torch.bfloat16, cache_enabled=False):
            low = layer(given["rows"]).relu()
        losses = {"low": low.float().square().mean(), "full": layer(given["rows"]).square().mean()}
        return {name: torch.autograd.grad(loss, layer.weight)[0] for name, loss in losses.items()}

    found = Compiler([], compiles=True, insists=True, captures=False).run("gradients", gradients, inputs)
    torch.testing.assert_close(found["full"], gradients(inputs)["full"])
    torch.testing.assert_close(found["low"], gradients(inputs)["low"], atol=1e-4, rtol=0.02)


def test_only_long_runs_with_a_compiler_are_compiled(monkeypatch):
    long = small("dqn") | {"steps": 10**6}
    assert [learner_of(document).compiler.compiles for document in (small("dqn"), long)] == [False, has_compiler()]
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert not learner_of(long).compiler.compiles


def test_what_cannot_be_compiled_runs_as_it_is_unless_the_user_insists():
    count = torch.zeros(())

    def branching(inputs):
        count.add_(1)
        return {"result": inputs["x"] * 2 if inputs["x"].sum() > 0 else inputs["x"]}

    with pytest.warns(GdrWarning, match="goes on uncompiled"):
        found = Compiler([count], compiles=True, insists=False, captures=False).run(
            "f", branching, {"x": torch.ones(2)}
        )
    assert found["result"].tolist() == [2, 2] and count == 1
    with pytest.raises(TrainingError, match=r"training\.compile"):
        Compiler([count], compiles=True, insists=True, captures=False).run("f", branching, {"x": torch.ones(2)})


@pytest.mark.parametrize(("algorithm", "training"), LEARNERS)
def test_updates_never_read_a_value_on_the_host(algorithm, training, monkeypatch):
    """Tensors on the meta device have no data, so any wait for the device, or stray CPU tensor, raises."""
    importlib.import_module("torch._dynamo")  # meta kernels load it late, and it needs the real Generator
    on_cpu = torch.Generator
    monkeypatch.setattr("ray.rllib.core.learner.torch.torch_learner.get_device", lambda *_: torch.device("meta"))
    monkeypatch.setattr(torch, "Generator", lambda *_: on_cpu())
    learner = learner_of(small(algorithm, compile=False, **training))
    observations = torch.empty(4, 16, 1 + learner.networks.architecture.belief_size, device="meta")
    numbers, actions = (
        observations[..., 0],
        observations[..., 0].long() if algorithm == "dqn" else observations[..., :1],
    )
    learner.attack.prepare(0.2, 1, seed=0)
    if algorithm == "ppo":  # which waits once per fragment, to find the ends of episodes
        batch = {"obs": observations[0], "actions": actions[0]}
        batch |= dict.fromkeys(("action_logp", "advantages", "value_targets"), learner.attack.worst(batch).value)
        metrics = learner.gradient_step(batch, ("actor", "critic"))
    else:
        steps = observations, actions, numbers, observations, numbers.bool(), numbers.bool(), numbers
        fragment = Fragment(*steps, observations[..., :0], observations[..., :0])
        metrics = learner.learn(fragment, UpdateRequest(64, 64, 0.2))
    assert metrics and all(value.is_meta for value in metrics.values())
