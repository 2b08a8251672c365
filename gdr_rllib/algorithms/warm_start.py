"""Carries trained networks over to an experiment with other tasks or groups. Their inputs are matched by name."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gdr_rllib.algorithms.checkpointing import identity
from gdr_rllib.config.schema import Experiment
from gdr_rllib.errors import InputError
from gdr_rllib.networks.network import Weights
from gdr_rllib.sampling.privileged import privileged_columns
from gdr_rllib.spaces import Spaces
from gdr_rllib.user_code import reference_name

_FIRST_LAYER = "body.0.weight"
_PER_INPUT = ("standardizer.mean", "standardizer.gain", "observation_moments.mean", "observation_moments.variance")


@dataclass(frozen=True)
class WarmStart:
    experiment: Experiment
    spaces: Spaces
    networks: Weights
    optimizers: dict[str, Weights]

    def check_settings(self, experiment: Experiment) -> None:
        theirs, ours = _fixed_settings(self.experiment), _fixed_settings(experiment)
        differences = [f"{key} was {theirs[key]} and is {ours[key]}" for key in ours if theirs[key] != ours[key]]
        if differences:
            raise InputError(f"the earlier run's networks cannot carry over: {'; '.join(differences)}")

    def carried_to(self, experiment: Experiment, spaces: Spaces) -> tuple[Weights, dict[str, Weights]]:
        """The networks and the optimisers' state, with the input columns that `experiment` has."""
        for name, read in (("observations", _observations), ("actions", _actions)):
            if read(self.spaces) != read(spaces):
                raise InputError(
                    f"the earlier run's networks cannot carry over: its {name} were {read(self.spaces)!s:.200} "
                    f"and are now {read(spaces)!s:.200}"
                )
        for_policy = _mixing(*(_belief_columns(own) for own in (self.experiment, experiment)))
        for_critic = _mixing(*(_critic_columns(own, spaces) for own in (self.experiment, experiment)))

        def carried(name: str, array: np.ndarray) -> np.ndarray:
            if not name.endswith((f".{_FIRST_LAYER}", *_PER_INPUT)) or ".encoder." in name:
                return array
            mixing = for_critic if {"critic", "critics", "targets"} & set(name.split(".")) else for_policy
            kept, named = np.split(array, [array.shape[-1] - len(mixing)], -1)
            return np.concatenate([kept, (named @ mixing).astype(array.dtype)], -1)

        networks = {name: carried(name, array) for name, array in self.networks.items()}
        return networks, {
            part: {name: carried(name, array) for name, array in state.items()}
            for part, state in self.optimizers.items()
        }


def _fixed_settings(experiment: Experiment) -> dict[str, Any]:
    training, shared = experiment.training, identity(experiment)
    critic = ("training.privileged_critic", "training.critics", "training.value_bins")
    names = ("algorithm", "history", *critic, "belief over")
    own = {f"training.{name}": getattr(training, name) for name in ("activation", "layer_norm", "standardize")}
    encoder = training.encoder and reference_name(training.encoder)
    return (
        {name: shared[name] for name in names}
        | own
        | {"training.hidden": [*training.hidden], "training.encoder": encoder}
    )


def _observations(spaces: Spaces) -> Any:
    return spaces.observations.layout


def _actions(spaces: Spaces) -> Any:
    return {name: array.tolist() for name, array in spaces.actions.state().items()}


def _belief_columns(experiment: Experiment) -> list[tuple[str, str]]:
    """Each as its kind and its name."""
    model = experiment.task_model()
    return [
        ("belief", name) for name in (model.task_names if experiment.method_spec.sees == "tasks" else model.group_names)
    ]


def _critic_columns(experiment: Experiment, spaces: Spaces) -> list[tuple[str, str]]:
    told = [("group" if name.startswith("group ") else "", name) for name in privileged_columns(experiment, spaces)]
    actions = range(spaces.actions.size if experiment.algorithm == "sac" else 0)
    return [*_belief_columns(experiment), *told, *(("", f"critic's action {entry}") for entry in actions)]


def _mixing(earlier: list[tuple[str, str]], now: list[tuple[str, str]]) -> np.ndarray:
    """[earlier, now]. A new group starts as the average of the earlier ones. Any other new input starts unread."""
    mixing = np.zeros((len(earlier), len(now)))
    places = {column: place for place, column in enumerate(earlier)}
    for place, (kind, name) in enumerate(now):
        if (kind, name) in places:
            mixing[places[kind, name], place] = 1
        elif kind:
            alike = np.array([own == kind for own, _ in earlier])
            mixing[:, place] = alike / alike.sum()
    return mixing
