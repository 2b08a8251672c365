"""Table 3's three-against-two football, on the Google Research Football engine itself."""

from types import ModuleType
from typing import Any

import gymnasium as gym
import numpy as np

from gdr_rllib.errors import InputError

ACTIONS = (
    *("idle", "left", "top_left", "top", "top_right", "right", "bottom_right", "bottom", "bottom_left"),
    *("long_pass", "high_pass", "short_pass", "shot", "sprint", "release_direction", "release_sprint"),
    *("sliding", "dribble", "release_dribble"),
)
_STICKY_ACTIONS = (*ACTIONS[1:9], "sprint", "dribble")
_ATTACKERS = ((0.6, 0.0), (0.7, 0.2), (0.7, -0.2))
_BALL_START = (0.62, 0.0)
_NOBODY = -1
# Brings Table 2's 57 values near 1: directions are per-step moves of about 0.01, and the ball flies high.
_SCALES = np.concatenate([np.ones(12), np.full(12, 100), [1, 1, 0.3], [30, 30, 1], np.full(3, 10), np.ones(24)])

# A deleted engine leaks 53 MB, so closed environments leave theirs here for the next one.
_spare_engines: list[Any] = []


def _engine_module() -> ModuleType:
    try:
        import gfootball_engine
    except ImportError as error:
        raise InputError(
            "env: the Google Research Football engine is not installed. Run `make football` in a clone of "
            "gdr_rllib, or pass --address of a cluster whose workers have it (docs/football.md)"
        ) from error
    return gfootball_engine


class Football(gym.Env[np.ndarray, int]):
    """One agent steers the attacker on the ball. A goal pays 1, and a conceded one -1.

    `shaping` adds that much for carrying the ball from its start to the goal mouth, in proportion
    to the closest approach so far, with the rest paid on scoring. `info["is_success"]` is a goal.
    """

    switches_exactly = True

    def __init__(self, *, max_episode_steps: int = 400, **task: Any) -> None:
        self._episode_steps = max_episode_steps
        self._library = library = _engine_module()
        self.switch_task(**task)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (57,), np.float32)
        self.action_space = gym.spaces.Discrete(len(ACTIONS))
        self._actions = [getattr(library.e_BackendAction, name) for name in ACTIONS]
        self._sticky = [getattr(library.e_BackendAction, name) for name in _STICKY_ACTIONS]
        self._engine: Any = None

    def switch_task(
        self,
        *,
        attackers: str = "CM",
        defender: str = "CB",
        attack_capability: float = 1.0,
        defence_capability: float = 0.6,
        shaping: float = 0.0,
    ) -> None:
        """Takes effect at the next reset."""
        self._roles = [
            getattr(self._library.e_PlayerRole, f"e_PlayerRole_{role}") for role in ("GK", attackers, defender)
        ]
        self._capabilities = float(attack_capability), float(defence_capability)
        if not all(0 <= capability <= 1 for capability in self._capabilities):
            raise ValueError(f"capabilities must be from 0 to 1, not {self._capabilities}")
        self._shaping = float(shaping)

    switch_task.waits_for_reset = True  # type: ignore[attr-defined]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        if self._engine is None:
            self._engine = _spare_engines.pop() if _spare_engines else self._start_engine()
        self._engine.state = self._library.GameState.game_running
        self._engine.reset(self._scenario(int(self.np_random.integers(2**31))), False)
        info = self._engine.get_info()
        if not info.is_in_play:
            info = self._advance()
        self._progress, self._steps, self._last_owner = 0.0, 0, _NOBODY
        return self._observe(info), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        self._engine.perform_action(self._actions[action], True, 0)
        info = self._advance()
        self._steps += 1
        scored = info.left_goals > 0
        progress = 1.0 if scored else self._progress
        if info.ball_owned_team == 0 and not scored:
            distance = float(np.hypot(1 - info.ball_position[0], info.ball_position[1]))
            progress = max(progress, 1 - distance / (1 - _BALL_START[0]))
        reward = info.left_goals - info.right_goals + self._shaping * (progress - self._progress)
        self._progress = progress
        out_of_play = info.game_mode != self._library.e_GameMode.e_GameMode_Normal
        # As upstream: the first team to reach the ball takes it from nobody.
        owner = info.ball_owned_team
        changed_hands = _NOBODY not in (owner, self._last_owner) and owner != self._last_owner
        self._last_owner = self._last_owner if owner == _NOBODY else owner
        terminated = bool(scored or info.right_goals > 0 or out_of_play or changed_hands)
        return self._observe(info), reward, terminated, self._steps >= self._episode_steps, {"is_success": scored}

    def close(self) -> None:
        if self._engine is not None:
            _spare_engines.append(self._engine)
            self._engine = None

    def _start_engine(self) -> Any:
        engine = self._library.GameEnv()
        engine.game_config.physics_steps_per_frame = 10
        engine.start_game()
        return engine

    def _scenario(self, seed: int) -> Any:
        """A new one each time, since the engine rescales its ball position in place."""
        scenario = self._library.ScenarioConfig.make()
        scenario.game_duration, scenario.offsides, scenario.deterministic, scenario.real_time = (
            self._episode_steps,
            False,
            False,
            False,
        )
        scenario.left_agents, scenario.right_agents = 1, 0
        scenario.game_engine_random_seed, scenario.reverse_team_processing = seed, bool(seed % 2)
        scenario.left_team_difficulty, scenario.right_team_difficulty = self._capabilities
        scenario.ball_position[0], scenario.ball_position[1] = _BALL_START
        keeper, attacker, defender = self._roles
        left = [(-1.0, 0.0, keeper), *((x, y, attacker) for x, y in _ATTACKERS)]
        for team, players in (
            (scenario.left_team, left),
            (scenario.right_team, [(-1.0, 0.0, keeper), (-0.75, 0.0, defender)]),
        ):
            for x, y, role in players:
                team.append(self._library.FormationEntry(x, y, role, False, True))
        return scenario

    def _advance(self) -> Any:
        while True:
            self._engine.step()
            info = self._engine.get_info()  # at once: it reads whichever engine this thread used last
            if info.is_in_play:
                return info

    def _observe(self, info: Any) -> np.ndarray:
        players = [*info.left_team, *info.right_team]
        # Indexed, since iterating over a position crashes the process.
        values = [
            vector[axis]
            for name in ("position", "direction")
            for vector in (getattr(p, name) for p in players)
            for axis in (0, 1)
        ]
        values += [
            vector[axis]
            for vector in (info.ball_position, info.ball_direction, info.ball_rotation)
            for axis in (0, 1, 2)
        ]
        values += [info.ball_owned_team == team for team in range(-1, 2)]
        values += [info.ball_owned_player == player for player in range(-1, 4)]
        values += [info.left_goals, info.right_goals]
        values += [info.left_controllers[0].controlled_player == player for player in range(4)]
        values += [self._engine.sticky_action_state(action, True, 0) for action in self._sticky]
        return (np.array(values) * _SCALES).astype(np.float32)
