"""Loading from S3, and the disk cache."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from simapp.cloud.faults import NotFound, PassingFault, WorkerFault
from simapp.cloud.storage import Storage
from simapp.errors import UserError
from simapp.models.cache import Cache
from simapp.models.weights import load_weights
from tests.flaky_proxy import Faults, FlakyProxy
from tests.models.making import digest_of, files_of, pack, policy_bytes, put, without
from tests.support import settings


def checkpoint(number):
    return without(files_of(number), ".pb")


def as_seven(number):
    return {
        name.replace(f"{number}_", "7_"): content
        for name, content in files_of(number).items()
        if "ckpt" in name
    }


class Meddler(Storage):
    """Calls `meddle` once, before a short piece of a data file is read, as a trainer might."""

    def __init__(self, meddle):
        super().__init__()
        self.pending = [meddle]

    def read_into(self, location, start, buffer, etag=None):
        if ".data" in location.name and len(buffer) < 1 << 23 and self.pending:
            self.pending.pop()()
        return super().read_into(location, start, buffer, etag)


@pytest.mark.parametrize("server", ["bucket", "minio"])
def test_only_the_policy_is_fetched_and_only_when_it_has_changed(request, tmp_path, server):
    prefix = request.getfixturevalue(server) / "racer"
    put(prefix / "model", checkpoint(7))
    before = Storage().list(prefix)
    cold, warm = load_weights(prefix).source, load_weights(f"{prefix}/model/").source
    assert cold.digest == warm.digest == digest_of(7)
    assert policy_bytes() < cold.bytes_transferred < policy_bytes() + 5000
    assert warm.bytes_transferred < 5000
    assert Storage().list(prefix) == before

    (entry,) = (tmp_path / "cache" / "models").glob("*.entry")
    os.truncate(entry, 1000)
    assert load_weights(prefix).source == cold

    put(prefix / "model", as_seven(9))
    assert load_weights(prefix).source.digest == digest_of(9)


def test_a_checkpoint_that_is_replaced_in_mid_download_is_fetched_again(bucket):
    put(bucket / "model", checkpoint(7))
    storage = Meddler(lambda: put(bucket / "model", as_seven(9)))
    assert load_weights(bucket, storage=storage).source.digest == digest_of(9)


def test_a_checkpoint_that_is_pruned_in_mid_download_gives_way_only_if_the_pointer_does(tmp_path):
    def publish_and_prune():
        put(tmp_path, checkpoint(9))
        for path in tmp_path.glob("7_*"):
            path.unlink()

    put(tmp_path, checkpoint(7))
    assert load_weights(tmp_path, storage=Meddler(publish_and_prune)).source.digest == digest_of(9)
    put(tmp_path, checkpoint(7))
    with pytest.raises(UserError, match="has no checkpoint 7"):
        load_weights(tmp_path, 7, storage=Meddler(publish_and_prune))


def test_passing_faults_are_retried_and_an_outage_is_not_blamed_on_the_racer(bucket, moto):
    put(bucket / "model", checkpoint(7))
    with FlakyProxy(moto, Faults(errors=0.15, cuts=0.15), seed=3) as proxy:
        storage = Storage(settings(s3_endpoint_url=proxy.url), sleep=lambda _: None)
        assert load_weights(bucket, storage=storage).source.digest == digest_of(7)
        assert proxy.stats()["errors"] + proxy.stats()["cuts"] > 0
        proxy.faults.outage = True
        with pytest.raises(PassingFault):
            load_weights(bucket, storage=storage)


def test_a_missing_model_is_answered_at_once(bucket, moto):
    with FlakyProxy(moto) as proxy, pytest.raises(NotFound, match=f"no model at {bucket / 'absent'}"):
        load_weights(bucket / "absent", settings=settings(s3_endpoint_url=proxy.url))
    assert proxy.stats()["requests"] == 2


def test_an_archive_in_s3_loads(bucket, tmp_path):
    archive = pack(tmp_path / "a.zip", without(files_of(7), ".data", ".index"))
    assert load_weights(put(bucket, {"out/a.zip": archive}) / "out/a.zip").source.digest == digest_of(7)


def test_the_cache_drops_the_least_recently_used_and_keeps_an_open_entry_readable(tmp_path):
    cache = Cache(tmp_path, limit=25)
    for age, key in enumerate("ab"):
        with cache.add(key, lambda file: file.write(b"x" * 10)) as entry:
            os.utime(entry.name, (age, age))
    cache.open("a").close()
    cache.add("c", lambda file: file.write(b"x" * 10)).close()
    assert cache.open("b") is None
    assert len(list(tmp_path.glob("*.entry"))) == 2
    with cache.add("too large", lambda file: file.write(b"y" * 30)) as entry:
        assert entry.read() == b"y" * 30


def test_caches_that_share_a_folder_see_only_whole_entries(tmp_path):
    def use(number):
        cache, key = Cache(tmp_path, limit=250_000), str(number % 5)
        with cache.open(key) or cache.add(key, lambda file: file.write(key.encode() * 100_000)) as entry:
            return entry.read() == key.encode() * 100_000

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(use, range(40)))
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 250_000


def test_what_a_killed_process_half_wrote_is_never_served_and_is_cleared(tmp_path):
    program = """import os, pathlib, sys
from simapp.models.cache import Cache
cache = Cache(pathlib.Path(sys.argv[1]), 100)
cache.add("key", lambda file: (file.write(b"ha"), file.flush(), os._exit(9)))"""
    assert subprocess.run([sys.executable, "-c", program, tmp_path]).returncode == 9
    cache, (partial,) = Cache(tmp_path, 100), tmp_path.iterdir()
    assert cache.open("key") is None
    os.utime(partial, (0, 0))
    cache.add("other", lambda file: None).close()
    assert not partial.exists()


def test_a_cache_that_cannot_be_written_is_the_workers_fault(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(WorkerFault, match="set CACHE_DIR"):
        Cache(tmp_path / "file" / "cache", 100).add("key", lambda file: None)
