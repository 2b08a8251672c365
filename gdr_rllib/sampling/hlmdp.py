"""Algorithm 1: sub-environments that each draw a group and a task per episode, and keep their own belief."""

import copy
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch

from gdr_rllib.beliefs.dynamics import PAST_STEPS
from gdr_rllib.beliefs.estimator import Estimator
from gdr_rllib.beliefs.hints import Observed
from gdr_rllib.beliefs.kinds import BeliefSource
from gdr_rllib.beliefs.sources import make_beliefs
from gdr_rllib.config.schema import Experiment
from gdr_rllib.envs.pool import Instance, TaskPool
from gdr_rllib.errors import InputError, TrainingError
from gdr_rllib.networks.history import History
from gdr_rllib.robust.practice import Case
from gdr_rllib.sampling.circumstances import Circumstances
from gdr_rllib.spaces import Spaces


class Step(NamedTuple):
    observed: Observed
    terminated: np.ndarray
    truncated: np.ndarray


class Watcher(Protocol):
    """Follows the episodes of some `LatentEnvs`, as RLlib's callbacks do."""

    def began(self, envs: LatentEnvs, row: int) -> None: ...

    def stepped(self, envs: LatentEnvs, rows: np.ndarray, commands: Any, step: Step) -> None: ...


class LatentEnvs:
    """Nothing resets by itself: after an episode ends, `observations` still shows its last step."""

    def __init__(
        self,
        pool: TaskPool,
        source: BeliefSource,
        *,
        size: int,
        estimator: Estimator | None = None,
        watcher: Watcher | None = None,
        history: History | None = None,
        view: np.ndarray | None = None,
    ) -> None:
        """`history` and `view` are those of the policy that will play, and by default the experiment's."""
        self.pool, self.size, self._watcher = pool, size, watcher
        self.model = pool.experiment.task_model()
        self.view = pool.experiment.view() if view is None else view
        self.use_belief(source, estimator)
        self.states = np.zeros((size, pool.spaces.observations.size), np.float32)
        # One record serves the policy and the estimator, which each read its newest steps.
        shown, past = history or History(pool.spaces, pool.experiment.history_steps), History(pool.spaces, PAST_STEPS)
        self.history_size, self._past_size = shown.size, past.size
        self._history = shown if shown.size > past.size else past
        self.remembered = np.zeros((size, self._history.size), np.float32)
        self.groups, self.believed, self.tasks = np.zeros((3, size), np.int64)
        self.returns, self.lengths = np.zeros(size), [0] * size
        self.infos: list[dict[str, Any]] = [{} for _ in range(size)]
        self.instances: dict[int, Instance] = {}
        self.circumstances = Circumstances(pool.experiment, pool.spaces.actions.size, size)
        self.cases: dict[int, Case] = {}
        self._streams: dict[int, np.random.Generator] = {}
        self._raw: list[Any] = [None] * size

    def use_belief(self, source: BeliefSource, estimator: Estimator | None) -> None:
        """Every row must then begin an episode."""
        self.beliefs = make_beliefs(self.pool.experiment, source, size=self.size, estimator=estimator)
        self._keeps_raw = source.kind in ("custom", "fused")

    def begin(
        self,
        row: int,
        rng: np.random.Generator,
        *,
        group: int | None = None,
        believed: int | None = None,
        case: Case | None = None,
        corner: int | None = None,
    ) -> None:
        """Start an episode that depends on nothing but `rng` and the actions. The evidence will point to `believed`.

        A `case` stands in for the draws of the group, the task and its ranges. A `corner` takes their ends.
        """
        if row in self.instances:
            self.pool.release(self.instances.pop(row))
        group = self.model.draw_group(rng) if group is None else group
        task, seed = self.model.draw_task(group, rng), int(rng.integers(2**32))
        case = case or Case(group, task, seed, {})
        if corner is not None:
            self.pool.settings.draw(case.task, case.seed, case.shares)  # which fills in the shares
            case = case.at_corner(corner)
        self.cases[row], group = case, case.group
        self.groups[row], self.tasks[row] = group, case.task
        self.instances[row] = self.pool.acquire_setting(self.pool.settings.draw(case.task, case.seed, case.shares))
        self.circumstances.begin(row, self.instances[row].setting)
        try:
            observation, self.infos[row] = self.instances[row].env.reset(seed=seed)
            self.states[row] = self.pool.spaces.observations.flatten(observation)
        except (Exception, SystemExit) as error:
            raise self._fault(row, f"failed in reset: {type(error).__name__}: {error}") from error
        if not np.isfinite(self.states[row]).all():
            raise self._fault(row, "gave a NaN or infinite observation from reset")
        self._raw[row] = copy.deepcopy(observation) if self._keeps_raw else None
        self.returns[row], self.lengths[row] = 0.0, 0
        self._streams[row] = rng
        self.remembered[row], self.believed[row] = 0, group if believed is None else believed
        self.beliefs.begin(row)
        self.beliefs.mislead(row, group, int(self.believed[row]))
        self.beliefs.follow_group(row, group, rng)
        if self._watcher is not None:
            self._watcher.began(self, row)

    def switch_group(self, row: int) -> None:
        """Move to a task of another group, in mid-episode."""
        if not self.pool.can_switch_mid_episode:
            raise InputError(
                "a mid-episode switch needs tasks that differ only in faults, "
                "or a switch_task method that gives what building does"
            )
        rng = self._streams[row]
        group = int(self.groups[row] + rng.integers(1, self.model.group_count)) % self.model.group_count
        self.groups[row], self.tasks[row] = group, self.model.draw_task(group, rng)
        self.pool.switch(self.instances[row], int(self.tasks[row]), self.cases[row].seed)
        self.beliefs.follow_group(row, group, rng)

    def observations(self) -> np.ndarray:
        """The policy's input, `[state, history, belief]`, for every row."""
        return np.concatenate(
            [self.states, self.remembered[:, : self.history_size], self.beliefs.values @ self.view], 1
        )

    def step(self, actions: np.ndarray, rows: np.ndarray, *, cut: bool = False) -> Step:
        """Step `rows`, given the policy's `actions` for all rows. `cut` truncates their episodes."""
        spaces = self.pool.spaces
        commands, flatten = spaces.decode(actions), spaces.observations.flatten
        previous, self.states = self.states, self.states.copy()
        rewards, terminated, truncated = np.zeros(self.size), np.zeros(self.size, bool), np.zeros(self.size, bool)
        raw = {}
        for row in rows.tolist():
            instance = self.instances[row]
            self.lengths[row] += 1
            command = copy.copy(commands[row]) if self._keeps_raw else commands[row]  # an environment may change it
            try:
                observation, reward, terminated[row], timed_out, self.infos[row] = instance.env.step(command)
                self.states[row] = flatten(observation)
                rewards[row] = reward if isinstance(reward, float) else _one_number(reward)
            except (Exception, SystemExit) as error:
                raise self._fault(
                    row, f"failed at step {self.lengths[row]}: {type(error).__name__}: {error}"
                ) from error
            truncated[row] = timed_out or cut or self.lengths[row] >= instance.episode_steps
            if self._keeps_raw:
                # A copy, since some environments refill one array.
                before, self._raw[row] = self._raw[row], copy.deepcopy(observation)
                raw[row] = before, commands[row], float(rewards[row]), self._raw[row]
        if not (np.isfinite(self.states).all() and np.isfinite(rewards).all()):
            row = int(np.argmin(np.isfinite(self.states).all(1) & np.isfinite(rewards)))
            what = "observation" if np.isfinite(rewards[row]) else "reward"
            raise self._fault(row, f"gave a NaN or infinite {what} at step {self.lengths[row]}")
        self.returns += rewards
        moved = previous, spaces.actions.features(actions), self.states
        step = Step(Observed(self.remembered[:, : self._past_size].copy(), *moved, rewards, raw), terminated, truncated)
        self.beliefs.update(rows, step.observed)
        self.circumstances.stepped(rows, step.observed.action_features)
        self.remembered[rows] = self._history.extended(*map(torch.from_numpy, (self.remembered, *moved))).numpy()[rows]
        if self._watcher is not None:
            self._watcher.stepped(self, rows, commands, step)
        return step

    def _fault(self, row: int, what: str) -> TrainingError:
        return TrainingError(f"task {self.model.task_names[self.tasks[row]]!r} {what}")

    def score(self, row: int) -> float:
        """What a finished episode counts for: its return, or with `score: success`, 1 or 0."""
        if self.pool.experiment.score == "return":
            return float(self.returns[row])
        if "is_success" not in self.infos[row]:
            raise InputError("score: success needs the environment's last info to hold is_success")
        return float(self.infos[row]["is_success"])

    def close(self) -> None:
        while self.instances:
            self.pool.release(self.instances.popitem()[1])


def input_size(experiment: Experiment, spaces: Spaces) -> int:
    """The width of `LatentEnvs.observations`."""
    return spaces.observations.size + History(spaces, experiment.history_steps).size + experiment.view().shape[1]


def _one_number(reward: Any) -> float:
    array = np.asarray(reward)
    if array.size != 1 or array.dtype.kind not in "biuf":
        raise InputError(f"a reward must be one number, not {reward!r:.80}")
    return float(array.item())
