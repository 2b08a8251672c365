"""Columnar replay on the learner's device."""

from typing import Any, NamedTuple

import torch
from torch import Tensor


class Fragment(NamedTuple):
    """Consecutive steps of several sub-environments, each field [envs, steps, ...]."""

    observations: Tensor
    actions: Tensor
    rewards: Tensor
    next_observations: Tensor  # at an episode's end, its last observation
    terminated: Tensor
    truncated: Tensor
    log_probabilities: Tensor


class Transitions(NamedTuple):
    """Rows whose target is `rewards + discounts * V(next_observations)`."""

    observations: Tensor  # [rows, features]
    actions: Tensor  # [rows, entries]; an index is one entry
    rewards: Tensor  # [rows, 1]
    discounts: Tensor  # [rows, 1]; 0 after termination
    next_observations: Tensor  # [rows, features]


def n_step_transitions(fragment: Fragment, *, gamma: float, n_step: int) -> Transitions:
    """One row per step, looking up to `n_step` steps ahead but never past its episode or its fragment."""
    one_step_discounts = gamma * ~fragment.terminated
    continues = ~(fragment.terminated | fragment.truncated)
    continues[:, -1] = False
    rewards, discounts, following = fragment.rewards, one_step_discounts, fragment.next_observations
    for _ in range(n_step - 1):
        rewards = torch.where(continues, fragment.rewards + gamma * rewards.roll(-1, 1), fragment.rewards)
        discounts = torch.where(continues, gamma * discounts.roll(-1, 1), one_step_discounts)
        following = torch.where(continues[..., None], following.roll(-1, 1), fragment.next_observations)
    columns = (fragment.observations, fragment.actions, rewards, discounts, following)
    return Transitions(*(column.reshape(continues.numel(), -1).float() for column in columns))


class Replay:
    """A ring of float32 rows, so that a batch is one gather."""

    def __init__(self, *, capacity: int, observation_size: int, action_entries: int, device: torch.device) -> None:
        self._widths = [observation_size, action_entries, 1, 1, observation_size]
        self._rows = torch.empty(capacity, sum(self._widths), device=device)
        self._added = 0

    def __len__(self) -> int:
        return min(self._added, len(self._rows))

    def add(self, transitions: Transitions) -> Tensor:
        """Returns the slots written."""
        rows = torch.cat(transitions, 1)[-len(self._rows) :]
        slots = torch.arange(self._added, self._added + len(rows), device=rows.device) % len(self._rows)
        self._rows.index_copy_(0, slots, rows)
        self._added += len(rows)
        return slots

    def draw(self, count: int, generator: torch.Generator) -> Tensor:
        return torch.randint(len(self), (count,), generator=generator, device=self._rows.device)

    def at(self, slots: Tensor) -> Transitions:
        return Transitions(*self._rows.index_select(0, slots).split(self._widths, 1))

    def contents(self) -> Transitions:
        return Transitions(*self._rows[: len(self)].split(self._widths, 1))

    def state(self) -> dict[str, Any]:
        """On a CPU the rows are a live view, since a copy would double the memory."""
        return {"rows": self._rows[: len(self)].cpu().numpy(), "added": self._added}

    def load(self, state: dict[str, Any]) -> None:
        rows = state["rows"]
        self._rows[: len(rows)] = torch.from_numpy(rows if rows.flags.writeable else rows.copy())
        self._added = state["added"]
