"""The files of schemas/ and config/, which lie inside an installed package and beside a checkout's."""

import json
from functools import cache
from pathlib import Path
from typing import Any

_PACKAGE = Path(__file__).parent
_ROOT = _PACKAGE if (_PACKAGE / "schemas").is_dir() else _PACKAGE.parent
CONFIG = _ROOT / "config"


@cache
def schema(name: str) -> dict[str, Any]:
    """Return schemas/<name>.json. Callers share the value and must not change it."""
    return dict(json.loads((_ROOT / "schemas" / f"{name}.json").read_bytes()))
