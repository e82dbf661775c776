import errno
import json
import logging
import threading
import time
import uuid
from contextlib import contextmanager
from dataclasses import replace

import pytest
from botocore.client import BaseClient
from botocore.exceptions import ClientError

from simapp import Worker
from simapp.cloud import aws
from simapp.cloud.local import create_queues
from simapp.cloud.queue import Backlog
from simapp.cloud.storage import Storage
from simapp.locations import Location
from simapp.worker import loop
from tests.flaky_proxy import FlakyProxy
from tests.servers import eventually
from tests.support import settings
from tests.worker.handlers import dead_letters, obey, queue, racer, send, status, stored

OK, EMPTY = {"statusCode": 200}, Backlog(0, 0)


@pytest.fixture(autouse=True)
def short_polls(monkeypatch, caplog):
    monkeypatch.setattr(loop, "POLL_SECONDS", 0)
    caplog.set_level(logging.INFO, "simapp")


@pytest.fixture
def refuse(monkeypatch):
    """Makes AWS answer with an error wherever `when(action, parameters)` holds, as moto never does."""

    def install(when, code="AccessDenied", http_status=403):
        def call(client, action, parameters):
            if when(action, parameters):
                reply = {"Error": {"Code": code}, "ResponseMetadata": {"HTTPStatusCode": http_status}}
                raise ClientError(reply, action)
            return original(client, action, parameters)

        original = BaseClient._make_api_call
        monkeypatch.setattr(BaseClient, "_make_api_call", call)

    return install


@contextmanager
def running(queue_url, handler=obey, **changes):
    settled = []
    worker = Worker(queue_url, handler, settings=settings(**changes), on_settled=settled.append)
    thread = threading.Thread(target=worker.run, daemon=True)
    thread.start()
    try:
        yield worker, settled
    finally:
        worker.stop(grace=0)
        thread.join(10)
        assert not thread.is_alive()


def settle(queue_url, count, handler=obey, **changes):
    with running(queue_url, handler, **changes) as (_, settled):
        eventually(lambda: len(settled) >= count, 30)
    assert queue(queue_url).backlog() == EMPTY
    return settled


def counting(calls):
    return lambda job: calls.append(job.id) or obey(job)


@pytest.mark.parametrize("suffix", ["", ".fifo"])
def test_each_racer_gets_its_own_answer_and_the_loop_goes_on(bucket, suffix):
    queue_url, _ = create_queues(uuid.uuid4().hex + suffix)
    missing, good, malformed = (racer(bucket, alias) for alias in ("missing", "good", "malformed"))
    bodies = ["{not json", json.dumps(malformed.to_message() | {"outputMp4": 7})]
    for body in bodies:
        queue(queue_url).send(body)
    _, good_id = send(queue_url, missing, good)

    assert [settled.fate for settled in settle(queue_url, 4)] == ["kept", "kept", "answered", "answered"]
    assert (status(good), stored(good.status / "result.json")["message_id"]) == (OK, good_id)
    assert status(missing)["statusCode"] == "400"
    assert "models/missing/model/model_metadata.json" in status(missing)["errorDetails"]
    assert (status(malformed)["statusCode"], status(malformed)["errorName"]) == ("500", "system_error")
    assert dead_letters(queue_url) == bodies


def test_a_redelivery_is_not_raced_again_but_a_new_message_is(bucket, queue_url, refuse):
    calls, deletes = [], []
    refuse(
        lambda action, _: action == "DeleteMessage" and not deletes.append(1) and len(deletes) == 1,
        "ReceiptHandleIsInvalid",
    )
    ids = send(queue_url, racer(bucket, "good"), racer(bucket, "good"))
    settled = settle(queue_url, 3, counting(calls), VISIBILITY_TIMEOUT=2)
    assert calls == ids
    assert (settled[2].message_id, settled[2].fate) == (ids[0], "duplicate")
    assert stored(bucket / "good/result.json")["message_id"] == ids[1]


def test_the_lease_outlasts_the_visibility_timeout_and_a_stop_hands_it_back(bucket, queue_url):
    (message_id,) = send(queue_url, racer(bucket, "endless"))
    with running(queue_url, VISIBILITY_TIMEOUT=2) as (worker, _):
        assert eventually(lambda: worker.held)[0].id == message_id
        assert queue(queue_url).receive(wait=3, visibility=1) is None
    assert queue(queue_url).backlog() == Backlog(1, 0)
    assert worker.held == ()


def test_a_lost_lease_stops_the_racer(bucket, queue_url, refuse, caplog):
    refuse(lambda action, _: action == "ChangeMessageVisibility", "InvalidParameterValue", 400)
    send(queue_url, one := racer(bucket, "endless"))
    with running(queue_url, VISIBILITY_TIMEOUT=1):
        eventually(lambda: "its lease was lost" in caplog.text)
    assert status(one) is None


def test_a_role_that_may_not_extend_leases_is_told_once(bucket, queue_url, refuse, caplog):
    refusals = []

    def slow(job):
        eventually(lambda: len(refusals) >= 2)
        return obey(job)

    refuse(lambda action, _: action == "ChangeMessageVisibility" and not refusals.append(1))
    send(queue_url, one := racer(bucket, "good"))
    with running(queue_url, slow, VISIBILITY_TIMEOUT=1):
        assert eventually(lambda: status(one)) == OK
    assert caplog.text.count("sqs:ChangeMessageVisibility") == 1


