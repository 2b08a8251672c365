"""A run whose environment fails or hangs."""

import os
import signal
import subprocess
import sys
import threading

import psutil
import pytest
from helpers import ENVIRONMENT, guess, still_running, write_yaml

import gdr_rllib
from gdr_rllib import TrainingError
from gdr_rllib.workflows import calls, interrupts
from gdr_rllib.workflows.run_folder import RunFolder

IMPATIENT_GDR = """
from gdr_rllib.cli.main import main
from gdr_rllib.workflows import calls, interrupts
calls.PATIENCE_SECONDS["the environment"], interrupts.STUCK_SECONDS = 1.5, 1
main()
"""


@pytest.fixture
def marker(tmp_path):
    return tmp_path / "marker"


def troubled(marker, **keys):
    return guess(env="troubled_envs:Troubled", env_kwargs={"marker": str(marker)}, steps=2048, **keys)


def trouble_after(steps, marker, trouble):
    def on_result(result, _total):
        if result["num_env_steps_sampled_lifetime"] == steps:
            marker.write_text(trouble)

    return on_result


def saved_steps(run):
    return RunFolder(run).load_checkpoint()["algorithm"]["progress"]["env_steps"]


@pytest.mark.parametrize(
    ("trouble", "saved", "cause"),
    [
        ("crash 300", 1280, "the link is down"),
        ("exit 300", 1280, "SystemExit"),
        ("crash 1030", 2048, "the link is down"),  # in the last validation
    ],
)
def test_a_fault_saves_the_run_and_says_how_to_go_on(trouble, saved, cause, marker, ray_running, tmp_path):
    run = tmp_path / "run"
    with pytest.raises(TrainingError, match=f"{cause}.*Saved at step {saved:,}. Continue with: gdr resume {run}"):
        gdr_rllib.train(troubled(marker), run, on_result=trouble_after(1024, marker, trouble))
    assert saved_steps(run) == saved and not RunFolder(run).summary()["finished"]
    marker.unlink()
    assert gdr_rllib.resume(run)["finished"]


def test_a_fault_while_finishing_leaves_the_run_saved_and_unfinished(marker, ray_running, tmp_path):
    document = troubled(marker, belief="simulated")  # whose estimator is fitted only at the end
    with pytest.raises(TrainingError, match=r"the link is down.*Saved at step 2,048"):
        gdr_rllib.train(document, tmp_path / "run", on_result=trouble_after(2048, marker, "crash 1"))
    assert RunFolder(tmp_path / "run").finished_summary() is None


def test_an_exception_from_the_callback_saves_and_stays_as_it_is(ray_running, tmp_path):
    with pytest.raises(ZeroDivisionError):
        gdr_rllib.train(guess(), tmp_path / "run", on_result=lambda *_: 1 / 0)
    assert saved_steps(tmp_path / "run") == 512


@pytest.mark.parametrize(("runners", "place"), [(0, "in hang"), (1, "the remote env runners")])
def test_a_hung_step_is_reported_and_yields_to_sigterm(runners, place, marker, ray_running, tmp_path, monkeypatch):
    said = []

    def stop_when_told(message):
        said.append(message)
        if marker.with_suffix(".hung").exists():
            os.kill(os.getpid(), signal.SIGTERM)

    monkeypatch.setattr(interrupts, "_say", stop_when_told)
    monkeypatch.setattr(interrupts, "STUCK_SECONDS", 1)
    for target in ("the environment", "the remote env runners"):
        monkeypatch.setitem(calls.PATIENCE_SECONDS, target, 1)
    document = troubled(marker, resources={"env_runners": runners})
    with pytest.raises(KeyboardInterrupt, match=r"Saved at step 1,\d+\. Continue"):
        gdr_rllib.train(document, tmp_path / "run", on_result=trouble_after(1024, marker, "hang 300"))
    assert place in "".join(said) and saved_steps(tmp_path / "run") > 1024


def test_slow_steps_and_a_signal_to_the_environments_child_raise_no_alarm(
    marker, ray_running, tmp_path, monkeypatch, capsys
):
    gdr_rllib.train(troubled(marker), tmp_path / "run", on_result=trouble_after(1024, marker, "end_a_child 1"))
    marker.write_text("dawdle 1")
    monkeypatch.setitem(calls.PATIENCE_SECONDS, "the environment", 1)
    with interrupts.Watchdog().watching():
        gdr_rllib.evaluate(tmp_path / "run", belief="exact", episodes=4)
    assert "stuck" not in capsys.readouterr().err


def stopped_when_stuck(number, *arguments):
    command = [sys.executable, "-c", IMPATIENT_GDR, *map(str, arguments)]
    process = psutil.Popen(command, env=ENVIRONMENT, stderr=subprocess.PIPE, text=True)
    give_up = threading.Timer(200, process.kill)
    give_up.start()
    try:
        assert any("in hang_in_c" in line for line in process.stderr)
        children = process.children(recursive=True)
        process.send_signal(number)
        errors = process.communicate()[1]
    finally:
        give_up.cancel()
    assert still_running(children) == []
    return process.returncode, errors


def test_a_step_that_hangs_in_c_is_saved_from_beside_it(marker, ray_running, tmp_path):
    marker.write_text("hang_in_c 1500")
    status, errors = stopped_when_stuck(
        signal.SIGTERM, "train", write_yaml(tmp_path / "e.yaml", troubled(marker)), "--out", tmp_path / "run"
    )
    assert status == 143 and f"Saved at step {saved_steps(tmp_path / 'run'):,}" in errors
    marker.unlink()
    assert gdr_rllib.resume(tmp_path / "run")["finished"]

    marker.write_text("hang_with_the_gil 1")
    status, errors = stopped_when_stuck(signal.SIGINT, "evaluate", tmp_path / "run")
    assert status == -signal.SIGKILL and "killed in C code" in errors
