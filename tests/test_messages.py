import json
import logging
import re
import time
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from simapp import GenericNonFatalException, process_car_control_msg, validate_json_input
from simapp.locations import Location
from simapp.messages import parse_racers, racer_at, readable_statuses
from simapp.resources import schema
from simapp.validation import validator

RACER = racer_at("Zoë 🏁", Location("models", "zoe"), Location("results", "zoe", "a-key"))
PAUSE = {"type": "status", "payload": {"statusMode": "pause"}, "sentTime": "1700000000000"}
VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(st.characters()),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=4,
)


def changed(**fields):
    return json.dumps(RACER.to_message() | fields)


def at(key, bucket="results"):
    return {"s3BucketName": bucket, "s3KeyPrefix": key}


def test_a_racer_survives_the_round_trip_however_the_text_was_saved():
    body = json.dumps(RACER.to_message(), ensure_ascii=False, indent=2).replace("\n", "\r\n")
    for saved in (body, f"\ufeff{body}\n", f" [{body}] ", body.encode("utf-16")):
        assert parse_racers(saved) == (RACER,)


def test_prefixes_are_normalised_and_the_metrics_key_is_not():
    (racer,) = parse_racers(
        changed(outputStatus=at("/a//b/"), outputMetrics=at("a//m"), carConfig={"carColor": "red"})
    )
    assert (racer.status.key, racer.metrics.key, racer.colour) == ("a/b", "a//m", "Black")


def test_real_racer_messages_are_accepted_or_refused_as_their_folder_says(real):
    paths = sorted((real / "jobs/racer-messages").glob("*/*"))
    assert paths
    for path in paths:
        if path.parent.name == "valid" or path.stem == "extra-field-is-list":
            assert parse_racers(path.read_text())[0].alias == "racer1"
        else:
            with pytest.raises(GenericNonFatalException) as caught:
                parse_racers(path.read_text())
            assert (caught.value.error_code, caught.value.error_name) == ("500", "system_error")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (changed(racerAlias=7), "racerAlias"),
        (changed(racerAlias="x" * 2000), "too long"),
        (changed(outputMp4=at("a/../../b")), "'..'"),
        (changed(outputMp4=at("a\0")), "character"),
        (changed(outputMp4=at("é" * 500)), "900 bytes"),
        (changed(outputMetrics=at("/")), "must name a file"),
        (changed(inputModel=at("a", "s3://models")), "inputModel.s3BucketName"),
        (f"[{changed()}, {changed()}]", "of its own"),
        (changed(note="x" * 300_000), "longer than the limit"),
        ("[" * 40 + "]" * 40, "nested"),
        ("[" * 100_000, "nested"),
        ("9" * 5000, "not JSON"),
    ],
    ids=lambda value: value if len(value) < 30 else "",
)
def test_a_bad_message_is_refused_briefly_with_its_cause(body, cause):
    with pytest.raises(GenericNonFatalException, match=re.escape(cause)) as caught:
        parse_racers(body)
    assert len(str(caught.value)) < 300


def test_the_status_of_a_malformed_message_can_still_be_found():
    body = json.dumps([1, {"racerAlias": 7, "outputStatus": at("s")}, {"outputStatus": at("../s")}])
    assert readable_statuses(body) == {Location("results", "s"): ""}


@given(st.binary() | st.text(st.characters()) | VALUES.map(json.dumps))
def test_any_body_gives_a_value_or_a_coded_error(body):
    for read in (parse_racers, readable_statuses, process_car_control_msg):
        with suppress(GenericNonFatalException):
            assert read(body) is not None


@given(
    st.sampled_from([*RACER.to_message(), *PAUSE]),
    VALUES | st.builds(at, VALUES | st.text(), st.just("b") | VALUES),
)
def test_any_field_gives_a_value_or_a_coded_error(field, value):
    body = json.dumps(RACER.to_message() | PAUSE | {field: value})
    for read in (parse_racers, readable_statuses, process_car_control_msg):
        with suppress(GenericNonFatalException):
            assert read(body) is not None


def test_real_control_messages_have_their_stated_outcome(real):
    for case in map(json.loads, (real / "jobs/car-control/cases.jsonl").read_text().splitlines()):
        message = case["message"]
        assert validator(schema("car_control")).is_valid(message) == case["passes_schema"]
        if case["outcome"] in ("rejected", "unhandled"):
            with pytest.raises(GenericNonFatalException):
                process_car_control_msg(json.dumps(message))
        else:
            assert process_car_control_msg(json.dumps(message)) == (
                f"{message['type']}_ctrl",
                message["payload"],
            )


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="the time zone cannot be changed here")
def test_latency_is_right_in_any_time_zone(monkeypatch, caplog):
    with monkeypatch.context() as patch, caplog.at_level(logging.INFO, "simapp"):
        patch.setenv("TZ", "XXX-9")
        time.tzset()
        patch.setattr(time, "time", lambda: 1700000000.25)
        process_car_control_msg(json.dumps(PAUSE))
    time.tzset()
    assert "message latency 0:00:00.250000" in caplog.text


def test_a_callers_schema_is_compiled_once_and_may_change():
    rule = {"type": "array"}
    assert validate_json_input("[1]", rule) == [1]
    assert validator(rule) is validator({"type": "array"})
    rule["type"] = "object"
    with pytest.raises(GenericNonFatalException):
        validate_json_input("[1]", rule)
