"""The launchers' real training files, through bin/entrypoint."""

import json
import os
import subprocess

from deepracer.logs import DeepRacerLog

from simapp.cloud.storage import Storage
from simapp.models.policy import load_policy
from tests.jobs.launch.launching import (
    ENTRYPOINT,
    download,
    drfc_variables,
    entrypoint,
    localised,
    names,
    read_json,
    sagemaker_variables,
)
from tests.models.making import FIELDS, digest_of, files_of, put
from tests.servers import eventually

TRAINER = "source /root/sagemaker-venv/bin/activate && python3 /opt/ml/code/rl_coach/start.py"


def put_users_files(folder):
    Storage().write(folder / "reward_function.py", b"def reward_function(params):\n    return 0.25\n")
    Storage().write(folder / "model_metadata.json", json.dumps(FIELDS).encode())


def test_drfcs_trainer_and_two_workers_with_a_file_each_train_one_model(real, bucket, tmp_path):
    model, storage = bucket / "rl-deepracer-sagemaker", Storage()
    put_users_files(bucket / "custom_files")
    short = {"num_episodes_between_training": 2, "term_cond_max_episodes": 1}
    storage.write(bucket / "custom_files/hyperparameters.json", json.dumps(short).encode())
    for number, world in (1, b"meadow"), (2, b"orchard"):
        content = localised(real / f"jobs/drfc/training-multi-config-worker-{number}.yaml", bucket)
        storage.write(model / f"training_params_{number}.yaml", content.replace(b"meadow", world))
    variables = os.environ | drfc_variables(model, b"unused", "SAGEMAKER_SHARED")
    variables["MULTI_CONFIG"] = (real / "jobs/drfc/multi-config-env-value.json").read_text()
    variables["SIMAPP_MIN_EVAL_TRIALS"] = "1"
    command = [ENTRYPOINT, "/opt/ml/code/run.sh multi distributed_training.launch.py"]
    workers = [subprocess.Popen(command, env=variables | {"DOCKER_REPLICA_SLOT": slot}) for slot in "12"]
    try:
        trainer = entrypoint(
            TRAINER, MODEL_S3_BUCKET=bucket.bucket, MODEL_S3_PREFIX=model.key, PRETRAINED="False"
        )
        assert trainer.returncode == 0, trainer.stderr
        assert [worker.wait(60) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()

    assert {"metrics/TrainingMetrics_1.json", "model/.finished"} <= names(model)
    assert load_policy(model / "output/model.tar.gz").source.digest == load_policy(model).source.digest
    log = DeepRacerLog(download(model, tmp_path))
    log.load_training_trace()
    assert log.dataframe().reward.max() == 0.25
    assert log.dataframe().groupby("worker").track_len.first().nunique() == 2


def test_droas_training_of_a_clone_ends_well_by_sigterm(real, bucket, tmp_path, capfd):
    root = bucket / "profile00000001/models/model0000000001"
    artifacts = root / "sagemaker-artifacts"
    put(bucket / "parent/model", files_of(7))
    put_users_files(root)
    Storage().write(artifacts / "training_params.yaml", localised(real / "jobs/droa/training.yaml", bucket))
    job = {"simulation_launch_file": "distributed_training.launch.py", "num_episodes_between_training": 1}
    job |= {"pretrained_s3_bucket": bucket.bucket, "pretrained_s3_prefix": "parent"}
    variables = sagemaker_variables(real, bucket, tmp_path, **job) | {"SM_MODEL_DIR": str(tmp_path / "car")}
    with subprocess.Popen([ENTRYPOINT, "train"], env=os.environ | variables) as container:
        try:
            eventually(lambda: names(root / "metrics") or container.poll() is not None)
        finally:
            container.terminate()
    assert container.returncode == 0
    assert read_json(artifacts / "evaluation_job_status.json")["jobStatus"] == "CLOSED"
    assert read_json(artifacts / "ip/hyperparameters.json")["discount_factor"] == 0.95
    assert load_policy(artifacts, 8).source.digest == digest_of(7), "it starts from its parent's weights"
    assert load_policy(tmp_path / "car").source.digest == load_policy(artifacts).source.digest
    log = DeepRacerLog(download(root, tmp_path / "model"))
    log.load_training_trace()
    assert log.dataframe().reward.max() == 0.25
    assert "leaked" not in capfd.readouterr().err, "torch's extensions report uncollected objects at exit"
