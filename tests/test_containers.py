"""The files in docker/, and the limits that a container sets."""

import os
import subprocess
import sys

import pytest
import yaml
from helpers import ROOT, in_own_network

import gdr_rllib
from gdr_rllib.cluster.environment import environment_variables

# For each version of cgroups, the files that Docker writes for --cpus 0.5 --memory 1g.
LIMITS = {
    "v1": {"cpu/cpu.cfs_quota_us": 50000, "cpu/cpu.cfs_period_us": 100000, "memory/memory.limit_in_bytes": 2**30},
    "v2": {"cpu.max": "50000 100000", "memory.max": 2**30},
}
CAPACITY = """
import pytest
from gdr_rllib import InputError
from gdr_rllib.cluster.capacity import check_memory, usable_cpus
assert usable_cpus() == 1
check_memory(2**30, "these")
with pytest.raises(InputError, match="these need 1.5 GiB, more than this machine has"):
    check_memory(3 * 2**29, "these")
"""
OBJECT_STORE = """
import gdr_rllib, numpy, psutil, ray
with gdr_rllib.private_ray():
    print([word for child in psutil.Process().children() for word in child.cmdline() if "plasma_directory" in word])
    assert ray.get(ray.put(numpy.ones(10**7))).sum() == 10**7  # larger than the store
"""


def run_after(mount, *command, **options):
    inside = in_own_network("sh", "-ec", f'ip link set lo up; {mount}; exec "$@"', "-", *command)
    done = subprocess.run(inside, capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("version", LIMITS)
def test_a_containers_limits_count(version, tmp_path):
    for name, value in LIMITS[version].items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"{value}\n")
    run_after(f"mount --bind {tmp_path} /sys/fs/cgroup", sys.executable, "-c", CAPACITY)


def test_our_object_store_fits_in_dockers_default_shared_memory():
    printed = run_after("mount -t tmpfs -o size=64m tmpfs /dev/shm", sys.executable, "-c", OBJECT_STORE)
    assert "--plasma_directory=/dev/shm'" in printed


def test_a_nodes_object_store_fits_in_its_shared_memory(tmp_path):
    # Only the step of `ray start` that chooses the size, for a machine of 64 GiB.
    (tmp_path / "ray").write_text(
        f"#!{sys.executable}\nfrom ray._private.utils import resolve_object_store_memory as size\nprint(size(2**36))"
    )
    (tmp_path / "ray").chmod(0o755)
    environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "RAY_AUTH_TOKEN": "unused"}
    mount = "mount -t tmpfs -o size=2g tmpfs /dev/shm"
    assert 2**30 < int(run_after(mount, ROOT / "docker/start-ray.sh", "head", env=environment)) < 2**31


def test_environment_variables_are_put_back(monkeypatch):
    monkeypatch.setenv("GDR_SET", "before")
    with pytest.raises(KeyError), environment_variables({"GDR_SET": "during", "GDR_UNSET": "during"}):
        raise KeyError(os.environ["GDR_SET"])
    assert os.environ["GDR_SET"] == "before" and "GDR_UNSET" not in os.environ


def test_rays_autoscaler_can_add_football_workers():
    from ray.autoscaler._private.kuberay.autoscaling_config import _derive_autoscaling_config_from_ray_cr

    _, cluster = yaml.safe_load_all((ROOT / "docker/kuberay.yaml").read_text())
    spec = cluster["spec"]
    assert spec["enableInTreeAutoscaling"]
    assert spec["autoscalerOptions"]["env"] == spec["headGroupSpec"]["template"]["spec"]["containers"][0]["env"]
    config = _derive_autoscaling_config_from_ray_cr(cluster | {"metadata": {"name": "gdr", "namespace": "default"}})
    workers = config["available_node_types"]["football"]
    assert (workers["max_workers"], workers["resources"]["CPU"], workers["resources"]["football"]) == (64, 1, 1)


def test_the_cluster_files_take_a_token_from_outside_and_publish_no_port():
    compose = yaml.safe_load((ROOT / "docker/compose.yaml").read_text())
    for service in compose["services"].values():
        assert "ports" not in service and service["environment"]["RAY_AUTH_TOKEN"].startswith("${RAY_AUTH_TOKEN:?")
    _, cluster = yaml.safe_load_all((ROOT / "docker/kuberay.yaml").read_text())
    head, (workers,) = cluster["spec"]["headGroupSpec"], cluster["spec"]["workerGroupSpecs"]
    assert f"ray=={cluster['spec']['rayVersion']}\n" in (ROOT / "constraints.txt").read_text()
    assert head["serviceType"] == "ClusterIP"
    assert (
        yaml.safe_load(yaml.safe_load(workers["rayStartParams"]["resources"]))
        == gdr_rllib.load_experiment("football").resources.per_runner
    )
    for pod in (head["template"]["spec"], workers["template"]["spec"]):
        variables = {variable["name"]: variable for variable in pod["containers"][0]["env"]}
        assert (
            variables["RAY_AUTH_MODE"]["value"] == "token"
            and "secretKeyRef" in variables["RAY_AUTH_TOKEN"]["valueFrom"]
        )
        assert f"USER {pod['securityContext']['runAsUser']}:" in (ROOT / "docker/head.Dockerfile").read_text()
