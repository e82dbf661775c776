"""Follows the checkpoints that trainers publish, one folder an agent. It never writes to those folders."""

import logging
import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from simapp.cloud.faults import Changed, Forbidden, NotFound
from simapp.cloud.storage import Entry, Storage
from simapp.errors import GenericNonFatalException, UserError
from simapp.locations import Location
from simapp.models.bundle import write_checkpoint
from simapp.models.cache import Cache
from simapp.models.choice import Choice, choose, locate, newest, read_metadata
from simapp.models.folders import Model, ModelFolder, open_model, resolve_model, with_model
from simapp.models.metadata import METADATA, Metadata
from simapp.models.pointers import (
    EVALUATED,
    FINISHED,
    LOCK,
    NEWEST,
    READY,
    Checkpoint,
    checkpoint_of,
    is_model_file,
)
from simapp.models.weights import Weights, read_weights
from simapp.settings import Settings, environment_layer, load_settings

STALE_LOCK_SECONDS = 600  # A trainer holds the lock only while it uploads one checkpoint.
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 1.0
_MARKER = ".simapp-sync"  # Says that a directory holds only our copies, which may be replaced.
_log = logging.getLogger(__name__)


class WaitTimedOut(GenericNonFatalException):
    """A trainer did not publish in time, or left its lock behind."""

    fault_code = 89


class _NotYet(Exception):
    """Says what is in the way."""


@dataclass
class _Agent:
    model: Model
    directory: Location | None
    finished: bool = False
    weights: Weights | None = None
    loaded_from: tuple[Entry | None, ...] = ()
    failed_on: Mapping[str, Entry] | None = None


