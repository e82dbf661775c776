"""The launchers' real files, through bin/entrypoint."""

import json
import os
import subprocess
import uuid

import psutil
import pytest
from deepracer.logs import DeepRacerLog, LogFolderType, LogType

from simapp import __version__
from simapp.cloud.local import create_queues
from simapp.cloud.queue import Queue
from simapp.cloud.storage import Storage
from simapp.models.writers import copy_model
from tests.jobs.launch.launching import (
    ENTRYPOINT,
    EVALUATION,
    download,
    drfc_variables,
    entrypoint,
    localised,
    names,
    read_json,
    sagemaker_variables,
)
from tests.models.making import files_of, put
from tests.servers import eventually, free_port, http_get
from tests.support import ROOT


def test_drfcs_evaluation_leaves_a_folder_that_deepracer_utils_loads(real, bucket, tmp_path):
    model = bucket / "rl-deepracer-sagemaker"
    copy_model("fox", model)
    variables = drfc_variables(model, localised(real / "jobs/drfc/evaluation-time-trial.yaml", bucket))
    before = Storage().list(model)
    done = entrypoint(EVALUATION, **variables)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("KINESIS_VIDEO_STREAM_NAME") == 1

    assert [entry.name for entry in Storage().list(model) if entry not in before] == [
        "evaluation-20270102120142/evaluation-simtrace/0-iteration.csv",
        metrics := "metrics/evaluation/evaluation-20270102120142.json",
    ]
    assert [lap["completion_percentage"] for lap in read_json(model / metrics)["metrics"]] == [100] * 3
    log = DeepRacerLog(download(model, tmp_path))
    log.load_evaluation_trace()
    assert log.dataframe().groupby("episode").progress.max().tolist() == [100] * 3
    assert len(log.dataframe()) == done.stdout.count("SIM_TRACE_LOG:")


def test_droas_evaluation_leaves_a_folder_and_a_log_that_deepracer_utils_loads(real, bucket, tmp_path):
    root = bucket / "profile00000001/models/model0000000001"
    copy_model("hare", artifacts := root / "sagemaker-artifacts")
    Storage().write(artifacts / "training_params.yaml", localised(real / "jobs/droa/evaluation.yaml", bucket))
    done = entrypoint("train", SIMAPP_VIDEO="false", **sagemaker_variables(real, bucket, tmp_path))
    assert done.returncode == 0, done.stderr
    assert read_json(artifacts / "evaluation_job_status.json")["jobStatus"] == "CLOSED"

    folder = download(root, tmp_path / "model")
    (tmp_path / "model/logs/evaluation").mkdir(parents=True)
    (tmp_path / "model/logs/evaluation/job-simulation.log").write_text(done.stderr + done.stdout)
    traced, logged = DeepRacerLog(folder), DeepRacerLog(folder)
    assert traced.fh.type == LogFolderType.DROA_SOLUTION_LOGS
    traced.load_evaluation_trace()
    logged.load_robomaker_logs(LogType.EVALUATION)
    assert traced.dataframe().groupby("episode").progress.max().tolist() == [100] * 3
    assert logged.dataframe().x.tolist() == pytest.approx(traced.dataframe().x.tolist(), abs=1e-4)
    assert logged.agent_and_network()["world"] == "meadow"
    assert len(logged.action_space()) == len(
        read_json(artifacts / "model/model_metadata.json")["action_space"]
    )


def test_two_cars_each_get_their_own_files(real, bucket):
    for prefix in ("rl-deepracer-sagemaker", "opponent-model"):
        put(bucket / prefix / "model", files_of(7))
    content = localised(real / "jobs/drfc/evaluation-head-to-model.yaml", bucket)
    variables = drfc_variables(bucket / "job", content) | {"SIMAPP_RACE_DURATION": "1"}
    done = entrypoint("run", "evaluation.launch.py", **variables)
    assert done.returncode == 0, done.stderr
    cameras = "camera-pip", "camera-45degree"
    assert {name for name in names(bucket) if "/model/" not in name} == {
        "job/params.yaml",
        "rl-deepracer-sagemaker/metrics/evaluation/evaluation-20270102120144.json",
        "rl-deepracer-sagemaker/evaluation-20270102120144/evaluation-simtrace/0-iteration.csv",
        "opponent-model/metrics/EvaluationMetrics-1798891304.json",
        "opponent-model/evaluation-simtrace/0-iteration.csv",
        *(
            f"{top}/mp4/{camera}/0-video.mp4"
            for top in ("rl-deepracer-sagemaker", "bucket")
            for camera in cameras
        ),
    }


