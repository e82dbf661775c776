"""Upstream's hyperparameters.json, laid over our defaults."""

import json
import logging
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from simapp.errors import UserError, misnamed
from simapp.resources import CONFIG, schema
from simapp.settings import converted, expectation
from simapp.validation import CORRECT_THE_JSON, validator

_OTHER_NAMES = {
    "learning_rate": "lr",
    "gamma": "discount_factor",
    "discount": "discount_factor",
    "entropy": "beta_entropy",
    "epochs": "num_epochs",
    "number_of_epochs": "num_epochs",
}
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Hyperparameters:
    """schemas/hyperparameters.json describes each."""

    batch_size: int
    beta_entropy: float
    discount_factor: float
    e_greedy_value: float
    epsilon_steps: int
    exploration_type: str
    loss_type: str
    lr: float
    max_memory_steps: int
    num_episodes_between_training: int
    num_epochs: int
    sac_alpha: float
    stack_size: int
    term_cond_avg_score: float
    term_cond_max_episodes: int

    def to_json(self) -> bytes:
        return json.dumps(asdict(self), indent=2, sort_keys=True).encode()


def load_hyperparameters(given: Mapping[str, Any] = {}, source: str = "Hyperparameters") -> Hyperparameters:
    """Values may be text. Launchers add keys of their own, so only a slip for one of ours is refused."""
    rules = schema("hyperparameters")["properties"]
    values = json.loads((CONFIG / "hyperparameters.json").read_bytes())
    given = {_key(name): value for name, value in given.items()}
    for name, meant in misnamed(given, rules, _OTHER_NAMES).items():
        raise UserError(f"{source}: {name} is not a hyperparameter. Did you mean {meant}?")
    for key in given.keys() & rules.keys():
        if given[key] is not None and given[key] != "":
            values[key] = converted(given[key], rules[key])
    wrong = sorted({error.path[0] for error in validator(schema("hyperparameters")).iter_errors(values)})
    if problems := [
        f"{key} cannot be {values[key]!r}. {expectation(values[key], rules[key])}" for key in wrong
    ]:
        raise UserError(f"{source}: " + "\n".join(problems))
    return Hyperparameters(**values)


def parse_hyperparameters(content: bytes, source: str) -> Hyperparameters:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for name, value in pairs:
            if found.setdefault(_key(name), value) is not value and found[_key(name)] != value:
                raise UserError(f"{source} gives {name} twice. Remove one.")
        return found

    try:
        given = json.loads(content, object_pairs_hook=without_repeats)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{source} is not valid JSON: {error}. {CORRECT_THE_JSON}") from error
    expected = f'{source} must hold an object of hyperparameters, such as {{"lr": 0.0003}}.'
    if not isinstance(given, dict):
        raise UserError(expected)
    loaded = load_hyperparameters(given, source)
    if unknown := sorted(given.keys() - asdict(loaded).keys()):
        if len(unknown) == len(given):
            raise UserError(f"{expected} It has only {', '.join(unknown[:10])}.")
        _log.warning("These keys of %s have no effect: %s.", source, ", ".join(unknown))
    return loaded


def _key(name: str) -> str:
    return name.strip().lower()
