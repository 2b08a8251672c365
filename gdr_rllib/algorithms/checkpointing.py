"""Makes RLlib's own save and restore, and so Tune's, as whole as `gdr resume`.

Stock checkpoints leave out replay, SAC's temperature and all random states, and skip a missing part in silence.
"""

import copy
import os
import tempfile
from abc import abstractmethod
from pathlib import Path
from typing import Any

import pyarrow.fs
from ray.rllib.core import DEFAULT_MODULE_ID

from gdr_rllib.config.schema import Experiment
from gdr_rllib.errors import DamagedFileError, InputError
from gdr_rllib.storage import CHECKPOINT, load_state, save_state

STATE_FILE = "gdr_state.safetensors"
_MODULE_FOLDER = f"learner_group/learner/rl_module/{DEFAULT_MODULE_ID}"  # where RLlib's examples look


class WholeCheckpoints:
    iteration: int

    @abstractmethod
    def whole_state(self) -> dict[str, Any]: ...

    @abstractmethod
    def load_whole_state(self, state: dict[str, Any]) -> None: ...

    @classmethod
    def from_checkpoint(cls, path: Any, filesystem: Any = None, **settings: Any) -> Any:
        """RLlib's own takes no relative path."""
        if isinstance(path, str | Path):
            filesystem, path = _locate(path, filesystem)
        return super().from_checkpoint(path, filesystem=filesystem, **settings)  # type: ignore[misc]

    def get_state(self, *_: Any, **__: Any) -> dict[str, Any]:
        return copy.deepcopy(self.whole_state())

    def set_state(self, state: dict[str, Any]) -> None:
        self.load_whole_state(state)

    def save_to_path(
        self, path: Any = None, *, state: Any = None, filesystem: Any = None, use_msgpack: bool = False
    ) -> str:
        filesystem, place = _locate(path or tempfile.mkdtemp(), filesystem)
        # RLlib's part holds the config that `from_checkpoint` rebuilds the algorithm from.
        super().save_to_path(place, state={"training_iteration": self.iteration}, filesystem=filesystem)  # type: ignore[misc]
        self.get_module().save_to_path(f"{place}/{_MODULE_FOLDER}", filesystem=filesystem)  # type: ignore[attr-defined]
        if isinstance(filesystem, pyarrow.fs.LocalFileSystem):
            save_state(Path(place, STATE_FILE), state or self.whole_state(), CHECKPOINT)
        else:
            with tempfile.TemporaryDirectory() as local:
                save_state(Path(local, STATE_FILE), state or self.whole_state(), CHECKPOINT)
                pyarrow.fs.copy_files(
                    f"{local}/{STATE_FILE}", f"{place}/{STATE_FILE}", destination_filesystem=filesystem
                )
        return place

    def restore_from_path(self, path: Any, *, component: str | None = None, filesystem: Any = None, **_: Any) -> None:
        if component is not None:
            raise InputError("a GDR checkpoint is restored whole; for the networks alone use RLModule.from_checkpoint")
        filesystem, place = _locate(path, filesystem)
        if not filesystem.get_file_info(f"{place}/{STATE_FILE}").is_file:
            raise DamagedFileError(f"{path} is not a whole GDR checkpoint: {STATE_FILE} is missing")
        with tempfile.TemporaryDirectory() as local:
            if not isinstance(filesystem, pyarrow.fs.LocalFileSystem):
                pyarrow.fs.copy_files(f"{place}/{STATE_FILE}", f"{local}/{STATE_FILE}", source_filesystem=filesystem)
                place = local
            self.load_whole_state(load_state(Path(place, STATE_FILE), CHECKPOINT))


def _locate(path: str | Path, filesystem: Any) -> tuple[Any, str]:
    if filesystem is not None:
        return filesystem, str(path)
    if "://" in str(path):
        return tuple(pyarrow.fs.FileSystem.from_uri(path))
    return pyarrow.fs.LocalFileSystem(), os.path.abspath(os.path.expanduser(path))


def identity(experiment: Experiment) -> dict[str, Any]:
    """What a checkpoint must share with the experiment that loads it."""
    training = experiment.training
    return {
        "algorithm": experiment.algorithm,
        "groups": list(experiment.groups),
        "belief over": experiment.method_spec.sees,
        "history": experiment.history_steps,
        "training.privileged_critic": experiment.critic_is_privileged,
        "training.critics": training.critics if experiment.algorithm == "sac" else None,
        "training.value_bins": training.value_bins if experiment.algorithm == "sac" else None,
        "network": [list(training.hidden), training.activation, training.layer_norm],
        "replay_size": training.replay_size,
    }


def check_identity(stored: dict[str, Any], experiment: Experiment) -> None:
    ours = identity(experiment)
    for key, value in stored.items():
        if value != ours[key]:
            raise InputError(f"the checkpoint has {key} {value}, and this experiment has {ours[key]}")
