import pickle
import subprocess
import sys

import pytest
from helpers import guess

from gdr_rllib import InputError, load_experiment, user_code
from gdr_rllib.envs.shipment import Shipment


def test_packing_takes_what_a_module_needs_and_runs_none_of_it(tmp_path, monkeypatch):
    sources = {
        "robot.py": "import numpy, parts.wheel\nraise SystemExit",
        "parts/__init__.py": "",
        "parts/wheel.py": "",
        "parts/wheel.xml": "<mujoco/>" * 100,
        "parts/.secret": "",
        "loose/arm.py": "",
        "unrelated.py": "",
    }
    for name, text in sources.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    code = {"robot.py", "parts/__init__.py", "parts/wheel.py", "loose/arm.py"}
    assert set(user_code.pack_modules(["robot", "loose.arm"], tmp_path)) == code | {"parts/wheel.xml"}
    monkeypatch.setattr(user_code, "MOST_SHIPPED_BYTES", 500)
    assert set(user_code.pack_modules(["robot", "loose.arm"], tmp_path)) == code


@pytest.fixture
def write_module(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    yield lambda text: (tmp_path / "my_script.py").write_text(text)
    sys.modules.pop("my_script", None)


def test_a_script_finds_its_own_function_without_running_again(tmp_path):
    (tmp_path / "my_script.py").write_text(
        "from gdr_rllib.user_code import find_function, reference_name\n"
        "def make(): pass\n"
        "print(reference_name(make), find_function(reference_name(make), 'env') is make)\n"
    )
    for command in (["my_script.py"], ["-m", "my_script"]):
        done = subprocess.run([sys.executable, *command], cwd=tmp_path, capture_output=True, text=True)
        assert done.stdout == "my_script:make True\n", done.stderr


@pytest.mark.parametrize(
    "training",
    [
        "import gdr_rllib as gdr\ngdr.train({}, 'run')",
        "from gdr_rllib import train\ndef main():\n    for seed in range(2): print(train({}, 'run'))\nmain()",
        "algorithm = config.environment(make).build_algo()",
    ],
)
def test_no_line_of_a_script_that_would_train_again_is_run(write_module, training):
    write_module(f"raise SystemExit\ndef make(): pass\n{training}")
    with pytest.raises(InputError, match=r"would train again .*my_script.py, line .*__main__"):
        user_code.find_function("my_script:make", "env")


def test_a_guarded_script_is_imported(write_module):
    write_module("import gdr_rllib\ndef main(): gdr_rllib.train({}, 'run')\nif __name__ == '__main__': main()")
    assert callable(user_code.find_function("my_script:main", "env"))


def test_training_that_reading_does_not_reveal_is_stopped_at_its_first_check(write_module):
    write_module(
        "from gdr_rllib.envs.inspection import inspect_environment\nfrom gdr_rllib import load_experiment\n"
        f"inspect_environment(load_experiment({guess()}))"
    )
    with pytest.raises(InputError, match="my_script starts training when it is imported"):
        user_code.find_function("my_script:make", "env")


def test_a_shipment_holds_the_modules_of_further_references(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "my_encoder.py").write_text("")
    shipment = Shipment(load_experiment("lunar-lander").env, None, tmp_path, others=["my_encoder:Encoder", "cnn", None])
    assert list(pickle.loads(pickle.dumps(shipment))._files) == ["my_encoder.py"]
