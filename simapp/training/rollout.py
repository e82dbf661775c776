"""A rollout worker: follows a trainer's checkpoints through the store, and drives episodes for it."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from simapp.cloud.claims import Claim, ClaimHeld
from simapp.cloud.storage import Storage
from simapp.locations import Location
from simapp.models.pointers import read_pointer
from simapp.models.policy import Policy
from simapp.models.sync import CheckpointSync, WaitTimedOut
from simapp.models.weights import Weights
from simapp.settings import Settings
from simapp.sim.kit import Kit
from simapp.sim.simulation import Simulation
from simapp.sim.tracks import find_track
from simapp.training import store
from simapp.training.driving import DISTURBANCE, Driver, Episode
from simapp.training.experience import joined, to_bytes
from simapp.training.hyperparameters import load_hyperparameters
from simapp.training.sandbox import Reward, RewardFailed, Sandbox, read_reward
from simapp.training.states import WorkerState, save_state, saved_states
from simapp.training.store import Plan, pause, read_json, write_json
from simapp.training.traces import Outputs, evaluation_summary, iteration_csv, metrics_entry
from simapp.worker.spans import Span, timed

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Rollout:
    """One worker of the run at `location`. It can be pickled, and run again anywhere after it has died.

    `settings` give this machine's folders and endpoints. The rules and tracks are the trainer's, unless
    `own_rules` says to take them from `settings` too. An `index` of None takes the first that is free.
    `outputs` default to DeepRacer-for-Cloud's layout, and `reward` to the run's stored file.
    """

    location: Location
    settings: Settings
    index: int | None = None
    outputs: Outputs | None = None
    reward: Reward | None = None
    own_rules: bool = False

    def run(
        self, check: Callable[[], None] = lambda: None, on_span: Callable[[Span], None] = lambda span: None
    ) -> None:
        """Work until the trainer has finished. `check` is called at each step and wait, and may raise."""
        logging.getLogger(CheckpointSync.__module__).setLevel(logging.WARNING)  # Waiting is routine here.
        storage = Storage(self.settings)
        sync = CheckpointSync(
            self.location,
            settings=self.settings,
            storage=storage,
            sleep=lambda _: pause(self.location, check),
        )
        plan = self._wait_for_plan(storage, check)
        with self._claimed(storage, plan, check) as (index, claim):
            kit = sync.wait_for_checkpoints(1, retry_seconds=store.WAIT_SECONDS)[0].metadata.kit
            try:
                with ExitStack() as stack:
                    worker = _Worker(self, storage, plan, index, kit, stack, check)
                    while True:
                        with timed("sync", on_span) as fields:
                            if not (loaded := sync.load_from_store(worker.wanted)) or sync.finished:
                                return
                            fields["bytes"] = loaded[0].source.bytes_transferred
                        worker.iterate(loaded[0], claim.check, on_span)
            except RewardFailed as error:
                # The trainer may be on another machine, and would otherwise wait for episodes in vain.
                session = (Plan.read(storage, self.location) or plan).session
                failure = {"session": session, "message": error.error_msg, "fault_code": error.fault_code}
                write_json(storage, self.location / store.FAILURE, failure)
                raise

    def _wait_for_plan(self, storage: Storage, check: Callable[[], None]) -> Plan:
        deadline = time.monotonic() + store.WAIT_SECONDS
        if not (plan := Plan.read(storage, self.location)):
            _log.info("Waiting up to %d s for a trainer to start in %s.", store.WAIT_SECONDS, self.location)
        while not plan:
            if time.monotonic() > deadline:
                raise WaitTimedOut(
                    f"No trainer has started in {self.location}. Run simapp train with that --out."
                )
            pause(self.location, check)
            plan = Plan.read(storage, self.location)
        return plan

    @contextmanager
    def _claimed(
        self, storage: Storage, plan: Plan, check: Callable[[], None]
    ) -> Iterator[tuple[int, Claim]]:
        """Own an index. A given one is waited for, as its last holder may only just have died."""
        with ExitStack() as stack:
            for index in count(plan.started) if self.index is None else [self.index]:
                claim = Claim(
                    storage,
                    self.location / store.WORKERS / f"{index}/claim",
                    seconds=store.CLAIM_SECONDS,
                    wait=0 if self.index is None else 10 * store.CLAIM_SECONDS,
                    sleep=lambda _: pause(self.location, check),
                )
                try:
                    stack.enter_context(claim)
                    break
                except ClaimHeld:
                    if self.index is not None:
                        raise
            yield index, claim


class _Worker:
    """A worker between its start, from its newest whole state, and its end."""

    def __init__(
        self,
        rollout: Rollout,
        storage: Storage,
        plan: Plan,
        index: int,
        kit: Kit,
        stack: ExitStack,
        check: Callable[[], None],
    ) -> None:
        self._run, self._storage, self._index = rollout.location, storage, index
        self._outputs = (rollout.outputs or Outputs.under(self._run)).of_worker(index, plan.numbered)
        own = rollout.settings
        self._settings = settings = own if rollout.own_rules else plan.settings(own)
        tracks = [find_track(own)] if rollout.own_rules else plan.find_tracks(own)
        reward = rollout.reward or read_reward(self._run / store.REWARD, storage)
        self._driver = Driver(
            [Simulation(track, settings, [kit], disturbance=DISTURBANCE) for track in tracks],
            [
                stack.enter_context(Sandbox(reward, allow_unconfined=own.allow_unconfined_reward))
                for _ in tracks
            ],
            np.random.default_rng([settings.seed, index]),
            check,
        )

        hyperparameters = load_hyperparameters(read_json(storage, self._run / store.HYPERPARAMETERS) or {})
        share, remainder = divmod(hyperparameters.num_episodes_between_training, plan.workers)
        self._episodes = max(share + (index < remainder), 1)
        self._steps = hyperparameters.max_memory_steps / plan.workers

        if states := saved_states(self._run, storage, index).get(index):
            self.state = replace(states[-1], resumed_from=states[-1].id)
            self._driver.rng.bit_generator.state, self._driver.time = self.state.random, self.state.sim_time
            _log.info("Worker %d resumes at episode %d.", index, self.state.episode)
        else:
            # Workers begin at different places, so that an iteration covers the whole lap.
            start = settings.start_position_offset + settings.change_start_position * index / plan.workers
            self.state = WorkerState(starts=[(start % 1, settings.reverse_dir)] * len(tracks))
        # The checkpoint that it drove last is driven again only if those episodes are gone and still needed.
        waiting = [entry.location for entry in storage.list(self._run / store.EPISODES)]
        delivered = store.episodes_file(self._run, self.state.checkpoint, index) in waiting
        self.wanted = self.state.checkpoint + 1 if delivered else -1
        kept = self.state.metrics_entries
        self._metrics = (
            (read_json(storage, self._outputs.metrics) or {}).get("metrics", [])[:kept] if kept else []
        )

    def iterate(self, weights: Weights, guard: Callable[[], None], on_span: Callable[[Span], None]) -> None:
        """Drive one checkpoint. The state is saved last, so a death leaves nothing that is not done again."""
        driver, state, storage = self._driver, self.state, self._storage
        policy = Policy(weights.metadata, weights.tensors, weights.source)
        number = read_pointer(weights.source.checkpoint.encode(), weights.source.location).number
        for simulation, start in zip(driver.simulations, state.starts, strict=True):
            simulation.restart(int(driver.rng.integers(2**63)))
            simulation.start_fraction, simulation.reversed = start

        with timed("race", on_span, checkpoint=number):
            episodes = self._explore(policy)
        experience = to_bytes(joined([episode.experience for episode in episodes if episode.experience]))
        with timed("upload", on_span, bytes=len(experience)):
            storage.write(store.episodes_file(self._run, number, self._index), experience, guard=guard)
        for trial, episode in enumerate(episodes, 1):
            counted = state.episode + trial
            self._metrics.append(
                metrics_entry(episode, "training", counted, counted if self._index else trial)
            )
        evaluation = self._evaluate(policy, counted, trial) if self._index == 0 else None

        guard()
        if simtrace := self._outputs.simtrace:
            storage.write(simtrace / f"training-simtrace/{state.id}-iteration.csv", iteration_csv(episodes))
        metrics = {
            "metrics": self._metrics,
            "version": 2.0,
            "best_model_metric": self._settings.best_model_metric,
        }
        write_json(storage, self._outputs.metrics, metrics)
        if evaluation:
            write_json(storage, self._run / store.EVALUATIONS / f"{number}.json", evaluation)
        self.state = replace(
            state,
            id=state.id + 1,
            checkpoint=number,
            episode=counted,
            sim_time=driver.time,
            starts=[(simulation.start_fraction, simulation.reversed) for simulation in driver.simulations],
            random=dict(driver.rng.bit_generator.state),
            metrics_entries=len(self._metrics),
        )
        save_state(storage, self._run, self._index, self.state)
        self.wanted = number + 1

    def _explore(self, policy: Policy) -> list[Episode]:
        """Log readers take an iteration's size from the first, so that one is never cut short."""
        episodes: list[Episode] = []
        steps = 0
        while len(episodes) < self._episodes and (steps < self._steps or self.state.id == 0):
            episode = self._driver.explore(policy, self.state.episode + len(episodes))
            episodes.append(episode if steps < self._steps else episode._replace(experience={}))
            steps += len(episode.rows)
        return episodes

    def _evaluate(self, policy: Policy, episode: int, trial: int) -> dict[str, float]:
        began = time.monotonic()
        trials = self._driver.evaluate(policy, self._settings.min_eval_trials)
        self._metrics += [metrics_entry(each, "evaluation", episode, trial) for each in trials]
        return evaluation_summary(trials) | {
            "seconds": time.monotonic() - began,
            "sim_time": self._driver.time,
        }
