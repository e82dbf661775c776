"""The files that deploy simapp, held against their schemas and against what simapp really does."""

import json
import os
import socket
import subprocess
import sys
import uuid
from fnmatch import fnmatchcase

import click
import kubernetes_validate
import pytest
import yaml
from botocore.client import BaseClient
from botocore.exceptions import ClientError

from simapp import Worker
from simapp.cli import simapp as commands
from simapp.cloud.local import create_queues
from simapp.cloud.queue import Queue
from simapp.cloud.storage import Storage
from simapp.jobs.race import RaceHandler
from simapp.messages import racer_at
from simapp.settings import environment_layer, load_settings
from tests.models.making import files_of, put
from tests.servers import eventually, free_port
from tests.support import ROOT, settings

DEPLOY = ROOT / "deploy"
# The permissions that AWS asks of each S3 call. An SQS call needs the one with its own name.
S3_ACTIONS = {
    "GetObject": ["s3:GetObject"],
    "HeadObject": ["s3:GetObject"],
    "PutObject": ["s3:PutObject"],
    "DeleteObject": ["s3:DeleteObject"],
    "ListObjectsV2": ["s3:ListBucket"],
    "ListBuckets": ["s3:ListAllMyBuckets"],
}


def needs(operation, arguments):
    if "QueueUrl" in arguments:
        name = arguments["QueueUrl"].rpartition("/")[2]
        return [(f"sqs:{operation}", f"arn:aws:sqs:us-east-1:123456789012:{name}")]
    resource = "arn:aws:s3:::" + "/".join(arguments[part] for part in ("Bucket", "Key") if part in arguments)
    actions = S3_ACTIONS[operation] + ["s3:PutObjectAcl"] * ("ACL" in arguments)
    return [(action, resource) for action in actions]


def test_the_iam_policy_allows_what_a_worker_does_and_nothing_else(bucket, monkeypatch):
    queue_url = create_queues(name := uuid.uuid4().hex)[0]
    text = (ROOT / "config/iam-policy.json").read_text()
    policy = json.loads(text.replace("my-league", bucket.bucket).replace('racers"', f'{name}"'))
    grants = {(action, rule["Resource"]) for rule in policy["Statement"] for action in rule["Action"]}
    put(bucket / "models/mine/model", files_of(7))
    racer = racer_at("mine", bucket / "models/mine", bucket / "results/mine")
    for body in (json.dumps(racer.to_message()), "not a message"):
        Queue(queue_url).send(body)

    used, refused, call = set(), set(), BaseClient._make_api_call

    def enforced(client, operation, arguments):
        for action, resource in needs(operation, arguments):
            matching = {grant for grant in grants if grant[0] == action and fnmatchcase(resource, grant[1])}
            if not matching:
                refused.add(action)
                reply = {"Error": {"Code": "AccessDenied"}, "ResponseMetadata": {"HTTPStatusCode": 403}}
                raise ClientError(reply, operation)
            used.update(matching)
        return call(client, operation, arguments)

    def race_once_the_lease_is_renewed(job):
        eventually(lambda: refused - {"s3:ListAllMyBuckets"} or any("Visibility" in pair[0] for pair in used))
        return RaceHandler(chosen)(job)

    monkeypatch.setattr(BaseClient, "_make_api_call", enforced)
    chosen = settings(race_duration=1, video=False, visibility_timeout=3)
    Worker(queue_url, race_once_the_lease_is_renewed, settings=chosen, until_empty=True).run()
    # That listing only shows whether S3 accepts the worker's keys, which a refusal shows too.
    assert (used, refused) == (grants, {"s3:ListAllMyBuckets"})
    assert Storage().read(racer.status / ".race_status", limit=99) == b'{"statusCode": 200}'


def check_command(words, variables):
    """Raise unless simapp takes these words and these variables."""
    commands.get_command(click.Context(commands), words[0]).make_context(words[0], words[1:])
    layer = environment_layer(variables)
    assert {name.removeprefix("SIMAPP_") for name in variables if name.startswith("SIMAPP_")} <= set(layer)
    return load_settings(layer)


def test_the_compose_file_fits_its_schema_and_our_commands():
    checker = [sys.executable, "-m", "check_jsonschema", "--builtin-schema", "vendor.compose-spec"]
    subprocess.run([*checker, DEPLOY / "compose.yaml"], check=True)
    cloud = yaml.safe_load((DEPLOY / "compose.yaml").read_bytes())["services"]["cloud"]
    queue_url = check_command(cloud["command"], cloud["environment"]).sqs_queue_url
    assert queue_url.startswith(f"http://127.0.0.1:{cloud['command'][-1]}/")


def test_the_kubernetes_manifest_fits_its_schemas_and_scales_on_the_workers_own_queue():
    objects = {item["kind"]: item for item in yaml.safe_load_all((DEPLOY / "kubernetes.yaml").read_bytes())}
    for kind in ("ServiceAccount", "ConfigMap", "Deployment"):
        kubernetes_validate.validate(objects[kind], kubernetes_validate.utils.latest_version(), strict=True)
    (container,) = objects["Deployment"]["spec"]["template"]["spec"]["containers"]
    chosen = check_command(container["args"], objects["ConfigMap"]["data"])
    assert objects["ScaledObject"]["spec"]["triggers"][0]["metadata"]["queueURL"] == chosen.sqs_queue_url
    assert container["args"][-1] == str(container["ports"][0]["containerPort"])


@pytest.mark.parametrize(
    ("reply", "status"), [(b"HTTP/1.0 200 OK\r\n", 0), (b"HTTP/1.0 503 No\r\n", 1), (b"", 1)]
)
def test_the_health_check_fails_unless_a_server_that_is_there_answers_200(reply, status):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        variables = os.environ | {"SIMAPP_HEALTH_PORT": str(listener.getsockname()[1])}
        with subprocess.Popen(DEPLOY / "healthcheck", env=variables) as check, listener.accept()[0] as client:
            assert client.recv(99).startswith(b"GET /healthz ")
            client.sendall(reply)
    assert check.returncode == status


def test_the_health_check_passes_for_a_job_that_serves_nothing():
    subprocess.run(
        DEPLOY / "healthcheck", env=os.environ | {"SIMAPP_HEALTH_PORT": str(free_port())}, check=True
    )


def test_the_images_kernels_load_from_a_folder_that_is_never_written(tmp_path):
    (tmp_path / "kernel.py").write_text(
        "import numba\ndouble = numba.njit(cache=True)(lambda x: 2 * x)\n"
        "print(double(2), sum(double.stats.cache_hits.values()))"
    )

    def start(**variables):
        script = f'source "{DEPLOY}/kernels.sh" && "{sys.executable}" "$root/kernel.py"'
        variables |= {"PATH": os.environ["PATH"], "root": str(tmp_path), "TMPDIR": str(tmp_path)}
        return subprocess.check_output(["bash", "-euc", script], env=variables, text=True)

    def built():
        return {path: path.read_bytes() for path in tmp_path.glob("kernels/*/*")}

    assert start(NUMBA_CACHE_DIR=str(tmp_path / "kernels")) == "4 0\n"
    before = built()
    assert start() == "4 1\n"
    with (tmp_path / "kernel.py").open("a") as source:
        source.write("  # Changed, so it is compiled and saved anew.")
    assert start() == "4 0\n"
    assert built() == before
