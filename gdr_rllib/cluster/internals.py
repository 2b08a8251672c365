"""Every use of a private part of Ray's core. Check this file first when Ray is upgraded."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from unittest import mock

from ray._private import ray_constants
from ray._private.node import Node
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]


@contextmanager
def loopback_start() -> Iterator[None]:
    """While active, `ray.init` starts a node that only this machine can reach and that calls nobody."""
    # The API server is the process that asks cloud metadata addresses, even with usage statistics
    # and the dashboard off. Nothing here needs it.
    environment = {ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0", "RAY_USAGE_STATS_ENABLED": "0"}
    # Without a token in the environment, Ray would make one and write it to the home folder.
    environment["RAY_AUTH_TOKEN"] = secrets.token_hex(32)
    forget_token()
    with (
        mock.patch.dict(os.environ, environment),
        mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        mock.patch.object(Node, "start_api_server", lambda *_, **__: None),
    ):
        yield


def forget_token() -> None:
    """Ray caches the token per process, and the next cluster may have another."""
    AuthenticationTokenLoader.instance().reset_cache()
