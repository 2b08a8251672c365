"""Files written in each stored format, which every later release must open. Never regenerate them."""

import json
import shutil

import numpy as np
import pytest
from helpers import TESTS

import gdr_rllib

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