class CheckpointSync:
    """Fetches each agent's policy, and keeps a model folder with only that in `directory`, if one is given.

    Several agents go to agent_0/, agent_1/ and so on. `sleep` does the waiting, and may raise to end it.
    """

    def __init__(
        self,
        locations: Model | Sequence[Model],
        directory: str | os.PathLike[str] | None = None,
        *,
        settings: Settings | None = None,
        storage: Storage | None = None,
        sleep: Callable[[float], object] = time.sleep,
    ) -> None:
        self._settings = settings or load_settings(environment_layer())
        self._storage, self._sleep = storage or Storage(self._settings), sleep
        models = [locations] if isinstance(locations, str | os.PathLike | Location) else locations
        self._agents = [_Agent(model, None) for model in models]
        if directory is not None:
            root = Location.parse(directory)
            for number, agent in enumerate(self._agents):
                agent.directory = root if len(models) == 1 else root / f"agent_{number}"
                self._check_directory(agent.directory)

    @property
    def finished(self) -> bool:
        """Whether any trainer had ended at the last look."""
        return any(agent.finished for agent in self._agents)

    def download_model_metadata(self) -> list[Metadata]:
        """Return each agent's metadata, without waiting for it."""
        found = [with_model(a.model, read_metadata, self._settings, self._storage) for a in self._agents]
        for agent, metadata in zip(self._agents, found, strict=True):
            if agent.directory:
                self._write(agent.directory, {METADATA: metadata.content})
        return found

    def wait_for_checkpoints(self, num_retry: int = 10, *, retry_seconds: float = 10) -> list[Weights]:
        """Wait up to `num_retry` times `retry_seconds` for every trainer to start, and load its newest."""
        loaded = self._wait("a first checkpoint", -1, num_retry * retry_seconds, starting=True)
        return [weights for weights in loaded if weights]

    def load_from_store(
        self, expected_checkpoint_number: int = -1, *, timeout: float = 1200
    ) -> list[Weights] | None:
        """Load each agent's newest checkpoint, once its number has reached the expected one.

        Waits `timeout` seconds at most. Returns None if a trainer has finished short of that number.
        """
        number = expected_checkpoint_number
        goal = f"checkpoint {number}" if number >= 0 else "a checkpoint"
        loaded = [weights for weights in self._wait(goal, number, timeout, starting=False) if weights]
        return loaded if len(loaded) == len(self._agents) else None

    def _wait(self, goal: str, number: int, timeout: float, *, starting: bool) -> list[Weights | None]:
        began, pause = time.monotonic(), _FIRST_PAUSE
        loaded: list[Weights | None] = []
        while len(loaded) < len(self._agents) and all(loaded):
            agent = self._agents[len(loaded)]
            try:
                loaded.append(self._look(agent, number, starting))
            except (_NotYet, Changed) as obstacle:
                waited = time.monotonic() - began
                if waited >= timeout:
                    message = f"Waited {waited:.0f} s for {goal} in {agent.model}. {obstacle}"
                    raise WaitTimedOut(f"{message} Check that the trainer is running.") from None
                if pause == _FIRST_PAUSE:
                    _log.info("Waiting up to %.0f s for %s in %s. %s", timeout, goal, agent.model, obstacle)
                self._sleep(min(pause, timeout - waited))
                pause = min(pause * 1.3, _LONGEST_PAUSE)
        return loaded

    def _look(self, agent: _Agent, number: int, starting: bool) -> Weights | None:
        try:
            with open_model(agent.model, self._storage, Cache.of(self._settings)) as folder:
                agent.finished = FINISHED in folder.files
                if not agent.finished:
                    _check_markers(folder, starting)
                return self._load_if_settled(agent, folder, number)
        except NotFound as error:
            if starting and not agent.finished:
                raise _NotYet(error) from error
            raise

    def _load_if_settled(self, agent: _Agent, folder: ModelFolder, number: int) -> Weights | None:
        """A fault in the files counts only if a second look finds them all unchanged."""
        try:
            named = newest(folder)
            choice = locate(folder, named, "the newest checkpoint") if named else choose(folder, "last")
            if not choice.checkpoint:
                raise NotFound(f"{folder.path(NEWEST)} is missing. Write the checkpoint's name in it.")
            if choice.checkpoint.number >= number:
                return self._load(agent, folder, choice, choice.checkpoint)
        except UserError as error:
            if isinstance(error, Forbidden) or agent.failed_on == folder.files:
                raise
            agent.failed_on = folder.files
            raise _NotYet(error) from error
        if agent.finished:
            return None
        raise _NotYet(f"The newest is {choice.name}.")

    def _load(self, agent: _Agent, folder: ModelFolder, choice: Choice, checkpoint: Checkpoint) -> Weights:
        entries = tuple(folder.files.get(name) for name in (METADATA, *choice.files))
        if not agent.weights or entries != agent.loaded_from:
            weights = read_weights(folder, choice)
            if agent.directory:
                self._store(weights, checkpoint, agent.directory)
            agent.weights, agent.loaded_from = weights, entries
        return agent.weights

    def _store(self, weights: Weights, checkpoint: Checkpoint, directory: Location) -> None:
        index, data = write_checkpoint(weights.tensors)
        files = {METADATA: weights.metadata.content, checkpoint.data: data, checkpoint.index: index}
        self._write(directory, files | {NEWEST: checkpoint.name.encode()})
        for entry in self._storage.list(directory):
            if checkpoint_of(entry.name) not in (None, checkpoint):
                self._storage.delete(entry.location)

    def _write(self, directory: Location, files: dict[str, bytes]) -> None:
        for name, content in ({_MARKER: b""} | files).items():
            self._storage.write(directory / name, content)

    def _check_directory(self, directory: Location) -> None:
        names = {entry.name for entry in self._storage.list(directory)}
        sources = [resolve_model(agent.model) for agent in self._agents]
        is_source = any(
            directory.key in (source.key, (source / "model").key) for source in sources if not source.bucket
        )
        if is_source or (_MARKER not in names and any(map(is_model_file, names))):
            raise UserError(f"{directory} is a model's own folder. Sync to an empty directory.")


def _check_markers(folder: ModelFolder, starting: bool) -> None:
    if lock := folder.files.get(LOCK):
        age = max(time.time() - lock.modified, 0)
        held = f"{lock.location} has been held for {age:.0f} s."
        if age > STALE_LOCK_SECONDS:
            raise WaitTimedOut(f"{held} Its trainer has probably died: restart it, or delete the lock.")
        raise _NotYet(held)
    # Evaluation begins only after .ready, so its file shows a started trainer even if the marker was lost.
    if starting and not {READY, EVALUATED} & folder.files.keys():
        raise _NotYet(f"{folder.path(READY)} is not there yet.")
