"""The trainer's loop: gather the workers' episodes, learn from them, and publish the next checkpoint."""

import logging
import math
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from simapp.cloud.storage import Entry, Storage
from simapp.errors import UserError
from simapp.locations import Location
from simapp.models.metadata import Metadata
from simapp.models.sync import WaitTimedOut
from simapp.training import store
from simapp.training.checkpoints import Checkpoints, steps_of
from simapp.training.experience import MAX_EXPERIENCE_BYTES, Experience, from_bytes, joined
from simapp.training.sandbox import RewardFailed
from simapp.training.store import Plan, pause, read_json, write_json

if TYPE_CHECKING:
    from simapp.training.learner import Learner

# A worker is given up on when it has taken this much longer than the first, and this many times as long.
_PATIENCE_SECONDS, _PATIENCE_FACTOR = 15, 3
_LOOK_SECONDS = 0.3
_EPISODES_FILE = re.compile(r"(\d+)-(\d+)\.npz")
_log = logging.getLogger(__name__)


@dataclass
class Iteration:
    """How one checkpoint drove: the means of its training episodes, and its evaluation once that is in."""

    checkpoint: int
    episodes: int = 0
    steps: int = 0
    reward: float = 0.0
    progress: float = 0.0
    evaluation: dict[str, float] | None = None


@dataclass
class Progress:
    """A run so far. `seconds` are this command's, by activity; evaluating goes on beside learning."""

    iterations: list[Iteration]
    best: int = 0
    activity: str = "starting"
    seconds: dict[str, float] = field(default_factory=lambda: {"driving": 0, "learning": 0, "evaluating": 0})
    stopped: bool = False  # by a signal, so the same command resumes it


@dataclass
class Trainer:
    """`check` is called often and may raise. `report` is called whenever `progress` has changed."""

    storage: Storage
    run: Location
    plan: Plan
    metadata: Metadata
    checkpoints: Checkpoints
    check: Callable[[], None]
    report: Callable[[Progress], None]

    def __post_init__(self) -> None:
        history = read_json(self.storage, self.run / store.HISTORY) or []
        self.progress = Progress([Iteration(**fields) for fields in history], self.checkpoints.best.number)
        self._expected, self._looked = set(range(self.plan.workers)), -math.inf

    def train(self, learner: Learner, deadline: float, max_episodes: int) -> None:
        """Learn until the monotonic clock passes `deadline`, or a worker has driven `max_episodes`.

        The first iteration is always whole, so that a short budget or a slow start still gives a checkpoint.
        """
        limit, most = math.inf, math.inf
        while True:
            with self._activity("driving"):
                entries, experience = self._gather(self.checkpoints.newest.number)
            if time.monotonic() > limit or experience["episode"].max() + 1 >= most:
                break
            with self._activity("learning"):
                for _ in learner.updates(experience, steps_of(self.checkpoints.newest.name)):
                    self._look_round()
                    if time.monotonic() > limit:
                        break
                self.checkpoints.publish(learner.tensors(), len(experience["reward"]))
                for entry in entries:
                    self.storage.delete(entry.location)
            del experience
            limit, most = deadline, max_episodes

        # Worker 0 evaluates a checkpoint right after it has driven it.
        self.progress.activity = "evaluating"
        limit = time.monotonic() + _PATIENCE_SECONDS + _PATIENCE_FACTOR * self.progress.seconds["driving"]
        last = self._iteration(self.checkpoints.newest.number)
        while not last.evaluation and 0 in self._expected and time.monotonic() < limit:
            pause(self.run, self._look_round)

    @contextmanager
    def _activity(self, name: str) -> Iterator[None]:
        began, self.progress.activity = time.monotonic(), name
        self.report(self.progress)
        try:
            yield
        finally:
            self.progress.seconds[name] += time.monotonic() - began

    def _gather(self, number: int) -> tuple[list[Entry], Experience]:
        """Wait for the workers that delivered last time. Episodes that are one checkpoint late count."""
        began, patience = time.monotonic(), math.inf
        while True:
            files = {}
            for entry in self.storage.list(self.run / store.EPISODES):
                if match := _EPISODES_FILE.fullmatch(entry.name):
                    files[int(match[1]), int(match[2])] = entry
            delivered, waited = (
                {worker for driven, worker in files if driven == number},
                time.monotonic() - began,
            )
            if delivered:
                patience = min(patience, max(waited + _PATIENCE_SECONDS, waited * _PATIENCE_FACTOR))
                if delivered >= self._expected or waited > patience:
                    break
            elif waited > store.WAIT_SECONDS:
                raise WaitTimedOut(
                    f"No episodes came in {waited:.0f} s. Start a worker: simapp rollout {self.run}"
                )
            pause(self.run, self._look_round)
        alive = {worker for _, worker in files}
        for worker in self._expected - alive:
            _log.warning("Worker %d has sent no episodes. Training goes on without it until it does.", worker)
        self._expected = alive

        fresh = [entry for (driven, _), entry in files.items() if driven >= number - 1]
        experience = joined([self._read(entry) for entry in fresh])
        iteration, last = self._iteration(number), experience["last"]
        iteration.episodes, iteration.steps = int(last.sum()), len(last)
        iteration.reward = float(experience["reward"].sum() / last.sum())
        iteration.progress = float(np.mean(experience["progress"][last]))
        self._save_history()
        return list(files.values()), experience

    def _read(self, entry: Entry) -> Experience:
        content = self.storage.read(entry.location, limit=MAX_EXPERIENCE_BYTES)
        try:
            return from_bytes(content, self.metadata, str(entry.location))
        except UserError as error:
            raise UserError(f"{error} Delete it, and run the same command again.") from error

    def _look_round(self) -> None:
        """Raise if training must stop, and now and then see what workers have had to say."""
        self.check()
        if time.monotonic() - self._looked < _LOOK_SECONDS:
            return
        failure = read_json(self.storage, self.run / store.FAILURE)
        if failure and failure["session"] == self.plan.session:
            raise RewardFailed(failure["message"], fault_code=failure["fault_code"])
        self._judge()
        self._looked = time.monotonic()

    def _judge(self) -> None:
        """Take in the evaluations that have come."""
        entries = self.storage.list(self.run / store.EVALUATIONS)
        for number, entry in sorted((int(entry.name.removesuffix(".json")), entry) for entry in entries):
            evaluation: dict[str, Any] = read_json(self.storage, entry.location)
            self.checkpoints.judge(number, evaluation, self.plan.rules["BEST_MODEL_METRIC"])
            self._iteration(number).evaluation, self.progress.best = evaluation, self.checkpoints.best.number
            self.progress.seconds["evaluating"] += evaluation["seconds"]
            self._save_history()
            self.storage.delete(entry.location)
            self.report(self.progress)

    def _iteration(self, number: int) -> Iteration:
        iterations = self.progress.iterations
        if not (found := next((each for each in reversed(iterations) if each.checkpoint == number), None)):
            iterations.append(found := Iteration(number))
        return found

    def _save_history(self) -> None:
        write_json(
            self.storage, self.run / store.HISTORY, [asdict(each) for each in self.progress.iterations]
        )
