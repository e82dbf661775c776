"""Plays the launcher: puts a job's files in a bucket, and starts the container's entry point."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from simapp.cloud.storage import Storage
from tests.support import ROOT

EVALUATION = "/opt/ml/code/run.sh run evaluation.launch.py"


def install_entrypoint(directory):
    """Lay out `directory` as the image does, so that the entry point runs this environment's simapp."""
    (directory / "bin").mkdir(parents=True)
    (directory / ".venv").symlink_to(sys.prefix)
    return (ROOT / "bin" / "entrypoint").copy_into(directory / "bin", preserve_metadata=True)


ENTRYPOINT = install_entrypoint(Path(os.environ["SIMAPP_CACHE_DIR"]).with_name("image"))


def localised(path, bucket, queue_url=""):
    """A real YAML file with only its buckets, endpoints and world changed."""
    text = re.sub(r"(?<=[ '\"])(model-)?bucket(?=['\"]?$)", bucket.bucket, path.read_text(), flags=re.M)
    text = text.replace("http://minio:9000", os.environ["AWS_ENDPOINT_URL"])
    text = re.sub(r"http://elasticmq[^']*", queue_url, text)
    return re.sub(r"(WORLD_NAME'?: ['\"]?)\w+", r"\1meadow", text).encode()


def drfc_variables(folder, content, kind="MODEL"):
    """Store a job's YAML, and return the variables that deepracer-for-cloud sets for it."""
    Storage().write(folder / "params.yaml", content)
    return {
        f"{kind}_S3_BUCKET": folder.bucket,
        f"{kind}_S3_PREFIX": folder.key,
        "S3_YAML_NAME": "params.yaml",
        "APP_REGION": "us-east-1",
        "WORLD_NAME": "meadow",
        "S3_ENDPOINT_URL": os.environ["AWS_ENDPOINT_URL"],
        **dict.fromkeys(["SQS_ENDPOINT_URL", "RTF_OVERRIDE", "KINESIS_VIDEO_STREAM_NAME"], ""),
    }


def sagemaker_variables(real, bucket, tmp_path, **changes):
    """Write a real job's hyperparameters as SageMaker does: in a file, each one a string."""
    text = (real / "jobs/droa/evaluation-SM_HPS.json").read_text().replace("model-bucket", bucket.bucket)
    given = {
        name: str(value) for name, value in (json.loads(text) | {"world_name": "meadow"} | changes).items()
    }
    (tmp_path / "hyperparameters.json").write_text(json.dumps(given))
    return {"SM_INPUT_CONFIG_DIR": str(tmp_path)}


def entrypoint(*words, **variables):
    return subprocess.run([ENTRYPOINT, *words], env=os.environ | variables, capture_output=True, text=True)


def read_json(location):
    return json.loads(Storage().read(location, limit=1 << 20))


def names(folder):
    return {entry.name for entry in Storage().list(folder)}


def download(folder, target):
    for entry in Storage().list(folder):
        Storage().download(entry.location, target / entry.name)
    return str(target)
