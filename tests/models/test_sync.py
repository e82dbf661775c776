import os
import subprocess
import sys
import time

import pytest

from simapp import CheckpointSync
from simapp.cloud.faults import NotFound
from simapp.cloud.storage import Storage
from simapp.errors import UserError
from simapp.models.sync import WaitTimedOut
from simapp.models.weights import load_weights
from tests.models.making import digest_of, files_of, flipped, metadata, put, without


def published(number):
    return without(files_of(number), ".pb", "deepracer_checkpoints")


def acting(*steps):
    """A `sleep` that takes the trainer's next step each time that the sync waits."""
    remaining = list(steps)

    def sleep(_):
        remaining.pop(0)()

    sleep.remaining = remaining
    return sleep


def digests(loaded):
    return [weights.source.digest for weights in loaded]


def test_a_worker_follows_a_trainer_from_its_start_to_its_end(bucket, tmp_path):
    model, storage = bucket / "run" / "model", Storage()
    sleep = acting(
        lambda: put(model, {".lock": b""} | published(7)),
        lambda: storage.delete(model / ".lock"),
        lambda: put(model, {".ready": b""}),
        lambda: put(model, {".lock": b""} | published(9)),
        lambda: storage.delete(model / ".lock"),
        lambda: put(model, {".lock": b"", ".finished": b""}),
    )
    sync = CheckpointSync([bucket / "run"], tmp_path / "copy", sleep=sleep)
    assert digests(sync.wait_for_checkpoints()) == [digest_of(7)]
    assert len(sleep.remaining) == 3
    assert sync.download_model_metadata() == [metadata()]

    (ninth,) = sync.load_from_store(expected_checkpoint_number=8)
    assert (ninth.source.digest, len(sleep.remaining), sync.finished) == (digest_of(9), 1, False)
    assert load_weights(tmp_path / "copy").source.digest == digest_of(9)
    assert not list((tmp_path / "copy").glob("7_*"))
    assert sync.load_from_store()[0] is ninth, "an unchanged checkpoint is not fetched again"

    assert sync.load_from_store(10) is None
    assert sync.finished


def test_several_agents_each_get_a_folder_and_an_old_pointer_serves(tmp_path):
    old = without(published(9), ".coach") | {"checkpoint": b'model_checkpoint_path: "9_Step-100.ckpt"'}
    sync = CheckpointSync([put(tmp_path / "a", published(7)), put(tmp_path / "b", old)], tmp_path / "copy")
    assert digests(sync.load_from_store()) == [digest_of(7), digest_of(9)]
    assert load_weights(tmp_path / "copy" / "agent_1").source.digest == digest_of(9)


def test_a_wait_ends_saying_what_it_waited_for_and_how_long(tmp_path):
    sync = CheckpointSync(tmp_path)
    with pytest.raises(WaitTimedOut, match=r"Waited \d s for a first checkpoint in .* There is no model"):
        sync.wait_for_checkpoints(num_retry=2, retry_seconds=0.02)
    with pytest.raises(NotFound):
        sync.load_from_store()
    put(tmp_path, published(7))
    with pytest.raises(WaitTimedOut, match=r"\.ready is not there yet"):
        sync.wait_for_checkpoints(num_retry=0)
    with pytest.raises(WaitTimedOut, match=r"Waited \d s for checkpoint 8 in .* The newest is 7_Step-100"):
        sync.load_from_store(8, timeout=0.05)


def test_a_lock_is_reported_with_its_age_and_a_stale_one_at_once(tmp_path):
    put(tmp_path, published(7) | {".lock": b""})
    with pytest.raises(WaitTimedOut, match=r"\.lock has been held for \d s"):
        CheckpointSync(tmp_path).load_from_store(timeout=0)
    os.utime(tmp_path / ".lock", (time.time() - 5000,) * 2)
    with pytest.raises(WaitTimedOut, match=r"held for 500\d s.*delete the lock"):
        CheckpointSync(tmp_path, sleep=acting()).load_from_store()


def test_a_checkpoint_caught_half_written_is_waited_for_but_a_damaged_one_is_refused(tmp_path):
    data = "7_Step-100.ckpt.data-00000-of-00001"
    put(tmp_path, without(published(7), data))
    sync = CheckpointSync(tmp_path, sleep=acting(lambda: put(tmp_path, published(7)), lambda: None))
    assert digests(sync.load_from_store()) == [digest_of(7)]
    put(tmp_path, {data: flipped(files_of(7)[data], -100_000)})
    with pytest.raises(UserError, match=f"{data} is damaged"):
        sync.load_from_store()


def test_no_model_is_overwritten_by_the_copy(tmp_path):
    precious = put(tmp_path / "precious", {"model_metadata.json": b"mine"})
    for location, directory in [(tmp_path / "run", precious), (tmp_path / "run", tmp_path / "run" / "model")]:
        with pytest.raises(UserError, match="a model's own folder"):
            CheckpointSync([location], directory)


def test_syncing_needs_no_compiler():
    program = "import sys, simapp.models.sync, simapp.models.validation; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
