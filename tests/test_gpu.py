"""What holds on a CPU holds on a GPU, and what a GPU stores needs none to be read."""

import numpy as np
import pytest
import tiny_envs
import torch
from helpers import ENVIRONMENT, QUICK, built, cart, gdr, guess, run_to_end, write_yaml
from test_compiling import LEARNERS, assert_alike, small, trained
from test_own_networks import chase, deployed_return

import gdr_rllib
from gdr_rllib import Agent

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
ALGORITHMS = ["dqn", "sac", "ppo"]
GPU = {"resources": {"gpu": True}}


@pytest.mark.parametrize("compiles", [False, True])
@pytest.mark.parametrize(("algorithm", "training"), LEARNERS)
def test_cuda_graphs_make_the_same_updates(algorithm, training, compiles, monkeypatch):
    monkeypatch.setenv("CXX", "g++")
    plain = trained(small(algorithm, cuda_graphs=False, compile=False, **training), "cuda")
    assert_alike(trained(small(algorithm, cuda_graphs=True, compile=compiles, **training), "cuda"), plain)


@pytest.mark.parametrize("method", ["gdr", "gdr-live"])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_it_learns_what_only_the_belief_solves(algorithm, method, ray_running):
    document = guess(algorithm, method=method, steps=4096, training={"cuda_graphs": True})
    with built(document | GPU) as trainer:
        run_to_end(trainer)
        assert trainer.on_learner(lambda learner: learner.device.type) == "cuda"
        assert trainer.progress.best.score > 7


@pytest.mark.parametrize("graphs", [False, True])
@pytest.mark.parametrize("network", ["plain", "dropout", "cnn"])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_resumed_run_is_exact(algorithm, network, graphs, ray_running):
    training = {"cuda_graphs": graphs, "epochs": 2}
    document = {
        "plain": cart(algorithm, method="gdr-live", training=training),
        "dropout": cart(
            algorithm, env_kwargs={"nested": True}, training=training | {"encoder": "own_networks:Encoder"}
        ),
        "cnn": chase(algorithm, 768, training=training),
    }[network] | (QUICK | GPU | {"steps": 768})
    with built(document) as unbroken, built(document) as resumed:
        unbroken.train()
        resumed.set_state(unbroken.get_state())
        run_to_end(unbroken), run_to_end(resumed)
        np.testing.assert_equal(resumed.get_weights(), unbroken.get_weights())


def test_pixels_are_learned_and_deployed(ray_running, tmp_path):
    document = chase("dqn", 10_000, training={"updates_per_step": 0.15, "cuda_graphs": True})
    gdr_rllib.train(document | GPU | {"estimator": {"refits": 2, "hidden": [64]}}, tmp_path)
    assert min(deployed_return(Agent.load(tmp_path), tiny_envs.Chase(gain)) for gain in (1, -1)) > 10


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_run_moves_between_a_gpu_and_a_machine_without_one(algorithm, tmp_path):
    file = write_yaml(tmp_path / "cart.yaml", cart(algorithm, method="gdr-live", steps=512) | QUICK | GPU)
    run, without = tmp_path / "run", ENVIRONMENT | {"CUDA_VISIBLE_DEVICES": ""}
    gdr("train", file, "--out", run)
    gdr("export", run, "--out", tmp_path / "agent", env=without)
    gdr("resume", run, "--steps", 1024, "--set", "resources.gpu=false", env=without)
    assert gdr_rllib.resume(run, steps=1536, overrides={"resources.gpu": True})["env_steps"] == 1536
    assert gdr_rllib.train(file, tmp_path / "next", start_from=run)["updates"] > 0


def test_a_remote_learner_gives_out_nothing_that_lies_on_its_gpu(ray_running):
    with built(small("sac") | {"resources": {"gpu": True, "learners": 1, "env_runners": 1}}) as algorithm:
        algorithm.train()
        assert algorithm.on_learner(lambda learner: learner.device.type) == "cuda"
        assert all(weight.is_cpu for weight in algorithm.get_module().state_dict().values())
        assert all(isinstance(array, np.ndarray) for array in algorithm.get_weights()["default_policy"].values())


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_the_module_of_a_local_learner_acts(algorithm, ray_running):
    with built(cart(algorithm) | GPU) as trainer:
        module, batch = trainer.get_module(), {"obs": torch.rand(4, 3)}
        for outputs in (module.forward_inference(batch), module.forward_exploration(batch)):
            assert module.action_space.contains(outputs["actions"][0].numpy())
        trainer.set_weights(trainer.get_weights())


def test_a_search_gives_its_trials_the_gpu(tmp_path):
    file = write_yaml(tmp_path / "guess.yaml", guess(steps=512) | GPU)
    gdr("tune", file, "--out", tmp_path / "search", "--xi", 0.1, "--seeds", 2, "--level", 0.2)
    assert len(list((tmp_path / "search").glob("trials/*/summary.json"))) == 2
