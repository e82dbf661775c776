"""Checking JSON against a schema."""

import json
from collections.abc import Mapping
from functools import lru_cache
from itertools import islice
from textwrap import shorten
from typing import Any

from jsonschema import Draft4Validator
from jsonschema.exceptions import best_match
from jsonschema.protocols import Validator
from jsonschema.validators import validator_for

from simapp.errors import GenericNonFatalException

MAX_MESSAGE_BYTES, MAX_NESTING = 256 * 1024, 32
CORRECT_THE_JSON = (
    "Correct it; JSON allows no comments, single quotes, number such as .5, "
    "or comma before a closing bracket."
)


def validator(json_schema: Mapping[str, Any]) -> Validator:
    """Return the validator for a schema, built once. A schema that names no dialect is draft 4."""
    return _compiled(json.dumps(json_schema))


def parse_json(message_body: str | bytes) -> Any:
    """Return the value in a message of bounded size and depth, or raise GenericNonFatalException (500)."""
    if len(message_body) > MAX_MESSAGE_BYTES:
        raise GenericNonFatalException(
            f"The message is longer than the limit of {MAX_MESSAGE_BYTES:,} bytes."
        )
    too_deep = GenericNonFatalException(f"The message is nested more than {MAX_NESTING} levels deep.")
    try:
        # From bytes, json.loads also accepts the byte-order mark that Windows tools write.
        value = json.loads(message_body.encode() if isinstance(message_body, str) else message_body)
    except RecursionError as error:
        raise too_deep from error
    except ValueError as error:
        raise GenericNonFatalException(f"The message is not JSON: {error}.") from error
    level = [value]
    for _ in range(MAX_NESTING):
        holders = (item for item in level if isinstance(item, dict | list))
        level = [inner for item in holders for inner in (item.values() if isinstance(item, dict) else item)]
    if any(isinstance(item, dict | list) for item in level):
        raise too_deep
    return value


def validate_json_input(message_body: str | bytes, json_schema: Mapping[str, Any]) -> Any:
    """Return the parsed message, or raise GenericNonFatalException (500) naming the field at fault."""
    value = parse_json(message_body)
    # One error is enough, and finding every one in a long list would be slow.
    if error := best_match(islice(validator(json_schema).iter_errors(value), 20)):
        quoted = repr(error.instance)
        problem = error.message.replace(quoted, shorten(quoted, 80, placeholder="…"))
        raise GenericNonFatalException(f"The message is invalid at {error.json_path}: {problem}.")
    return value


@lru_cache(maxsize=64)
def _compiled(text: str) -> Validator:
    json_schema = json.loads(text)
    return validator_for(json_schema, default=Draft4Validator)(json_schema)
