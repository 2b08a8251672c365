"""Files written in each stored format, which every later release must open. Never regenerate them."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
import yaml
from helpers import TESTS, run_to_end, write_yaml
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.core.rl_module.rl_module import RLModule

import gdr_rllib
from gdr_rllib.envs.settings import TaskSettings
from gdr_rllib.workflows.run_folder import RunFolder

VERSION_1 = TESTS / "stored" / "v1"


@pytest.mark.parametrize("algorithm", ["dqn", "sac", "ppo"])
def test_a_run_folder_evaluates_and_resumes(algorithm, ray_running, tmp_path):
    run = shutil.copytree(VERSION_1 / algorithm, tmp_path / "run")
    stored = json.loads((run / "evaluation.json").read_text())["results"]
    results = gdr_rllib.evaluate(run, levels=[0], episodes=4)
    assert [result["mean_return"] for result in results] == pytest.approx(
        [result["mean_return"] for result in stored], rel=1e-3
    )
    assert gdr_rllib.resume(run, steps=1024)["env_steps"] == 1024


def test_an_exported_agent_acts_as_it_did():
    agent, recorded = gdr_rllib.Agent.load(VERSION_1 / "agent"), json.loads((VERSION_1 / "actions.json").read_text())
    np.testing.assert_allclose(
        [agent.act([position])[0] for position, _ in recorded], [action for _, action in recorded], atol=1e-5
    )


def test_an_exported_agent_needs_no_torch_and_can_still_follow_a_hint_alone():
    program = "import sys; sys.modules['torch'] = None; import gdr_rllib; gdr_rllib.Agent.load(sys.argv[1]).act([0.5])"
    subprocess.run([sys.executable, "-c", program, VERSION_1 / "agent"], check=True)
    agent = gdr_rllib.Agent.load(VERSION_1 / "agent", learned=False)
    agent.act([0.5], likelihood=[1, 3])
    np.testing.assert_allclose(agent.belief, [0.25, 0.75])


def test_a_run_exports_an_agent_that_acts_as_its_old_export_did(tmp_path):
    """That one runs its own old graph, and this one the migrated weights."""
    shutil.copy(VERSION_1 / "agent/agent.safetensors", tmp_path)
    old, new = gdr_rllib.Agent.load(VERSION_1 / "agent"), gdr_rllib.Agent.load(tmp_path)
    for position in np.sin(np.arange(20.0)):
        np.testing.assert_allclose(new.act([position]), old.act([position]), atol=1e-5)
    assert gdr_rllib.Agent.load(gdr_rllib.export(VERSION_1 / "dqn", tmp_path / "agent")).act([0.5]) in (-1, 0, 1)


@pytest.mark.parametrize("algorithm", ["dqn", "sac", "ppo"])
def test_an_rllib_checkpoint_holds_the_same_networks_and_trains_on(algorithm, ray_running):
    folder, rows = TESTS / "stored/v1-rllib", torch.tensor([[0.5, 0.9, 0.1], [-0.7, 0.2, 0.8]])
    recorded = json.loads((folder / "recorded.json").read_text())[algorithm]
    restored = Algorithm.from_checkpoint(str(folder / algorithm))
    alone = RLModule.from_checkpoint(folder / algorithm / "learner_group/learner/rl_module/default_policy")
    for module in (restored.get_module(), alone):
        inputs = module.policy.standardizer(rows)
        if algorithm == "ppo":
            critic = module.compute_values({"obs": rows})
        else:
            critic = module.target(inputs) if algorithm == "dqn" else module.critics[1](inputs, rows[:, :1])
        np.testing.assert_allclose(module.policy(rows).detach(), recorded["outputs"], atol=1e-5)
        np.testing.assert_allclose(critic.detach(), recorded["critic"], atol=1e-5)
    assert restored.evaluate()["env_runners"]["episode_return_mean"] == pytest.approx(recorded["score"], rel=1e-3)
    assert run_to_end(restored)[-1]["num_env_steps_sampled_lifetime"] == 512
    assert restored.get_module().reward_scale == 1
    restored.stop()


def test_arguments_that_now_look_like_ranges_and_negative_gains_mean_what_they_did(tmp_path):
    run = shutil.copytree(VERSION_1 / "sac", tmp_path / "run")
    own = {"spread": [{"uniform": [0, 1]}], "mode": {"choice": "first"}}
    document = yaml.safe_load((run / "experiment.yaml").read_text())
    document["tasks"]["forward"] = own | {"faults": {"weak": {0: -0.5, 1: -1}, "reversed": 1}}
    write_yaml(run / "experiment.yaml", document)
    folder = RunFolder(run)
    for _ in range(2):  # the second time as a resume stores it
        experiment = folder.experiment_file().resolve()
        setting = TaskSettings(experiment).draw(0, seed=0)
        assert {key: setting.arguments[key] for key in own} == own
        assert setting.phases[0].faults == {"weak": {0: 0.5, 1: 1}, "reversed": [0]}
        folder.write_experiment(experiment)


def test_a_run_that_trained_on_wrong_beliefs_opens_and_a_new_one_is_refused(tmp_path):
    run = shutil.copytree(VERSION_1 / "dqn", tmp_path / "run")
    file = run / "experiment.yaml"
    assert gdr_rllib.load_experiment(file).algorithm == "dqn"
    file.write_text(file.read_text().replace("wrong_beliefs: 0.0", "wrong_beliefs: 0.5"))
    assert gdr_rllib.resume(run, steps=1024)["env_steps"] == 1024
    with pytest.raises(gdr_rllib.InputError, match="given way to method: gdr-live"):
        gdr_rllib.load_experiment(file, {"training.wrong_beliefs": 0.5})
