"""S3 and SQS on loopback, served by moto. Nothing stored there outlives it."""

import json
import logging
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from threading import Thread

from simapp.errors import GenericNonFatalException, UserError, missing_extra

BUCKET = "simapp"
# Variables that could send a request elsewhere, or have it signed with the user's own keys.
_FOREIGN = (
    *("AWS_", "S3_", "SQS_", "BOTO_", "APP_REGION"),
    *("SIMAPP_AWS_", "SIMAPP_S3_", "SIMAPP_SQS_", "SIMAPP_DEAD_LETTER_", "SIMAPP_ALLOWED_"),
)


@dataclass(frozen=True)
class LocalCloud:
    url: str
    bucket: str
    queue_url: str
    dead_letter_queue_url: str

    @property
    def environment(self) -> dict[str, str]:
        """The variables that point boto3 and the AWS CLI here."""
        return _environment(self.url)

    def conflicts(self) -> list[str]:
        """Return the variables now set that must be unset beside exporting `environment`."""
        return sorted(
            name for name in os.environ if name.startswith(_FOREIGN) and name not in self.environment
        )

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Point this process and its children here, and nowhere else. Load settings inside the block."""
        before = dict(os.environ)
        for name in self.conflicts():
            del os.environ[name]
        os.environ.update(self.environment, no_proxy="127.0.0.1")
        try:
            yield
        finally:
            os.environ.clear()
            os.environ.update(before)


@contextmanager
def local_cloud(*, port: int = 0, fifo: bool = False) -> Iterator[LocalCloud]:
    """Serve a bucket, a queue and its dead-letter queue.

    The server is a child process, which is never shown the user's keys and ends when this one does.
    """
    if not all(map(find_spec, ("moto", "flask", "flask_cors"))):
        raise missing_extra("local", "A local S3 and SQS")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(_FOREIGN)}
    # Without the first, any web page that the user has open could read the bucket.
    environment = inherited | {"MOTO_DISABLE_GLOBAL_CORS": "true", "no_proxy": "127.0.0.1"}
    command = [sys.executable, "-P", "-m", __name__, str(port), "racers.fifo" if fifo else "racers"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment) as server:
        try:
            assert server.stdout
            if not (line := server.stdout.readline()):
                raise GenericNonFatalException("The local S3 and SQS server did not start.")
            if "error" in (report := json.loads(line)):
                raise UserError(f"Cannot listen on port {port}: {report['error']}. Choose another.")
            yield LocalCloud(**report)
        finally:
            server.kill()


def create_bucket(name: str) -> None:
    """Make a bucket on the server that the environment points at."""
    from simapp.cloud import aws

    aws.client("s3", None, None).create_bucket(Bucket=name)


def create_queues(name: str, max_deliveries: int = 1000) -> tuple[str, str]:
    """Make a queue (FIFO if its name says so) with a dead-letter queue, and return both URLs."""
    from simapp.cloud import aws

    sqs = aws.client("sqs", None, None)
    kind = {"FifoQueue": "true"} if name.endswith(".fifo") else {}
    dead = sqs.create_queue(QueueName=f"dead-{name}", Attributes=kind)["QueueUrl"]
    arn = sqs.get_queue_attributes(QueueUrl=dead, AttributeNames=["QueueArn"])["Attributes"]["QueueArn"]
    policy = json.dumps({"deadLetterTargetArn": arn, "maxReceiveCount": max_deliveries})
    return sqs.create_queue(QueueName=name, Attributes=kind | {"RedrivePolicy": policy})["QueueUrl"], dead


def _environment(url: str) -> dict[str, str]:
    return {
        "AWS_ENDPOINT_URL": url,
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing-secret",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def _serve(port: int, queue_name: str) -> None:
    import socket

    # Ctrl-C reaches the whole process group, and workers still need the queue while they stop.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        listener = socket.create_server(("127.0.0.1", port), backlog=256)
    except OSError as error:
        print(json.dumps({"error": os.strerror(error.errno or 0)}), flush=True)
        return
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    os.environ.update(_environment(url))

    from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
    from werkzeug.serving import make_server

    logging.getLogger("werkzeug").disabled = True
    application = DomainDispatcherApplication(create_backend_app)
    server = make_server("127.0.0.1", port, application, threaded=True, fd=listener.fileno())
    Thread(target=server.serve_forever, daemon=True).start()
    create_bucket(BUCKET)
    queue_url, dead = create_queues(queue_name)
    report = {"url": url, "bucket": BUCKET, "queue_url": queue_url, "dead_letter_queue_url": dead}
    print(json.dumps(report), flush=True)
    sys.stdin.read()  # Returns when the parent ends, however it ends.


if __name__ == "__main__":
    _serve(int(sys.argv[1]), sys.argv[2])
