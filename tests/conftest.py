import os
import signal

import pytest
import torch
from helpers import ENVIRONMENT, cart
from hypothesis import settings

import gdr_rllib

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it, and so would its children
torch.set_num_threads(1)
# Tests that only begin a long run would spend their time compiling it. test_compiling.py brings the compiler back.
os.environ["CXX"] = ENVIRONMENT["CXX"] = "no-compiler"
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"  # one of the manual's examples runs it


@pytest.fixture(scope="session")
def ray_running():
    with gdr_rllib.private_ray(resources=["football"]):
        yield


@pytest.fixture(scope="session")
def cart_run(ray_running, tmp_path_factory):
    """A finished run that tests may read and evaluate, but not train further."""
    folder = tmp_path_factory.mktemp("cart") / "run"
    gdr_rllib.train(cart(likelihood="tiny_envs:cart_likelihood", steps=8000), folder)
    return folder
