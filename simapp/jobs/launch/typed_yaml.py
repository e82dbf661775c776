"""YAML as people type it. Values stay text, since YAML would read 010 as 8 and 2024_01 as 202401."""

import json
from typing import Any

import yaml

from simapp.errors import UserError

_BAD_YAML = 54  # upstream's fault code
_HOW = (
    "Write `KEY: value` with a space after the colon, put Windows paths in single quotes, and save as UTF-8."
)


class _AsWritten(yaml.SafeLoader):
    """Of YAML's guesses at a value's type, only the one for an empty value is kept."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        start: [(tag, pattern) for tag, pattern in guesses if tag.endswith((":null", ":merge"))]
        for start, guesses in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


def parse_yaml(content: bytes, source: str) -> dict[str, Any]:
    """Return the mapping in a settings file."""
    try:
        text = content.decode(json.detect_encoding(content)).expandtabs().replace("\N{NO-BREAK SPACE}", " ")
        loader = _AsWritten(text)
        if isinstance(root := loader.get_single_node(), yaml.MappingNode):
            _refuse_repeats(root, source)
        mapping = loader.construct_document(root) if root else None
    except (yaml.YAMLError, RecursionError, ValueError, KeyError) as error:
        problem = str(error).replace('in "<unicode string>", ', "at ")
        raise UserError(f"{source} is not valid YAML: {problem}\n{_HOW}", fault_code=_BAD_YAML) from error
    if not isinstance(mapping, dict | None):
        raise UserError(f"{source} holds no settings. {_HOW}", fault_code=_BAD_YAML)
    return {str(key): value for key, value in (mapping or {}).items()}


def _refuse_repeats(root: yaml.MappingNode, source: str) -> None:
    """A key that is given again with the same plain value leaves no doubt."""
    seen: dict[str, tuple[int, Any]] = {}
    for key, value in root.value:
        if isinstance(key, yaml.ScalarNode):
            name, line = key.value.strip().upper(), key.start_mark.line + 1
            first, earlier = seen.setdefault(name, (line, value.value))
            if earlier != value.value:
                message = f"{source} gives {name} on lines {first} and {line}. Remove one of them."
                raise UserError(message, fault_code=_BAD_YAML)