def test_drfcs_virtual_event_races_its_queue_until_it_is_stopped(real, bucket):
    queue_url = create_queues(f"{uuid.uuid4().hex}.fifo")[0]
    message = (real / "jobs/racer-messages/valid/drfc-default.json").read_text()
    racer = json.loads(message := message.replace('"bucket"', f'"{bucket.bucket}"'))
    put(bucket / racer["inputModel"]["s3KeyPrefix"] / "model", files_of(7))
    Queue(queue_url).send(message)
    content = localised(real / "jobs/drfc/virtual-event.yaml", bucket, queue_url)
    variables = os.environ | drfc_variables(bucket / "event", content, "YAML") | {"SIMAPP_VIDEO": "false"}
    variables["SIMAPP_HEALTH_PORT"] = str(free_port())
    command = [ENTRYPOINT, "/opt/ml/code/run.sh run virtual_event.launch.py"]
    status = bucket / racer["outputStatus"]["s3KeyPrefix"]
    with subprocess.Popen(command, env=variables, stdout=subprocess.DEVNULL) as event:
        try:
            eventually(lambda: ".race_status" in names(status) or event.poll() is not None)
            assert subprocess.run(ROOT / "deploy/healthcheck", env=variables).returncode == 0
        finally:
            event.terminate()
    assert event.returncode == 0
    assert read_json(status / ".race_status") == {"statusCode": 200}
    assert len(read_json(bucket / racer["outputMetrics"]["s3KeyPrefix"])["metrics"]) == 3
    assert "best_sector_time.json" in names(bucket / "event")


def test_simapps_own_commands_pass_through_with_their_exit_status(tmp_path):
    assert entrypoint("--version").stdout == f"simapp, version {__version__}\n"
    invalid = entrypoint(f"simapp validate '{tmp_path}/my model'", IS_MODEL_VALIDATION="true")
    report = json.loads(invalid.stderr.splitlines()[0])["simapp_exception"]
    assert (invalid.returncode, report["errorCode"], "my model" in report["message"]) == (1, "400", True)
    idle = entrypoint()
    assert (idle.returncode, "Name the queue" in idle.stderr) == (2, True)


@pytest.fixture
def as_process_1():
    command = ["unshare", "--map-root-user", "--pid", "--fork", "--kill-child"]
    if subprocess.run(["env", *command, "true"], capture_output=True).returncode:
        pytest.skip("this machine allows no new process namespace")
    return [*command, ENTRYPOINT]


def test_as_process_1_it_passes_on_a_failure(as_process_1):
    assert subprocess.run([*as_process_1, "no-such-command"], capture_output=True).returncode == 2


def test_as_process_1_with_no_command_it_is_a_worker_that_reaps_orphans_and_stops(as_process_1, queue_url):
    port = free_port()
    variables = os.environ | {"SIMAPP_SQS_QUEUE_URL": queue_url, "SIMAPP_HEALTH_PORT": str(port)}
    with subprocess.Popen(
        ["taskset", "-c", str(min(os.sched_getaffinity(0))), *as_process_1], env=variables
    ) as box:
        try:
            eventually(lambda: http_get(f"http://127.0.0.1:{port}/healthz"))
            (init,) = psutil.Process(box.pid).children()
            inside = ["nsenter", "--target", str(init.pid), "--user", "--pid", "--preserve-credentials"]
            subprocess.run([*inside, "sh", "-c", "sleep 60 &"], check=True)
            orphan = eventually(lambda: [child for child in init.children() if child.name() == "sleep"])[0]
            orphan.kill()
            eventually(lambda: not psutil.pid_exists(orphan.pid))
            init.terminate()
            assert box.wait(30) == 0
        finally:
            box.kill()
