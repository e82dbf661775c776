"""The names in a model folder, and the three files that point at a checkpoint."""

import json
import re
from dataclasses import dataclass

from simapp.errors import UserError
from simapp.models.bundle import DATA_SUFFIX, INDEX_SUFFIX
from simapp.models.metadata import METADATA

NEWEST, OLD_NEWEST, EVALUATED = POINTERS = (".coach_checkpoint", "checkpoint", "deepracer_checkpoints.json")
LOCK, READY, FINISHED = ".lock", ".ready", ".finished"
CAR_GRAPH, BARE_GRAPH = "agent/model.pb", "model.pb"
MAX_POINTER_BYTES = 1 << 16

_NAME = re.compile(r"(?:[\w.-]{0,200}?\.ckpt-(\d{1,9})|(\d{1,9})(?!\d)[\w.-]{0,200}?\.ckpt)", re.ASCII)
_GRAPH = re.compile(r"model_(0|[1-9][0-9]{0,8})\.pb")


@dataclass(frozen=True, order=True)
class Checkpoint:
    """`name` is such as 12_Step-7294.ckpt, whose `number` is 12."""

    number: int
    name: str

    @property
    def index(self) -> str:
        return self.name + INDEX_SUFFIX

    @property
    def data(self) -> str:
        return self.name + DATA_SUFFIX

    @property
    def graph(self) -> str:
        return f"model_{self.number}.pb"


def checkpoint_of(file: str) -> Checkpoint | None:
    """Return the checkpoint whose index or data file has this name."""
    checkpoint = _named(file)
    return checkpoint if checkpoint and file in (checkpoint.index, checkpoint.data) else None


def graph_number(file: str) -> int | None:
    return int(match[1]) if (match := _GRAPH.fullmatch(file)) else None


def holds_weights(file: str) -> bool:
    return bool(checkpoint_of(file)) or graph_number(file) is not None or file in (CAR_GRAPH, BARE_GRAPH)


def is_model_file(file: str) -> bool:
    return file in (METADATA, *POINTERS) or holds_weights(file)


def read_pointer(content: bytes, source: str) -> Checkpoint:
    """Read .coach_checkpoint, or version 1's `checkpoint`, which quotes a name or a path."""
    text = content.decode(json.detect_encoding(content), errors="replace").strip().partition("\n")[0]
    if text.count('"') == 2:
        text = text.split('"')[1]
    if checkpoint := _named(re.split(r"[/\\]", text)[-1]):
        return checkpoint
    raise UserError(
        f"{source} holds {text[:60]!r}, which is no checkpoint. Write a name like 12_Step-7294.ckpt in it.",
        fault_code=35,
    )


def read_evaluated(content: bytes, source: str) -> dict[str, Checkpoint]:
    """Read deepracer_checkpoints.json as those of "best" and "last" that it names."""
    try:
        fields = json.loads(content)
        names = {which: (fields.get(f"{which}_checkpoint") or {}).get("name") for which in ("best", "last")}
        return {which: read_pointer(name.encode(), source) for which, name in names.items() if name}
    except (ValueError, AttributeError, RecursionError, UserError) as error:
        example = '{"best_checkpoint": {"name": "12_Step-7294.ckpt"}}'
        cause = f": {error}" if isinstance(error, json.JSONDecodeError) else ""
        raise UserError(
            f"{source} is damaged{cause}. Copy it again, or write JSON such as {example} in it.",
            fault_code=35,
        ) from error


def write_pointers(checkpoint: Checkpoint) -> dict[str, bytes]:
    """Return the pointer files of a folder whose best, last and newest checkpoint is this one."""
    entry = {"name": checkpoint.name, "avg_eval_metric": None, "time_stamp": 0.0}
    evaluated = json.dumps({"best_checkpoint": entry, "last_checkpoint": entry})
    return {EVALUATED: evaluated.encode(), NEWEST: checkpoint.name.encode()}


def _named(text: str) -> Checkpoint | None:
    match = _NAME.match(text)
    return Checkpoint(int(match[1] or match[2]), match[0]) if match else None