def test_lost_receives_and_shutdowns_use_up_no_deliveries(bucket, queue_url):
    def endless(job):
        started.set()
        return obey(replace(job, racers=[racer(bucket, "endless")]))

    send(queue_url, one := racer(bucket, "good"))
    for _ in range(3):
        queue(queue_url).receive(wait=0, visibility=0)
        started = threading.Event()
        with running(queue_url, endless, MAX_DELIVERIES=2):
            assert started.wait(10)
    settle(queue_url, 1, MAX_DELIVERIES=2)
    assert status(one) == OK
    assert [entry.name for entry in Storage().list(one.status)] == [
        ".race_status",
        "metrics.json",
        "result.json",
    ]


@pytest.mark.parametrize(("ours", "the_queues", "tries"), [(3, 100, 3), (1, 100, 1), (5, 2, 2)])
def test_a_message_that_keeps_failing_ends_with_a_500(bucket, ours, the_queues, tries):
    queue_url, calls = create_queues(uuid.uuid4().hex, the_queues)[0], []
    send(queue_url, one := racer(bucket, "bug"))
    settle(queue_url, 1, counting(calls), MAX_DELIVERIES=ours)
    assert (len(calls), status(one)["statusCode"], len(dead_letters(queue_url))) == (tries, "500", 1)
    assert "ZeroDivisionError" in status(one)["errorDetails"]


def test_an_outage_is_waited_out_and_nothing_new_is_taken(bucket, queue_url, moto, monkeypatch):
    monkeypatch.setattr(aws, "ATTEMPTS", 2)
    calls, first, second = [], racer(bucket, "first"), racer(bucket, "second")
    with (
        FlakyProxy(moto) as proxy,
        running(queue_url, counting(calls), S3_ENDPOINT_URL=proxy.url, MAX_DELIVERIES=1) as (worker, settled),
    ):
        eventually(lambda: worker.ready)
        proxy.faults.outage = True
        send(queue_url, first)
        eventually(lambda: not worker.ready)
        send(queue_url, second)
        time.sleep(0.5)
        assert queue(queue_url).backlog() == Backlog(1, 1)
        proxy.faults.outage = False
        eventually(lambda: len(settled) == 2)
    assert (len(calls), status(first), status(second)) == (2, OK, OK)


def test_a_refused_output_is_a_400_and_a_refused_status_is_kept(bucket, queue_url, refuse):
    refuse(lambda action, parameters: "closed" in parameters.get("Key", ""))
    no_metrics = replace(racer(bucket, "a"), metrics=bucket / "closed/metrics")
    no_bucket = replace(racer(bucket, "b"), status=Location("no-such-bucket", "b"))
    send(queue_url, no_metrics, racer(bucket, "closed"), no_bucket)
    assert [settled.fate for settled in settle(queue_url, 3)] == ["answered", "kept", "kept"]
    assert status(no_metrics)["statusCode"] == "400"
    assert "closed/metrics" in status(no_metrics)["errorDetails"]
    assert len(dead_letters(queue_url)) == 2


def test_without_a_dead_letter_queue_the_log_keeps_the_message(bucket, caplog):
    _, plain_queue = create_queues(uuid.uuid4().hex)
    queue(plain_queue).send("[1, 2]")
    settle(plain_queue, 1)
    assert "The message was: [1, 2]" in caplog.text


def test_outputs_stay_out_of_models_and_inside_the_allowed_prefixes(bucket, queue_url):
    Storage().write(bucket / "in/rival/model/model_metadata.json", b"{}")
    fine = replace(racer(bucket, "a", "in/model/virtual"), model=bucket / "in/a")
    refused = [
        replace(fine, status=bucket / "in/1", metrics=bucket / "in/a/model/.coach_checkpoint"),
        replace(fine, status=bucket / "in/2", metrics=bucket / "in/rival/model/model_metadata.json"),
        replace(fine, status=bucket / "in/3", model=bucket / "inside-not"),
        replace(fine, status=bucket / "in/4", metrics=bucket / "in/4/.race_status"),
    ]
    send(queue_url, *refused, replace(fine, status=bucket / "out"), fine)
    settle(queue_url, 6, ALLOWED_LOCATIONS=str(bucket / "in"))
    assert [status(one)["statusCode"] for one in [*refused, fine]] == ["400"] * 4 + [200]
    assert Storage().list(bucket / "out") == Storage().list(bucket / "in/a") == []
    assert (stored(bucket / "in/rival/model/model_metadata.json"), len(dead_letters(queue_url))) == ({}, 1)


@pytest.mark.parametrize("fault", ["expired keys", "refused everywhere", "bad KMS key", "full disk"])
def test_a_fault_of_the_workers_own_fails_no_racer(bucket, queue_url, refuse, capsys, fault):
    def handler(job):
        if fault == "full disk":
            raise OSError(errno.ENOSPC, "No space left on device")
        return obey(job)

    send(queue_url, *(racer(bucket, "missing", f"r{number}") for number in range(5)))
    codes = {"expired keys": ("ExpiredToken", 400), "bad KMS key": ("KMS.NotFoundException", 400)}
    if fault != "full disk":
        refuse(lambda _, parameters: "Key" in parameters, *codes.get(fault, ()))
    with pytest.raises(SystemExit) as caught:
        Worker(queue_url, handler).run()
    report = json.loads(capsys.readouterr().err.splitlines()[-2])["simapp_exception"]
    assert (caught.value.code, report["errorCode"]) == (1, "500")
    assert Storage().list(bucket) == dead_letters(queue_url) == []
    eventually(lambda: queue(queue_url).backlog() == Backlog(5, 0), 5)
