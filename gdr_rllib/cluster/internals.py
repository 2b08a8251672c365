"""Every use of a private part of Ray's core. Check this file first when Ray is upgraded."""

import math
import secrets
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ray._common.utils import get_system_memory
from ray._private import auto_init_hook, ray_constants, utils
from ray._private.node import Node
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

from gdr_rllib.cluster.environment import environment_variables

LEAST_OBJECT_STORE_BYTES = 32 * 2**20  # Ray's own least, 75 MiB, is more than Docker's default /dev/shm


def cpu_limit() -> float:
    """The CPUs that a container allows, under cgroup v1 or v2; infinite if it sets no limit."""
    return utils._get_docker_cpus() or math.inf


def total_memory() -> int:
    """The machine's bytes, or a container's limit if that is lower."""
    return int(get_system_memory())


def free_memory() -> int:
    return int(utils.estimate_available_memory())


def free_shared_memory() -> float:
    """Infinite outside Linux, where Ray does not use /dev/shm."""
    return utils.get_shared_memory_bytes() if sys.platform == "linux" else math.inf


@contextmanager
def loopback_start() -> Iterator[None]:
    """While active, `ray.init` starts a node that only this machine can reach and that calls nobody."""
    environment = {ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0", "RAY_USAGE_STATS_ENABLED": "0"}
    # Without a token in the environment, Ray would make one and write it to the home folder.
    environment["RAY_AUTH_TOKEN"] = secrets.token_hex(32)
    forget_token()
    with (
        environment_variables(environment),
        replaced(ray_constants, "ENABLE_RAY_CLUSTER", False),  # this process read its variable on import
        replaced(ray_constants, "OBJECT_STORE_MINIMUM_MEMORY_BYTES", LEAST_OBJECT_STORE_BYTES),
        # The API server is the process that asks cloud metadata addresses, even with usage statistics
        # and the dashboard off. Nothing here needs it, and Ray has no switch for it.
        replaced(Node, "start_api_server", lambda *_, **__: None),
    ):
        yield


@contextmanager
def starting_by(start: Callable[[], object]) -> Iterator[None]:
    """While active, a call that needs Ray runs `start`, where it would otherwise start a stock one."""
    # Without a node, RLlib would also look up this machine's outside address.
    with replaced(auto_init_hook, "auto_init_ray", start), replaced(ray_constants, "ENABLE_RAY_CLUSTER", False):
        yield


def starts_on_demand() -> bool:
    return auto_init_hook.auto_init_ray.__module__ != auto_init_hook.__name__


@contextmanager
def replaced(owner: object, name: str, value: object) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


def forget_token() -> None:
    """Ray caches the token per process, and the next cluster may have another."""
    AuthenticationTokenLoader.instance().reset_cache()
