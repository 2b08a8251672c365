"""Migrates what release 0.1 stored. It kept each network's weights in one flat array, and scaled no rewards."""

from itertools import pairwise
from typing import Any

import numpy as np

type Arrays = dict[str, np.ndarray]
_NETWORKS = {
    "q": "policy.network",
    "actor": "policy.network",
    "target_q": "target",
    "critic": "critic",
    "first_critic": "critics.0",
    "second_critic": "critics.1",
    "first_target": "targets.0",
    "second_target": "targets.1",
}
_FOR_EVER = 1e30  # a count of rows that no later data outweighs


def experiment(document: dict[str, Any]) -> dict[str, Any]:
    """A run's stored experiment of any format. Only format 1 has no `history`."""
    if "history" in document or not isinstance(document.get("tasks"), dict):
        return document
    tasks = {name: _task(task) for name, task in document["tasks"].items()}
    return with_present_keys(document) | {"env_kwargs": _task(document.get("env_kwargs")), "tasks": tasks}


def with_present_keys(document: dict[str, Any]) -> dict[str, Any]:
    section = document.get("training")
    return document | {"training": training(section)} if isinstance(section, dict) else document


def training(section: dict[str, Any]) -> dict[str, Any]:
    """`wrong_beliefs` relabelled replayed rows. It left nothing in a stored run, which trains on without it."""
    return {key: value for key, value in section.items() if key != "wrong_beliefs"}


def _task(task: dict[str, Any] | None) -> dict[str, Any]:
    """It had no ranges, and took a negative `weak` as reversed."""
    return {key: _faults(value) if key == "faults" else _literal(value) for key, value in (task or {}).items()}


def _literal(value: Any) -> Any:
    if isinstance(value, dict):
        is_reserved = len(value) == 1 and value.keys() <= {"uniform", "log_uniform", "choice", "sweep", "literal"}
        return {"literal": value} if is_reserved else {key: _literal(item) for key, item in value.items()}
    return [*map(_literal, value)] if isinstance(value, list) else value


def _faults(faults: Any) -> Any:
    gains = (faults or {}).get("weak") or {}
    if not (backward := {entry for entry, gain in gains.items() if gain < 0}):
        return faults
    backward ^= set(np.ravel(faults.get("reversed", [])).tolist())
    return faults | {"weak": {entry: abs(gain) for entry, gain in gains.items()}, "reversed": sorted(backward)}


def agent(state: dict[str, Any]) -> dict[str, Any]:
    shape = state["policy"]["network"]["shape"]
    architecture = {name: shape[name] for name in ("hidden", "activation", "layer_norm")}
    architecture |= {"head": state["policy"]["head"], "belief_size": state["view"].shape[1], "masks_actions": False}
    parts = {"policy": _policy(state["policy"]), "estimator": _estimator(state["estimator"])}
    return state | parts | {"architecture": architecture, "alarm": None, "graph": None}


def checkpoint(state: dict[str, Any]) -> dict[str, Any]:
    if "algorithm" in state:  # a run folder's, around the algorithm's own
        return state | {"algorithm": checkpoint(state["algorithm"])}
    progress, learner = state["progress"], state["learner"]
    network, old = state["identity"]["network"], learner["networks"]
    learner = learner | {
        "networks": module(old, network, rows_seen=progress["env_steps"] if learner["updates"] else 0),
        "optimizers": {part: _adam(own["tensors"], part, old, network) for part, own in learner["optimizers"].items()},
        "compiled": {"steps": 0},
        "cache": {"values": [], "key": []},
    }
    if "replay" in learner:
        learner["replay"] = learner["replay"] | {"bytes": None}
    best = progress["best"]
    progress = progress | {
        "estimator": _estimator(progress["estimator"]),
        "fitted_at": progress["env_steps"],
        "recent_episodes": [[*episode, episode[0]] for episode in progress["recent_episodes"]],
        "best": best and {"policy": _policy(best[0]), "estimator": None, "score": best[1], "env_steps": best[2]},
    }
    collector = state["collector"] and state["collector"] | {"groups": [None] * len(state["collector"]["lengths"])}
    identity = state["identity"] | {"history": 0, "training.privileged_critic": False}
    new: dict[str, Any] = {
        "identity": identity,
        "estimator_data": {"episodes": [], "at_random": [], "reused": []},
        "adversary": None,
    }
    return state | new | {"progress": progress, "learner": learner, "collector": collector}


def config(state: dict[str, Any]) -> dict[str, Any]:
    """A pickled config of any format. Only format 1 has no `encoder`, and its `evaluation_duration` was never read."""
    if "encoder" in state:
        return state
    return training(state) | {"evaluation_duration": None, "source": with_present_keys(state["source"])}


