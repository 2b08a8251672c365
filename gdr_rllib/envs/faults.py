"""The usual faults of a robot, as wrappers. A task reaches them through its `faults` key."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import gymnasium as gym
import numpy as np

from gdr_rllib.config.validation import suggestion
from gdr_rllib.envs.friction import CONTACT_FIELDS, scale_friction
from gdr_rllib.errors import InputError

Indices = int | Sequence[int]
Scale = float | Mapping[str, float]


class ActuatorFault(gym.ActionWrapper[Any, Any, Any]):
    """Dead, weak or reversed entries of a continuous action; or discrete actions that act as others.

    `weak` maps an entry to the share of its command that is left, and `remap` an action to the one performed.
    """

    def __init__(self, env: gym.Env[Any, Any], **fault: Any) -> None:
        super().__init__(env)
        self.set_fault(**fault)

    def set_fault(
        self,
        *,
        dead: Indices = (),
        weak: Mapping[int, float] | None = None,
        reversed: Indices = (),
        remap: Mapping[int, int] | None = None,
    ) -> None:
        gains = [(index, 0.0) for index in np.ravel(dead)] + [(index, -1.0) for index in np.ravel(reversed)]
        gains += dict(weak or {}).items()
        self._gains: np.ndarray | None = None
        self._remap = dict(remap or {})
        space = self.action_space
        if gains:
            if not isinstance(space, gym.spaces.Box):
                raise InputError(f"dead, weak and reversed need continuous actions; with {space}, use remap")
            self._gains = np.ones(space.shape, space.dtype)
            for index, gain in gains:
                if index not in range(self._gains.size):
                    raise InputError(f"there is no actuator {index}: they are numbered 0 to {self._gains.size - 1}")
                self._gains.flat[int(index)] *= gain
        for action in (*self._remap, *self._remap.values()):
            if not (isinstance(space, gym.spaces.Discrete) and space.contains(action)):
                raise InputError(f"remap needs discrete actions, and {action!r} is not one of {space}")

    def action(self, action: Any) -> Any:
        if self._gains is not None:
            return action * self._gains
        return self._remap.get(int(action), action) if self._remap else action


class ScaledPhysics(gym.Wrapper[Any, Any, Any, Any]):
    """Scales a MuJoCo model's masses (with inertias) and sliding friction, always from the environment's own values.

    Each is one factor for everything, or a map from the names of bodies (mass) or geoms (friction) to factors.
    """

    _FIELDS = ("body_mass", "body_inertia", *CONTACT_FIELDS)

    def __init__(self, env: gym.Env[Any, Any], **scales: Any) -> None:
        super().__init__(env)
        self._simulator: Any = env.unwrapped
        if not hasattr(getattr(self._simulator, "model", None), "body_mass"):
            raise InputError("mass and friction need a MuJoCo environment")
        self._adopt_model()
        self.set_scales(**scales)

    def set_scales(self, *, mass: Scale = 1.0, friction: Scale = 1.0) -> None:
        import mujoco

        model = self._model
        by_body, by_geom = _factors(mass, self._bodies, "mass"), _factors(friction, self._geoms, "friction")
        self._write(self._own)
        model.body_mass[:] *= by_body
        model.body_inertia[:] *= by_body[:, None]
        if isinstance(friction, Mapping):
            scale_friction(model, by_geom)
        else:
            model.geom_friction[:, 0] *= friction
            model.pair_friction[:, :2] *= friction
        mujoco.mj_setConst(model, mujoco.MjData(model))  # on scratch data, since it overwrites the pose
        self._scales, self._scaled = {"mass": mass, "friction": friction}, self._read()

    @contextmanager
    def unscaled(self) -> Iterator[None]:
        """Lets the environment change its own values. Follow it with `set_scales`."""
        self._write(self._own)
        yield
        self._adopt_model()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """What the environment sets at a reset, as domain randomization does, is scaled too."""
        start = self.env.reset(seed=seed, options=options)
        if self._simulator.model is not self._model:
            self._adopt_model()
        elif all(np.array_equal(getattr(self._model, name), self._scaled[name]) for name in self._FIELDS):
            return start
        else:
            for name, values in self._read().items():
                self._own[name] = np.where(values == self._scaled[name], self._own[name], values)
        self.set_scales(**self._scales)
        return start

    def _adopt_model(self) -> None:
        self._model = model = self._simulator.model
        self._bodies = [model.body(index).name for index in range(model.nbody)]
        self._geoms = [model.geom(index).name for index in range(model.ngeom)]
        self._own = self._read()

    def _read(self) -> dict[str, np.ndarray]:
        return {name: getattr(self._model, name).copy() for name in self._FIELDS}

    def _write(self, fields: dict[str, np.ndarray]) -> None:
        for name, values in fields.items():
            getattr(self._model, name)[:] = values


def _factors(scale: Scale, names: list[str], key: str) -> np.ndarray:
    by_name = scale if isinstance(scale, Mapping) else dict.fromkeys(names, scale)
    for name, factor in by_name.items():
        if name not in names:
            raise InputError(f"{key}: the model has no {name!r} ({suggestion(str(name), filter(None, names))})")
        if not (isinstance(factor, int | float) and 0 < factor < np.inf):
            raise InputError(f"{key}: a factor must be a positive number, not {factor!r}")
    return np.array([by_name.get(name, 1.0) for name in names], dtype=float)


class Faults(gym.Wrapper[Any, Any, Any, Any]):
    """Both wrappers behind one switch. `used` holds every key that any task's `faults` has."""

    ACTUATOR_KEYS = ("dead", "weak", "reversed", "remap")
    PHYSICS_KEYS = ("mass", "friction")

    def __init__(self, env: gym.Env[Any, Any], used: set[str]) -> None:
        self._physics = ScaledPhysics(env) if used & set(self.PHYSICS_KEYS) else None
        self._actuators = ActuatorFault(self._physics or env)
        super().__init__(self._actuators)

    def lifted(self) -> AbstractContextManager[None]:
        """For changes to the environment's own physics. Follow it with `switch`."""
        return self._physics.unscaled() if self._physics is not None else nullcontext()

    def switch(self, faults: Mapping[str, Any]) -> None:
        known = self.ACTUATOR_KEYS + self.PHYSICS_KEYS
        for key in faults.keys() - set(known):
            raise InputError(f"unknown key faults.{key} ({suggestion(str(key), known)})")
        self._actuators.set_fault(**{key: faults[key] for key in self.ACTUATOR_KEYS if key in faults})
        if self._physics is not None:
            self._physics.set_scales(**{key: faults[key] for key in self.PHYSICS_KEYS if key in faults})
