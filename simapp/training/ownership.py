"""Whose folder it is: one trainer at a time, and never another model's."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from simapp.cloud.claims import Claim, ClaimHeld
from simapp.cloud.storage import Storage
from simapp.errors import UserError
from simapp.locations import Location
from simapp.models.pointers import holds_weights
from simapp.training import store
from simapp.training.checkpoints import whole_checkpoints
from simapp.training.sandbox import MAX_REWARD_BYTES
from simapp.training.store import Plan


@contextmanager
def own_run(storage: Storage, run: Location, plan: Plan, reward: bytes) -> Iterator[tuple[Plan, Claim]]:
    """Claim `run` for a new plan or the same one again, and yield the plan with what a resumed run keeps."""
    _earlier_plan(storage, run, plan, reward)  # Not even a claim is written into someone else's folder.
    # A killed trainer's claim is waited out. S3's clock has whole seconds, hence the margin.
    claim = Claim(storage, run / store.CLAIM, seconds=store.CLAIM_SECONDS, wait=store.CLAIM_SECONDS + 2)
    with ExitStack() as stack:
        try:
            stack.enter_context(claim)
        except ClaimHeld as error:
            raise UserError(
                f"Another trainer is at work in {run}. Stop it, or choose another --out."
            ) from error
        earlier = _earlier_plan(storage, run, plan, reward)
        if earlier and earlier.identity == plan.identity:
            plan = replace(plan, numbered=earlier.numbered, first=earlier.first)
        elif earlier:
            _clear(storage, run)
        yield plan, claim


def _earlier_plan(storage: Storage, run: Location, plan: Plan, reward: bytes) -> Plan | None:
    remedy = f"Choose another --out. To build on that model, add --from {run}"
    if earlier := Plan.read(storage, run):
        changed = [name for name, value in plan.identity.items() if earlier.identity.get(name) != value]
        # A run that failed before it had learned anything, as with a mistake in its reward, is no model yet.
        if changed and whole_checkpoints(storage, run).keys() - {earlier.first}:
            raise UserError(f"{run} holds a model that was trained with a different {changed[0]}. {remedy}")
        return earlier
    for entry in storage.list(run):
        if holds_weights(entry.location.name) or entry.name.endswith(
            ("-iteration.csv", "TrainingMetrics.json")
        ):
            raise UserError(f"{run} already holds another model's {entry.name}. {remedy}")
        if entry.name == store.REWARD and storage.read(entry.location, limit=MAX_REWARD_BYTES) != reward:
            raise UserError(f"{entry.location} is another reward function. Choose another --out.")
    return None


def _clear(storage: Storage, run: Location) -> None:
    """Remove what a run that never learned has left. Pointers go before the files that they name."""
    entries = [*storage.list(run / "model"), *storage.list(run / "training")]
    for entry in sorted(
        entries, key=lambda entry: (holds_weights(entry.name), not entry.name.endswith(".index"))
    ):
        if entry.location.name != "claim" and entry.location != run / store.PLAN:
            storage.delete(entry.location)
