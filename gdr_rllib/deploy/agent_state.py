"""Everything that acting needs, as stored in a run folder and in an exported agent."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gdr_rllib.beliefs.estimator import Estimator
from gdr_rllib.errors import InputError
from gdr_rllib.networks.policy import Policy
from gdr_rllib.spaces import Spaces
from gdr_rllib.storage import AGENT, load_state, save_state

AGENT_FILE = "agent.safetensors"


@dataclass(frozen=True)
class AgentState:
    policy: Policy
    estimator: Estimator | None  # None until the run has finished
    spaces: Spaces
    view: np.ndarray  # [groups, entries]: from b(z) to the policy's input
    groups: list[str]
    env_steps: int  # when the policy was taken

    def save(self, folder: Path | str) -> None:
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        parts = {"policy": self.policy, "estimator": self.estimator, "spaces": self.spaces}
        stored: dict[str, Any] = {name: part and part.state() for name, part in parts.items()}
        save_state(folder / AGENT_FILE, vars(self) | stored, AGENT)

    @classmethod
    def load(cls, folder: Path) -> "AgentState":
        if not (folder / AGENT_FILE).is_file():
            raise InputError(f"{folder} holds no agent: {AGENT_FILE} is missing")
        state = load_state(folder / AGENT_FILE, AGENT)
        state["policy"], state["spaces"] = Policy.from_state(state["policy"]), Spaces.from_state(state["spaces"])
        state["estimator"] = state["estimator"] and Estimator.from_state(state["estimator"])
        return cls(**state)
