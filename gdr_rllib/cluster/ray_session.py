"""Starts a Ray of our own, privately, or joins the user's."""

import logging
import math
import os
import socket
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

import ray

from gdr_rllib.cluster.internals import (
    LEAST_OBJECT_STORE_BYTES,
    cpu_limit,
    forget_token,
    free_memory,
    free_shared_memory,
    loopback_start,
    starting_by,
)
from gdr_rllib.errors import InputError

_OBJECT_STORE_BYTES = 2 * 2**30
_PLENTY = 10_000


def usable_cpus() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(cores, cpu_limit()))


def _object_store_bytes() -> int:
    """A store that does not fit in /dev/shm would be put on disk."""
    fitting = min(_OBJECT_STORE_BYTES, free_memory() / 4, 0.9 * free_shared_memory())
    return max(int(fitting), LEAST_OBJECT_STORE_BYTES)


def uses_own_ray(address: str | None = None) -> bool:
    return not (ray.is_initialized() or address or os.environ.get("RAY_ADDRESS"))


def start_ray(address: str | None = None, *, resources: Iterable[str] = ()) -> bool:
    """Returns whether it connected. A private Ray claims each of the custom `resources`, being the only node."""
    if ray.is_initialized():
        return False
    if uses_own_ray(address):
        with loopback_start():
            ray.init(
                address="local",
                num_cpus=usable_cpus(),
                resources=dict.fromkeys(resources, _PLENTY),
                object_store_memory=_object_store_bytes(),
                include_dashboard=False,
                logging_level=logging.ERROR,
                log_to_driver=False,
            )
        return True
    address = address or os.environ["RAY_ADDRESS"]
    _check_reachable(address)
    try:
        ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, RuntimeError, ray.exceptions.AuthenticationError) as error:
        raise InputError(f"cannot join the Ray cluster at {address}: {error}") from error
    return True


@contextmanager
def private_ray(address: str | None = None, *, resources: Iterable[str] = ()) -> Iterator[None]:
    """A loopback-only Ray for the length of a `with` block, unless one is running or `address` names one."""
    connected = not ray.is_initialized()
    try:
        start_ray(address, resources=resources)
        yield
    finally:
        if connected:
            ray.shutdown()
            forget_token()


@contextmanager
def ray_on_demand() -> Iterator[None]:
    """A run that stays in one process needs no Ray, which takes seconds to start. Code that does gets a private one."""
    with ExitStack() as cleanup, starting_by(lambda: ray.is_initialized() or cleanup.enter_context(private_ray())):
        yield


def _check_reachable(address: str) -> None:
    """Ray itself retries a dead address for many minutes."""
    if address == "auto":
        return
    host, _, port = address.rpartition(":")
    if "://" in address or not (host and port.isdecimal() and int(port) < 2**16):
        raise InputError(
            f"the address must be HOST:PORT of the head node, or auto, not {address!r}; run on a cluster node"
        )
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()
    except OSError as error:
        raise InputError(f"no Ray cluster answers at {address}: {error}") from None
