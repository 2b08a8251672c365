"""Run by test_cluster.py in namespaces of its own: a search on two hosts, one of which is killed."""

import json
import secrets
import subprocess
import sys
from pathlib import Path

import psutil
from helpers import GDR, guess, wait_for, write_yaml

HEAD, WORKER = "10.77.0.1", "10.77.0.2"
# Records which hosts it runs on. The worker host cannot see the folder that holds this module.
USER_MODULE = """
import os, pathlib, time
from cluster_base import Guess

class Slow(Guess):
    def step(self, action):
        time.sleep(0.001)
        return super().step(action)

def make(**task):
    pathlib.Path({shared!r}, "ran-on-" + os.environ["HOST"]).touch()
    return Slow(**task)
"""


def main(folder):
    for name in ("home", "code", "shared"):
        (folder / name).mkdir()
    (folder / "home/ray_bootstrap_config.yaml").write_text("{}")  # keeps a stock head from asking metadata addresses
    (folder / "code/cluster_base.py").write_text(Path(__file__).with_name("tiny_envs.py").read_text())
    (folder / "code/cluster_env.py").write_text(USER_MODULE.format(shared=str(folder / "shared")))
    file = write_yaml(folder / "code/e.yaml", guess(env="cluster_env:make", steps=8192, checkpoint_seconds=0))
    network = f"""
        mount -t tmpfs tmpfs /run && ip netns add worker
        ip link add head0 type veth peer name worker0 netns worker
        ip address add {HEAD}/24 dev head0 && ip link set head0 up && ip link set lo up
        ip -n worker address add {WORKER}/24 dev worker0
        ip -n worker link set worker0 up && ip -n worker link set lo up
    """
    subprocess.run(["sh", "-ec", network], check=True)
    environment = {
        "PATH": f"{Path(sys.executable).parent}:/usr/sbin:/usr/bin:/sbin:/bin",
        "HOME": str(folder / "home"),
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_health_check_period_ms": "1000",
        "RAY_health_check_failure_threshold": "3",
        "HOST": "head",
    }
    start = "ray start --block --num-cpus 1 --object-store-memory 200000000 --node-ip-address"
    head = subprocess.Popen(
        [*start.split(), HEAD, "--head", "--include-dashboard=false"],
        env=environment,
        cwd="/",
        stdout=subprocess.DEVNULL,
    )
    wait_for(lambda: any(found.laddr.port == 6379 for found in psutil.net_connections("tcp")))
    join = f"mount -t tmpfs tmpfs {folder}/code && exec {start} {WORKER} --address {HEAD}:6379"
    worker = psutil.Popen(
        ["ip", "netns", "exec", "worker", "sh", "-c", join],
        env=environment | {"HOST": "worker"},
        cwd="/",
        stdout=subprocess.DEVNULL,
    )

    out = folder / "shared/search"
    command = [
        *GDR,
        "tune",
        file,
        "--out",
        out,
        "--address",
        f"{HEAD}:6379",
        "--xi",
        "0",
        "0.2",
        "--seeds",
        "1",
        "--episodes",
        "20",
    ]
    search = subprocess.Popen(command, env=environment, cwd="/")
    wait_for(lambda: len({path.parents[1] for path in out.glob("trials/*/checkpoints/*.safetensors")}) == 2, 180)
    unfinished = sum(not json.loads(path.read_text())["finished"] for path in out.glob("trials/*/summary.json"))
    for process in [worker, *worker.children(recursive=True)]:
        process.kill()
    status = search.wait(240)
    head.terminate()
    print(json.dumps({"status": status, "unfinished_at_the_kill": unfinished}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