def module(old: Arrays, network: list[Any], *, rows_seen: float = _FOR_EVER) -> Arrays:
    """An RLModule's state. `network` is [hidden, activation, layer_norm]."""
    old = {name.removeprefix("networks."): array for name, array in old.items()}
    mean, scale = old["input_mean"], old["input_scale"]
    new = _standardizer(mean, scale, "policy.")
    for name in _NETWORKS:
        if f"{name}.flat" in old:
            new |= _part(old[f"{name}.flat"], name, old, network)
    new |= {name: old[name] for name in ("log_alpha", "value_moments") if name in old}
    if len(old.get("log_std", ())):
        new["policy.head.log_std"] = old["log_std"]
    # Its values are in the rewards' own units, so once it has learned any, their scale must stay 1.
    moments = {"observation": (rows_seen, mean, scale**2), "reward": (rows_seen and _FOR_EVER, [0], [1])}
    for kind, values in moments.items():
        for name, value in zip(("count", "mean", "variance"), values, strict=True):
            new[f"{kind}_moments.{name}"] = np.array(value, np.float64)
    return new | {"reward_scale": np.ones((), np.float32)}


def _adam(tensors: list[np.ndarray], part: str, old: Arrays, network: list[Any]) -> Arrays:
    critics = [name for name in ("q", "critic", "first_critic", "second_critic") if f"{name}.flat" in old]
    owners = {"critic": critics, "actor": ["actor", "policy.head.log_std"], "alpha": ["log_alpha"]}[part]
    steps, *moments = tensors
    new = {"steps": steps, "correction": np.sqrt(1 - 0.999 ** (steps + 1)) / (1 - 0.9 ** (steps + 1))}
    for kind, flats in (("first", moments[: len(moments) // 2]), ("second", moments[len(moments) // 2 :])):
        for owner, flat in zip(owners, flats, strict=False):
            named = _part(flat, owner, old, network) if owner in _NETWORKS else {owner: flat}
            new |= {f"{kind}.{name}": array for name, array in named.items()}
    return new


def _part(flat: np.ndarray, name: str, old: Arrays, network: list[Any]) -> Arrays:
    hidden, _, layer_norm = network
    inputs = len(old["input_mean"])
    if name.startswith(("first_", "second_")):  # SAC's critics also take the action, which is half the actor's output
        inputs += len(_unflattened(old["actor.flat"], "", inputs, hidden, False)["output.bias"]) // 2
    return _unflattened(flat, f"{_NETWORKS[name]}.", inputs, hidden, layer_norm and name != "actor")


def _unflattened(flat: np.ndarray, prefix: str, inputs: int, hidden: list[int], layer_norm: bool) -> Arrays:
    """A hidden layer was its weight [in, out], bias, and any norm's gain and shift. The output's was [out, in]."""
    new = {}
    for depth, (before, width) in enumerate(pairwise((inputs, *hidden))):
        place = depth * (3 if layer_norm else 2)
        weight, flat = np.split(flat, [before * width])
        new[f"body.{place}.weight"] = weight.reshape(before, width).T.copy()
        for name in [f"{place}.bias", f"{place + 1}.weight", f"{place + 1}.bias"][: 3 if layer_norm else 1]:
            new[f"body.{name}"], flat = np.split(flat, [width])
    outputs = len(flat) // (hidden[-1] + 1)
    new |= {"output.weight": flat[:-outputs].reshape(outputs, -1), "output.bias": flat[-outputs:]}
    return {prefix + name: array for name, array in new.items()}


def _standardizer(mean: np.ndarray, scale: np.ndarray, prefix: str = "") -> Arrays:
    arrays = {"mean": mean, "gain": 1 / scale, "limit": np.array(np.inf, np.float32)}
    return {f"{prefix}standardizer.{name}": array for name, array in arrays.items()}


def _frozen_network(old: dict[str, Any]) -> Arrays:
    shape = old["shape"]
    weights = _unflattened(old["flat"], "network.", shape["inputs"], shape["hidden"], shape["layer_norm"])
    return _standardizer(old["input_mean"], old["input_scale"]) | weights


def _policy(old: dict[str, Any]) -> Arrays:
    return _frozen_network(old["network"]) | ({} if old["log_std"] is None else {"head.log_std": old["log_std"]})


def _estimator(old: dict[str, Any] | None) -> dict[str, Any] | None:
    if old is None:
        return None
    shape = old["network"]["shape"]
    classifier = {"features": shape["inputs"], "hidden": shape["hidden"], "groups": shape["outputs"]}
    weights = {f"model.{name}": array for name, array in _frozen_network(old["network"]).items()}
    prior = np.full(shape["outputs"], 1 / shape["outputs"])
    kept = {name: value for name, value in old.items() if name != "network"}
    return kept | {"classifier": classifier, "prior": prior, "is_encoded": False, "weights": weights}
