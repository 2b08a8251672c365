"""`gdr export`. Needs neither Ray nor the run's environment, and runs none of its code."""

import os
import shutil
from pathlib import Path

from gdr_rllib import __version__
from gdr_rllib.beliefs.filter import BeliefTracker
from gdr_rllib.deploy.agent_state import AgentState
from gdr_rllib.deploy.onnx_graph import agent_graph
from gdr_rllib.errors import InputError
from gdr_rllib.storage import AGENT, PARTIAL_SUFFIX, write_json
from gdr_rllib.workflows.paths import local_path
from gdr_rllib.workflows.run_folder import RunFolder


def export(run: Path | str, out: Path | str) -> Path:
    """Write the run's best policy on its validation episodes, with its learned belief, into the new folder `out`."""
    folder, out = RunFolder(run), local_path(out).resolve()
    experiment = folder.experiment_file().resolve()
    if out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise InputError(f"{out} exists and is not an empty folder; choose a new one")
    finished = folder.finished_summary()
    agent = finished and AgentState.load(folder.path)
    if not agent or agent.estimator is None:
        raise InputError(f"{folder.path} is unfinished; finish it with `gdr resume {folder.path}`")
    folder.warn_if_unfinished()
    tracker = BeliefTracker(batch=1, groups=len(agent.groups), floor=agent.estimator.floor)
    description = {
        "format": AGENT.name,
        "version": AGENT.version,
        "gdr_rllib": __version__,
        "algorithm": experiment.algorithm,
        "method": experiment.method,
        "env_steps": agent.env_steps,
        "groups": agent.groups,
        "observation": agent.spaces.observations.layout,
        "uses_reward": agent.estimator.uses_reward,
        "held_out": vars(agent.estimator.held_out),
        "initial_belief_state": tracker.initial_state.tolist(),
        "initial_history": [0.0] * (agent.spaces.observations.size + agent.spaces.actions.size + 1),
    }
    partial = out.with_name(f"{out.name}.{os.getpid()}{PARTIAL_SUFFIX}")
    partial.mkdir(parents=True)
    try:
        agent.save(partial)
        (partial / "agent.onnx").write_bytes(agent_graph(agent, agent.estimator).SerializeToString())
        write_json(partial / "agent.json", description)
        if out.exists():  # it may be a mount point or someone's working directory, so it stays in place
            shutil.copytree(partial, out, dirs_exist_ok=True)
        else:
            partial.replace(out)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    return out
