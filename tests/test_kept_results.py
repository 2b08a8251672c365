"""Finished agents and evaluations outlive whatever is done to their run later."""

import csv
import dataclasses
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import TESTS, guess

import gdr_rllib
from gdr_rllib import InputError
from gdr_rllib.cli.main import main
from gdr_rllib.errors import GdrWarning
from gdr_rllib.workflows.evaluation_log import keep_result, stored_results
from gdr_rllib.workflows.reporting.conditions import find_runs, load_studies
from gdr_rllib.workflows.run_folder import RunFolder


@pytest.fixture
def old_run(tmp_path):
    return RunFolder(shutil.copytree(TESTS / "stored/v1/dqn", tmp_path / "run"))


def stop_at(steps):
    def on_result(result, _total):
        if result["num_env_steps_sampled_lifetime"] >= steps:
            raise KeyboardInterrupt

    return on_result


def evaluations_for_a_report(run):
    evaluated = []
    load_studies(find_runs([run.path]), episodes=4, on_evaluate=evaluated.append)
    return len(evaluated)


def test_evaluations_add_to_a_version_1_file_and_overwrite_nothing(old_run):
    old = json.loads((old_run.path / "evaluation.json").read_text())["results"]
    for episodes, seed in ((2, 0), (2, 1), (2, 1)):
        main(["evaluate", str(old_run.path), "--levels", "0", "--episodes", str(episodes), "--seed", str(seed)])
    results = stored_results(old_run)
    assert results[:2] == [result | {"agent": None, "finished": None, "run": str(old_run.path)} for result in old]
    assert [(result["episodes"], result["seed"]) for result in results[2:]] == [(2, 0), (2, 0), (2, 1), (2, 1)]
    assert {path.name for path in old_run.path.glob("*.png")} == {"robustness.png", "robustness-2.png"}
    evaluations_for_a_report(old_run)
    assert stored_results(old_run)[:6] == results


def test_evaluations_at_the_same_time_are_all_kept(old_run):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda seed: keep_result(old_run, {"seed": seed}), range(20)))
    assert sorted(result["seed"] for result in stored_results(old_run)[2:]) == list(range(20))


def test_a_report_reuses_only_results_of_the_same_agent(old_run):
    assert [evaluations_for_a_report(old_run) for _ in range(2)] == [1, 0]
    agent, _ = old_run.load_agent()
    dataclasses.replace(agent, view=agent.view[::-1]).save(old_run.path)  # another agent from the same step
    assert evaluations_for_a_report(old_run) == 1


def test_an_unfinished_run_never_passes_for_a_finished_one(ray_running, tmp_path, capsys):
    run = tmp_path / "run"
    with pytest.raises(KeyboardInterrupt):
        gdr_rllib.train(guess(belief="learned"), run, on_result=stop_at(512))
    with pytest.raises(InputError, match="is unfinished"):
        gdr_rllib.export(run, tmp_path / "agent")
    with pytest.raises(InputError, match="holds no agent"):
        gdr_rllib.Agent.load(run)
    main(["evaluate", str(run), "--belief", "learned", "--episodes", "2"])
    printed = capsys.readouterr()
    assert f"{run} (unfinished)" in printed.out and "up to step 512" in printed.err
    assert stored_results(RunFolder(run))[0]["finished"] is False


def test_a_stopped_extension_leaves_the_finished_agent_whole(old_run, ray_running, tmp_path):
    finished, agent = old_run.summary(), old_run.agent_hash()
    for steps in (1024, 2048):
        with pytest.raises(KeyboardInterrupt):
            gdr_rllib.resume(old_run.path, steps=2560, on_result=stop_at(steps))
    assert not old_run.summary()["finished"] and old_run.summary()["env_steps"] >= 2048
    assert (old_run.finished_summary(), old_run.agent_hash()) == (finished, agent)

    with pytest.warns(GdrWarning, match="finished with at step 256"):
        gdr_rllib.export(old_run.path, tmp_path / "agent")
        assets = gdr_rllib.report(old_run.path, tmp_path / "report.html", episodes=2)
    assert json.loads((tmp_path / "agent/agent.json").read_text())["env_steps"] == 256
    assert "256 training, 840 estimator and uncounted validation steps" in (tmp_path / "report.html").read_text()
    with (assets / "learning.csv").open(encoding="utf-8-sig") as file:
        assert max(float(row["env_steps"]) for row in csv.DictReader(file)) == 256

    summary = gdr_rllib.resume(old_run.path)
    assert summary["finished"] and "last_finished" not in summary and old_run.agent_hash() != agent
