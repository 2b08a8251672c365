"""The experiment that each trial trains. A resumed search keeps the defaults and preset that it began with."""

import dataclasses
import functools
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from gdr_rllib import version_1
from gdr_rllib.config.loading import ExperimentFile
from gdr_rllib.config.schema import Experiment
from gdr_rllib.config.training import Section
from gdr_rllib.config.yaml_file import parse_yaml
from gdr_rllib.paths import preset_names
from gdr_rllib.workflows.run_folder import RunFolder, stored_form
from gdr_rllib.workflows.search.plan import Point, SearchRecord

# Any run may change these when it resumes.
_FREE_KEYS = ("resources", "checkpoint_seconds")
# With no default that could change, these can differ only because the user's file does.
_ALWAYS_WRITTEN = ("env_kwargs", "likelihood", "max_episode_steps", "group_weights")
_SECTIONS = [
    name
    for name, found in Experiment.model_fields.items()
    if isinstance(found.annotation, type) and issubclass(found.annotation, Section)
]


@dataclass(frozen=True)
class Settings:
    file: ExperimentFile
    overrides: dict[str, Any]
    # For each algorithm, the stored value of every key that the command would now give another.
    kept: dict[str, dict[str, Any]] = field(default_factory=dict)

    def resolve(self, point: Point) -> Experiment:
        algorithm = self.file.resolve(self.overrides | point).algorithm
        return self.file.resolve(self.overrides | self.kept.get(algorithm, {}) | point)

    @property
    def preset(self) -> str | None:
        return self.file.name if self.file.name in preset_names() else None

    def chosen_keys(self) -> list[str]:
        """The dotted keys whose values come from the user, and not from a default or a preset."""
        keys = {"env", "algorithm", *_dotted(self.overrides)}
        if self.preset is None:
            written = {key: value for key, value in self.file.document.items() if value is not None}
            variants = written.pop("other_algorithms", {})
            keys |= {*_ALWAYS_WRITTEN, *_dotted(written | variants.get(self.resolve({}).algorithm, {}))}
        return sorted(keys)


def settings_for(record: SearchRecord, command: Settings) -> Settings:
    """Refuses a command that asks for another experiment than the record's, and notes in the record what it chose."""
    stored, today = _read(record.plan.experiment), command.resolve({})
    before, now = _plain(stored), _plain(today)
    keys = {*command.chosen_keys(), *record.chosen.get("keys", [])}
    if record.chosen.get("preset", command.preset) != command.preset:
        keys |= _dotted(now).keys()
    for key in sorted(keys - record.plan.space.keys()):
        if not key.startswith(_FREE_KEYS) and _at(before, key) != _at(now, key):
            raise record.refusal(f"experiment: its {key} is {_at(before, key)!r:.80}, not {_at(now, key)!r:.80}")
    record.chosen = {"preset": command.preset, "keys": command.chosen_keys()}

    changed = _changed(stored, today, record.plan.space)
    kept: dict[str, dict[str, Any]] = {today.algorithm: changed}
    # The plan holds one algorithm's settings. Another's are in its trials, or else the same where they are now.
    for index, point in enumerate(record.points if "algorithm" in record.plan.space else []):
        folder = RunFolder(record.folder / "trials" / record.trial_name(index, record.plan.seeds[0]))
        other = command.resolve(point | {"seed": record.plan.seeds[0]})
        if other.algorithm not in kept and (folder.path / "run.json").exists():
            kept[other.algorithm] = _changed(_read(folder.record["experiment"]), other, record.plan.space)
    for algorithm in record.plan.space.get("algorithm", []):
        other = command.resolve({"algorithm": algorithm})
        theirs = _plain(other)
        kept.setdefault(other.algorithm, {key: changed[key] for key in changed if _at(theirs, key) == _at(now, key)})
    return dataclasses.replace(command, kept=kept)


def _changed(stored: Experiment, today: Experiment, searched: Iterable[str]) -> dict[str, Any]:
    """The stored values that are not today's."""
    before, now = _dotted(_plain(stored)), _dotted(_plain(today))
    if today.pretrain_steps is None and stored.pretraining == stored.steps // 5:
        del before["pretrain_steps"]  # it follows each trial's steps
    return {
        key: value
        for key, value in before.items()
        if value != now[key] and not key.startswith(_FREE_KEYS) and key not in searched
    }


def _read(text: str) -> Experiment:
    return ExperimentFile.open(version_1.with_present_keys(parse_yaml(text, source="search.json"))).resolve()


def _plain(experiment: Experiment) -> dict[str, Any]:
    return dict(parse_yaml(stored_form(experiment), source="experiment"))


def _dotted(document: dict[str, Any]) -> dict[str, Any]:
    """`{"training": {"lr": 1}}` to `{"training.lr": 1}`, for the schema's own sections."""
    dotted: dict[str, Any] = {}
    for key, value in document.items():
        is_section = key in _SECTIONS and isinstance(value, dict)
        dotted |= {f"{key}.{name}": inner for name, inner in value.items()} if is_section else {key: value}
    return dotted


def _at(document: Any, key: str) -> Any:
    return functools.reduce(
        lambda part, name: part.get(name) if isinstance(part, dict) else None, key.split("."), document
    )
