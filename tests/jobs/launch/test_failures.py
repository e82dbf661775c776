"""A job that fails says so in its log, its exit status, its heartbeat and its crash file."""

import json
import logging
import os
import signal

import pytest

from simapp.cloud.storage import Storage
from simapp.jobs.launch.run import run_launch
from simapp.racing.race import Race
from tests.jobs.launch.launching import drfc_variables, names, read_json
from tests.models.making import files_of, put


@pytest.fixture
def failing(bucket, monkeypatch, capsys):
    """Run an evaluation that must fail. Return its exit status, fault code and message."""

    # A job sets up logging for its whole process.
    for name in ("handlers", "propagate", "level"):
        monkeypatch.setattr(logger := logging.getLogger("simapp"), name, getattr(logger, name))

    def run(launch_file="evaluation.launch.py", content=None, variables=None, **keys):
        job = {"WORLD_NAME": "meadow", "MODEL_S3_BUCKET": bucket.bucket, "MODEL_S3_PREFIX": "mine"}
        job |= {"METRICS_S3_BUCKET": bucket.bucket, "METRICS_S3_OBJECT_KEY": "metrics", "NUMBER_OF_TRIALS": 1}
        given = drfc_variables(bucket / "job", content or json.dumps(job | keys).encode())
        given |= {"HEARTBEAT_S3_LOCATION": str(bucket / "beat"), "CRASH_STATUS_FILE_NAME": "crash"}
        for name, value in (given | (variables or {})).items():
            monkeypatch.setenv(name, value)
        with pytest.raises(SystemExit) as caught:
            run_launch(["run", launch_file])
        line, fault = (log := capsys.readouterr().err).splitlines()[-2:]
        assert log.count("simapp_exception") == 1
        report, beat = json.loads(line)["simapp_exception"], read_json(bucket / "beat")
        assert report["errorCode"] == {2: "400", 1: "500"}[caught.value.code]
        assert (beat["jobStatus"], beat["message"]) == ("FAILED", report["message"])
        assert "metrics" not in names(bucket)
        if launch_file == "evaluation.launch.py":
            assert Storage().read(bucket / "job/crash", limit=9999).decode() == line
        return caught.value.code, int(fault.removeprefix("ERROR: FAULT_CODE: ")), report["message"]

    return run


@pytest.mark.parametrize(
    ("mistake", "status", "fault", "text"),
    [
        ({}, 2, 7, "There is no model at"),
        ({"WORLD_NAME": "medow"}, 2, 0, "Did you mean meadow?"),
        ({"NUMBER_OF_TRIALS": "three"}, 1, 0, "NUMBER_OF_TRIALS cannot be 'three'"),
        ({"METRICS_S3_BUCKET": ""}, 1, 47, "METRICS_S3_BUCKET"),
        ({"content": b"a: ["}, 1, 54, "is not valid YAML"),
        ({"variables": {"S3_YAML_NAME": ""}}, 1, 72, "variable S3_YAML_NAME"),
        ({"variables": {"S3_YAML_NAME": "other.yaml"}}, 1, 0, "other.yaml does not exist"),
        ({"launch_file": "evaluate.launch.py"}, 1, 0, "Did you mean evaluation.launch.py?"),
    ],
)
def test_a_mistake_is_named_and_blamed_on_whoever_made_it(failing, mistake, status, fault, text):
    *codes, message = failing(**mistake)
    assert (codes, text in message) == ([status, fault], True), message


def test_results_that_cannot_be_stored_fail_the_job(failing, bucket):
    put(bucket / "mine/model", files_of(7))
    status, _, message = failing(METRICS_S3_BUCKET="no-such-bucket")
    assert (status, "no-such-bucket" in message) == (2, True)


def test_a_signal_or_a_bug_in_mid_race_is_no_success(failing, bucket, monkeypatch):
    put(bucket / "mine/model", files_of(7))
    monkeypatch.setattr(Race, "record", lambda _: os.kill(os.getpid(), signal.SIGTERM))
    assert failing() == (1, 0, "The job was stopped by a signal before it had finished.")
    monkeypatch.setattr(Race, "record", lambda _: 1 / 0)
    assert failing() == (1, 0, "ZeroDivisionError: division by zero")


def test_a_virtual_event_that_cannot_go_on_tells_its_launcher(failing, bucket, moto):
    variables = {"YAML_S3_BUCKET": bucket.bucket, "YAML_S3_PREFIX": "job", "SIMAPP_VIDEO": "false"}
    status, _, message = failing(
        "virtual_event.launch.py", variables=variables, SQS_QUEUE_URL=f"{moto}/1/gone"
    )
    assert (status, "gone does not exist" in message) == (1, True)
    assert read_json(bucket / "job/crash")["simapp_exception"]["message"] == message
