from gdr_rllib.envs import user_code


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
