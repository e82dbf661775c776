import inspect
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from botocore.exceptions import ConnectTimeoutError

from simapp import S3Client
from simapp.cloud import aws
from simapp.cloud.faults import Changed, Forbidden, NotFound, PassingFault, WorkerFault
from simapp.cloud.folder import check_folder
from simapp.cloud.storage import Storage
from simapp.errors import UserError
from simapp.locations import Location
from tests.flaky_proxy import Faults, FlakyProxy
from tests.support import deny_access, settings


def no_wait(seconds):
    pass


def test_what_is_written_can_be_read_listed_and_deleted(root, tmp_path):
    storage, source = Storage(), tmp_path / "source"
    source.write_bytes(b"from a file")
    storage.write(root / "a/model/x", b"0123456789")
    storage.write(root / "a/model/deep/é y", source)
    storage.write(root / "a/model-old/x", b"")

    entries = storage.list(root / "a/model")
    assert [(entry.name, entry.size) for entry in entries] == [("deep/é y", 11), ("x", 10)]
    assert storage.read(entries[0].location, limit=11) == b"from a file"
    storage.download(root / "a/model/x", tmp_path / "new/copy")
    assert (tmp_path / "new/copy").read_bytes() == b"0123456789"
    for _ in range(2):
        storage.delete(root / "a/model/x")
    with pytest.raises(NotFound, match="a/model/x"):
        storage.read(root / "a/model/x", limit=10)
    assert storage.list(root / "nothing") == []


def test_a_range_is_cut_at_the_end_and_tied_to_its_version(root):
    storage, key = Storage(), root / "x"
    storage.write(key, b"0123456789")
    etag = storage.list(root)[0].etag
    ranges = [(2, 3), (8, 5), (10, 1), (3, 0)]
    assert [storage.read_range(key, *span) for span in ranges] == [b"234", b"89", b"", b""]
    buffer = memoryview(bytearray(b"...."))
    assert (storage.read_into(key, 7, buffer, etag), buffer) == (3, b"789.")
    storage.write(key, b"another version")
    with pytest.raises(Changed):
        storage.read_into(key, 0, buffer, etag)


def test_an_object_past_the_limit_is_refused(root):
    Storage().write(root / "x", bytes(101))
    with pytest.raises(UserError, match="100 bytes"):
        Storage().read(root / "x", limit=100)


def test_no_key_climbs_out_of_its_folder(tmp_path):
    with pytest.raises(UserError, match="out of its folder"):
        Storage().write(Location.parse(tmp_path / "inside") / "../outside", b"")
    assert list(tmp_path.iterdir()) == []


def test_a_listing_leaves_out_folder_markers_and_names_that_climb(bucket):
    for key in ("m/", "m/sub/", "m/..\\up", "m/kept"):
        Storage().write(Location(bucket.bucket, key), b"")
    assert [entry.name for entry in Storage().list(bucket / "m")] == ["kept"]


def test_a_listing_reads_every_page(minio):
    storage, names = Storage(), [f"{number:04}" for number in range(1001)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: storage.write(minio / name, b""), names))
    assert [entry.name for entry in storage.list(minio)] == names


@pytest.mark.parametrize("operation", [Storage().list, check_folder])
def test_an_inaccessible_directory_is_not_reported_as_missing(tmp_path, operation):
    (tmp_path / "model").mkdir()
    location = Location.parse(tmp_path / "model")
    with pytest.raises(UserError, match="too long"):
        operation(location / ("a" * 300))
    with deny_access(tmp_path), pytest.raises(Forbidden, match="is refused"):
        operation(location)


def test_the_list_method_does_not_shadow_the_builtin_in_its_signature():
    assert inspect.signature(S3Client.list).return_annotation.__origin__ is list


def test_folders_need_no_boto3(tmp_path):
    code = (
        "import sys; from simapp.cloud.storage import *; from simapp.locations import Location;"
        "Storage().write(Location.parse('x'), b''); assert 'botocore' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


def test_a_locations_own_kms_key_beats_the_settings(bucket):
    storage = Storage(settings(S3_KMS_CMK_ARN="event-key"))
    storage.write(Location(bucket.bucket, "own", "own-key"), b"")
    storage.write(bucket / "plain", b"")
    s3 = aws.client("s3", None, None)
    keys = [s3.head_object(Bucket=bucket.bucket, Key=key)["SSEKMSKeyId"] for key in ("own", "plain")]
    assert keys == ["own-key", "event-key"]


def test_every_kind_of_passing_fault_is_retried(bucket, moto, tmp_path):
    content = bytes(range(256)) * 100
    with FlakyProxy(moto, Faults(errors=0.1, resets=0.1, lost=0.1, cuts=0.1), seed=1) as proxy:
        client = S3Client(settings(S3_ENDPOINT_URL=proxy.url), sleep=no_wait)
        for _ in range(12):
            client.write(bucket / "x", content)
            client.download_file(bucket.bucket, "x", tmp_path / "x")
            assert client.read(bucket / "x", limit=len(content)) == (tmp_path / "x").read_bytes() == content
        assert all(proxy.stats()[fault] for fault in ("errors", "resets", "lost", "cuts"))
    assert [path.name for path in tmp_path.iterdir()] == ["x"]


def test_a_missing_key_costs_one_request_and_an_outage_a_bounded_number(bucket, moto):
    with FlakyProxy(moto) as proxy:
        waits = []
        storage = Storage(settings(S3_ENDPOINT_URL=proxy.url), sleep=waits.append)
        with pytest.raises(NotFound):
            storage.read(bucket / "x", limit=1)
        assert (proxy.stats()["requests"], waits) == (1, [])
        proxy.faults.outage = True
        with pytest.raises(PassingFault) as caught:
            storage.read(bucket / "x", limit=1)
        assert (proxy.stats()["requests"], caught.value.error_code) == (1 + aws.ATTEMPTS, "500")
        assert all(wait <= 0.05 * 2**number for number, wait in enumerate(waits))


def test_lasting_connect_timeouts_are_a_400():
    def request():
        raise ConnectTimeoutError(endpoint_url="http://127.0.0.1")

    with pytest.raises(PassingFault) as caught:
        aws.with_retries(request, "read", no_wait)
    assert (caught.value.connect_timeout, caught.value.error_code) == (True, "400")


def test_wrong_keys_are_the_workers_fault_and_stay_secret(minio, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "a-wrong-secret")
    for attempt in (Storage().check_credentials, lambda: Storage().read(minio / "x", limit=1)):
        with pytest.raises(WorkerFault, match="credentials") as caught:
            attempt()
        assert "a-wrong-secret" not in str(caught.value)
