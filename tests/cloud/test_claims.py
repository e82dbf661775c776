import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from simapp.cloud.claims import Claim, ClaimHeld, ClaimLost
from simapp.cloud.storage import Storage
from simapp.locations import Location
from tests.flaky_proxy import Faults, FlakyProxy
from tests.servers import eventually
from tests.support import settings


def test_writers_take_turns_and_leave_nothing_behind(root):
    storage = Storage()
    storage.write(root / "count", b"0")

    def add_one(_):
        with Claim(storage, root / "claim", wait=30):
            storage.write(root / "count", b"%d" % (int(storage.read(root / "count", limit=9)) + 1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_one, range(12)))
    assert storage.read(root / "count", limit=9) == b"12"
    assert [entry.name for entry in storage.list(root)] == ["count"]


def test_a_dead_holders_claim_runs_out(root):
    storage = Storage()
    storage.write(root / "claim", json.dumps({"holder": "dead", "seconds": -2}).encode())
    with Claim(storage, root / "claim"), pytest.raises(ClaimHeld), Claim(storage, root / "claim"):
        pass


def test_a_living_holder_keeps_its_claim_past_its_term(tmp_path):
    location = Location.parse(tmp_path / "claim")
    with Claim(Storage(), location, seconds=0.6) as claim:
        with pytest.raises(ClaimHeld), Claim(Storage(), location, wait=1):
            pass
        claim.check()


def test_a_holder_learns_that_it_was_replaced_and_spares_the_new_claim(root):
    def lost():
        try:
            claim.check()
        except ClaimLost:
            return True

    storage, other = Storage(), json.dumps({"holder": "other", "seconds": 60}).encode()
    with Claim(storage, root / "claim", seconds=0.4) as claim:
        storage.write(root / "claim", other)
        eventually(lost)
    assert storage.read(root / "claim", limit=99) == other


def test_a_claim_whose_reply_was_lost_does_not_wait_for_itself(bucket, moto):
    def recover(seconds):
        proxy.faults.lost = 0
        time.sleep(seconds)

    with FlakyProxy(moto, Faults(lost=1)) as proxy:
        with Claim(Storage(settings(S3_ENDPOINT_URL=proxy.url), sleep=recover), bucket / "claim") as claim:
            claim.check()
        assert proxy.stats()["lost"] == 1
