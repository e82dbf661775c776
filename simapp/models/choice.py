"""Which checkpoint a name means. Races, rollouts and validation all choose here, and take no stand-in."""

from dataclasses import dataclass

from simapp.cloud.faults import NotFound
from simapp.errors import UserError
from simapp.models.bundle import REPLACE_IT
from simapp.models.folders import ModelFolder
from simapp.models.metadata import MAX_METADATA_BYTES, METADATA, Metadata, parse_metadata
from simapp.models.pointers import (
    BARE_GRAPH,
    CAR_GRAPH,
    EVALUATED,
    MAX_POINTER_BYTES,
    NEWEST,
    OLD_NEWEST,
    Checkpoint,
    checkpoint_of,
    graph_number,
    read_evaluated,
    read_pointer,
)


@dataclass(frozen=True)
class Choice:
    """A checkpoint whose files are there, or the frozen graph `graph` where it has none."""

    checkpoint: Checkpoint | None
    graph: str | None = None

    @property
    def name(self) -> str:
        return self.checkpoint.name if self.checkpoint else str(self.graph)

    @property
    def files(self) -> tuple[str, ...]:
        if self.checkpoint and not self.graph:
            return self.checkpoint.data, self.checkpoint.index
        return (str(self.graph),)


def read_metadata(folder: ModelFolder) -> Metadata:
    if METADATA not in folder.files:
        raise NotFound(
            f"{folder.path(METADATA)} is missing. Put the file that the model was trained with in that very "
            "folder, beside the weights, and under exactly that name."
        )
    return parse_metadata(folder.read(METADATA, MAX_METADATA_BYTES), folder.path(METADATA))


def newest(folder: ModelFolder) -> Checkpoint | None:
    """Return the checkpoint that the trainer's pointer names, if there is such a pointer."""
    name = next((name for name in (NEWEST, OLD_NEWEST) if name in folder.files), None)
    return read_pointer(folder.read(name, MAX_POINTER_BYTES), folder.path(name)) if name else None


def evaluated(folder: ModelFolder) -> dict[str, Checkpoint]:
    if EVALUATED not in folder.files:
        return {}
    return read_evaluated(folder.read(EVALUATED, MAX_POINTER_BYTES), folder.path(EVALUATED))


def present(folder: ModelFolder) -> dict[int, list[Choice]]:
    """Return what the folder holds by number, lowest first. A graph counts where its checkpoint is gone."""
    found: dict[int, list[Choice]] = {}
    for checkpoint in sorted({checkpoint for name in folder.files if (checkpoint := checkpoint_of(name))}):
        found.setdefault(checkpoint.number, []).append(Choice(checkpoint))
    for name in folder.files:
        if (number := graph_number(name)) is not None:
            found.setdefault(number, [Choice(None, name)])
    return dict(sorted(found.items()))


def choose(folder: ModelFolder, which: str | int) -> Choice:
    """Return "best", "last" or the checkpoint with a number."""
    which, found = str(which).strip().lower(), present(folder)
    if which not in ("best", "last") and not (which.isascii() and which.isdigit() and len(which) < 10):
        raise UserError(f"The checkpoint cannot be {which[:60]!r}. Use best, last or a checkpoint's number.")
    if not found:
        return _car_graph(folder, which)
    everything = [choice for choices in found.values() for choice in choices]
    if which.isdigit():
        candidates, remedy = found.get(int(which), []), ""
    else:
        try:
            if named := evaluated(folder).get(which) or newest(folder):
                return locate(folder, named, f"the {which} checkpoint")
        except UserError as error:
            # A pointer that cannot be read leaves no doubt in a folder with only one checkpoint.
            if isinstance(error, NotFound) or len(everything) > 1:
                raise
        candidates = found[max(found)] if which == "last" else everything
        remedy = f" {folder.path(NEWEST)} and {EVALUATED} are missing; restore them, or give a number."
    if len(candidates) != 1:
        problem = "more than one candidate for" if candidates else "no"
        raise NotFound(f"{folder.location} has {problem} checkpoint {which}. {_holdings(folder)}{remedy}")
    return _whole(folder, candidates[0])


def locate(folder: ModelFolder, checkpoint: Checkpoint, role: str) -> Choice:
    """Return the files of a checkpoint that a pointer names. `role` says which it is, for the error."""
    candidates = present(folder).get(checkpoint.number, [])
    if Choice(checkpoint) in candidates:
        return _whole(folder, Choice(checkpoint))
    if Choice(None, checkpoint.graph) in candidates:
        return Choice(checkpoint, checkpoint.graph)
    raise NotFound(
        f"{folder.path(checkpoint.index)} and {checkpoint.data}, {role}, are missing. {_holdings(folder)} "
        "Add the missing files, or choose another checkpoint by its number.",
        fault_code=60,
    )


def _whole(folder: ModelFolder, choice: Choice) -> Choice:
    for name in choice.files:
        if name not in folder.files:
            raise NotFound(f"{folder.path(name)} is missing. {REPLACE_IT}", fault_code=60)
    return choice


def _car_graph(folder: ModelFolder, which: str) -> Choice:
    graph = next((name for name in (CAR_GRAPH, BARE_GRAPH) if name in folder.files), None)
    if not graph:
        raise NotFound(
            f"{folder.path('')} has no weights: no checkpoint (N_Step-M.ckpt.index and its .data file), "
            f"model_N.pb or {CAR_GRAPH}. {REPLACE_IT}",
            fault_code=8,
        )
    if which != "best":
        raise NotFound(f"{folder.path(graph)} holds only the best checkpoint, not {which}. Ask for best.")
    return Choice(None, graph)


def _holdings(folder: ModelFolder) -> str:
    names = [choice.name for choices in present(folder).values() for choice in choices]
    return f"The folder has {', '.join(names[-10:]) or 'no checkpoint'}."
