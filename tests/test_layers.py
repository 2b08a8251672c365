import ast

from helpers import ROOT

LAYERS = [
    *("robust", "solver", "config", "networks", "compiling", "beliefs", "deploy"),
    *("envs", "cluster", "sampling", "algorithms", "workflows", "cli"),
]
FIRST_ALLOWED = {"ray": "cluster", "gymnasium": "networks", "mujoco": "envs"}


def imports():
    for path in (ROOT / "gdr_rllib").glob("*/**/*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            names = (
                [alias.name for alias in node.names]
                if isinstance(node, ast.Import)
                else [node.module]
                if isinstance(node, ast.ImportFrom)
                else []
            )
            yield from ((path.relative_to(ROOT / "gdr_rllib"), name.split(".")) for name in names)


def test_imports_point_down():
    for path, parts in imports():
        needed = parts[1] if parts[0] == "gdr_rllib" and len(parts) > 1 else FIRST_ALLOWED.get(parts[0])
        assert needed not in LAYERS or LAYERS.index(needed) <= LAYERS.index(path.parts[0]), (path, parts)


def test_nothing_is_patched_with_a_mock():
    assert [path for path, parts in imports() if parts[0] == "unittest"] == []


def test_one_file_holds_rays_private_modules():
    private = {
        str(path) for path, parts in imports() if parts[0] == "ray" and any(part.startswith("_") for part in parts)
    }
    assert private == {"cluster/internals.py"}
