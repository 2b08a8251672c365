"""What a task is in one episode: its ranges drawn, any test laid over it, and its faults in order of onset."""

from typing import Any, NamedTuple

from gdr_rllib.config.faults import FAULTS_KEY, ONSET, is_off
from gdr_rllib.config.ranges import INTERVALS, drawn, extremes, merged, ranges_in, without_literal_marks
from gdr_rllib.config.schema import Experiment
from gdr_rllib.envs.factory import Arguments, identity
from gdr_rllib.errors import InputError

MOST_EXTREMES = 100_000


class Phase(NamedTuple):
    onset: float  # the steps that pass before it
    faults: dict[str, Any]  # all that are then on


class Setting(NamedTuple):
    task: int
    arguments: Arguments
    identity: str  # of the arguments
    recurs: bool  # whether a later episode may have the same arguments
    phases: list[Phase]


class TaskSettings:
    def __init__(self, experiment: Experiment) -> None:
        overlay = dict(experiment.overlay)
        tested_faults = overlay.pop(FAULTS_KEY, None)
        tasks = [experiment.env_kwargs | task for task in experiment.tasks.values()]
        self._layers = [[experiment.faults, task.pop(FAULTS_KEY, None), tested_faults] for task in tasks]
        self._arguments = [merged(task, overlay) for task in tasks]
        # The first task at the low end of its ranges, which no test changes.
        self.reference = {key: without_literal_marks(extremes(value)[0]) for key, value in tasks[0].items()}
        self._recurs = [
            not any(kind in INTERVALS for _, kind, _ in ranges_in([*task.values()])) for task in self._arguments
        ]
        self.extremes: list[list[Setting]] = []
        count = 0
        for task in range(len(tasks)):
            self.extremes.append(self._extremes(task))
            if (count := count + len(self.extremes[-1])) > MOST_EXTREMES:
                raise InputError(f"tasks: the options of each task's longest choice sum to over {MOST_EXTREMES:,}")

    def fault_keys(self) -> set[str]:
        """Those that any episode may have on."""
        layers = [version or {} for layers in self._layers for layer in layers for version in extremes(layer)]
        return {key for layer in layers for key, value in layer.items() if not is_off(key, value)} - {ONSET}

    def draw(self, task: int, seed: int, shares: dict[str, float] | None = None) -> Setting:
        """`shares` is as `drawn` takes it."""
        if len(self.extremes[task]) == 1:
            return self.extremes[task][0]
        shares = {} if shares is None else shares
        arguments = {key: drawn(value, (key,), seed, shares) for key, value in self._arguments[task].items()}
        layers = [drawn(layer, (FAULTS_KEY,), seed, shares) for layer in self._layers[task]]
        return self._setting(task, arguments, layers)

    def _extremes(self, task: int) -> list[Setting]:
        arguments = self._arguments[task]
        return [
            self._setting(task, dict(zip(arguments, values, strict=True)), layers)
            for values, layers in extremes([[*arguments.values()], self._layers[task]])
        ]

    def _setting(self, task: int, arguments: Arguments, layers: list[Any]) -> Setting:
        phases = _phases(*(dict(layer or {}) for layer in layers))
        arguments = {key: without_literal_marks(value) for key, value in arguments.items()}
        return Setting(task, arguments, identity(arguments), self._recurs[task], phases)


def _phases(common: dict[str, Any], own: dict[str, Any], tested: dict[str, Any]) -> list[Phase]:
    """Each layer has its own onset. A task's is by default the common one, and a test of onset alone replaces it."""
    own.setdefault(ONSET, common.get(ONSET))
    if tested.keys() == {ONSET}:
        own |= tested
    layers = [(layer.pop(ONSET, None) or 0, layer) for layer in (common, own, tested)]
    phases = []
    for onset in sorted({0, *(start for start, layer in layers if layer)}):
        faults: dict[str, Any] = {}
        for start, layer in layers:
            faults = merged(faults, layer) if start <= onset else faults
        phases.append(Phase(onset, {key: value for key, value in faults.items() if not is_off(key, value)}))
    return phases
