"""YAML as people type it: names stay as written, `1e-4` is a number, and a repeated key is an error."""

import re
import unicodedata
from pathlib import Path
from typing import Any

import yaml

from gdr_rllib.errors import InputError

MOST_BYTES = 20_000_000
_MOST_VALUES = 5_000_000  # counting each use of an alias
_MOST_DEPTH = 30
_NAME_DEPTH = 3  # as in groups.<group>.<task>; deeper keys belong to the user's own arguments
_PASTED_MARKS = {"\t": "use spaces, not tabs", "\xa0": "it holds a no-break space", "```": "remove the ``` lines"}
_TAG = "tag:yaml.org,2002:"
_REPLACED_TAGS = {_TAG + name for name in ("int", "float", "timestamp", "value")}
_WHOLE = re.compile(r"[-+]?[0-9][0-9_]*$")
_REAL = re.compile(r"[-+]?(([0-9][0-9_]*\.?[0-9_]*|\.[0-9][0-9_]*)([eE][-+]?[0-9]+)?|\.(inf|Inf|INF|nan|NaN|NAN))$")


class _Loader(yaml.CSafeLoader):
    pass


class _Dumper(yaml.SafeDumper):
    pass


# YAML 1.1 reads 1e-4 as text, 010 as 8 and 1:30 as 90.
_Loader.yaml_implicit_resolvers = {
    first: [resolver for resolver in resolvers if resolver[0] not in _REPLACED_TAGS]
    for first, resolvers in yaml.CSafeLoader.yaml_implicit_resolvers.items()
}
for _side in (_Loader, _Dumper):
    _side.add_implicit_resolver(_TAG + "int", _WHOLE, list("-+0123456789"))
    _side.add_implicit_resolver(_TAG + "float", _REAL, list("-+0123456789."))
_Loader.add_constructor(_TAG + "int", lambda _, node: int(node.value.replace("_", "")))


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if len(content) > MOST_BYTES:
        raise InputError(f"{path}: larger than the limit of {MOST_BYTES // 10**6} MB")
    document = parse_yaml(content, source=str(path))
    if not isinstance(document, dict):
        raise InputError(f"{path}: expected lines of 'key: value'")
    return document


def parse_yaml(content: str | bytes, *, source: str) -> Any:
    loader = _Loader(content)
    try:
        root = loader.get_single_node()
        if root is None:
            return None
        _check_keys(root, source)
        return loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        data = content if isinstance(content, bytes) else content.encode()
        hint = "".join(f" ({advice})" for mark, advice in _PASTED_MARKS.items() if mark.encode() in data)
        raise InputError(f"{source}{line}: {error.problem}{hint}") from None
    except yaml.YAMLError:
        raise InputError(f"{source}: not UTF-8 text; save it as UTF-8") from None
    except (RecursionError, ValueError) as error:
        raise error if isinstance(error, InputError) else InputError(f"{source}: {error}") from None


def _check_keys(root: yaml.Node, source: str) -> None:
    pending: list[tuple[yaml.Node, tuple[str, ...], int]] = [(root, (), 0)]
    values = 0
    while pending:
        node, path, depth = pending.pop()
        values += len(node.value)
        if values > _MOST_VALUES or depth > _MOST_DEPTH:
            raise InputError(f"{source}: over the limit of {_MOST_VALUES:,} values or {_MOST_DEPTH} levels")
        if isinstance(node, yaml.SequenceNode):
            pending += [(item, path, depth + 1) for item in node.value if not isinstance(item, yaml.ScalarNode)]
            if depth == _NAME_DEPTH - 1 and path[:1] == ("groups",):
                for item in node.value:
                    _keep_as_name(item)
        elif isinstance(node, yaml.MappingNode):
            seen = set()
            for key, value in node.value:
                if depth < _NAME_DEPTH:
                    _keep_as_name(key)
                name = str(key.value)
                if name in seen:
                    raise InputError(f"{source}, line {key.start_mark.line + 1}: {'.'.join((*path, name))} is repeated")
                seen.add(name)
                if not isinstance(value, yaml.ScalarNode):
                    pending.append((value, (*path, name), depth + 1))


def _keep_as_name(node: yaml.Node) -> None:
    if isinstance(node, yaml.ScalarNode) and node.tag != _TAG + "merge":
        node.tag, node.value = _TAG + "str", unicodedata.normalize("NFC", node.value)


def dump_yaml(document: dict[str, Any]) -> str:
    try:
        return yaml.dump(
            document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=None, width=120
        )
    except yaml.representer.RepresenterError as error:
        raise InputError(f"a run can store only numbers, text, lists and dicts, not {error.args[-1]!r}") from None
