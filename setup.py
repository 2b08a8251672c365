import re
from pathlib import Path

from setuptools import find_packages, setup

HERE = Path(__file__).parent

setup(
    name="gdr_rllib",
    version=re.findall(r'__version__ = "(.+)"', (HERE / "gdr_rllib/__init__.py").read_text("utf-8"))[0],
    description="Group distributionally robust reinforcement learning on Ray RLlib",
    long_description=(HERE / "README.md").read_text("utf-8"),
    long_description_content_type="text/markdown",
    license="MIT",
    python_requires=">=3.11",
    packages=find_packages(include=["gdr_rllib", "gdr_rllib.*"]),
    package_data={"gdr_rllib": ["py.typed", "presets/*.yaml", "workflows/reporting/*.html"]},
    entry_points={"console_scripts": ["gdr = gdr_rllib.cli.main:main"]},
    install_requires=[
        "ray[rllib]==2.61.*",  # gdr_rllib/rllib/internals.py relies on this version's private parts
        "torch>=2.13",
        "numpy>=2",
        "box2d>=2.3.10",
        "cloudpickle",
        "imageio[ffmpeg]",
        "jinja2",
        "matplotlib",
        "mujoco",
        "onnx",
        "optuna",
        "psutil",
        "pydantic>=2.7",
        "pygame-ce",
        "pyyaml",
        "rich",
        "safetensors",
        "scipy>=1.15",
        "tensorboard",
        "tensorboardX",
        "threadpoolctl",
    ],
    extras_require={
        "dev": ["hypothesis", "mypy", "onnxruntime", "pytest", "pytest-xdist", "ruff", "types-PyYAML", "wheel"]
    },
)
