"""An SQS queue, standard or FIFO."""

import json
import os
import re
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from botocore.exceptions import ClientError, ParamValidationError

from simapp.cloud import aws
from simapp.cloud.faults import WorkerFault
from simapp.errors import SQS_RECEIVE, GenericNonFatalException
from simapp.settings import Settings, environment_layer, load_settings

_AWS_HOST = re.compile(r"(?:sqs(?:-fips)?\.([a-z0-9-]+)|([a-z0-9-]+)\.queue)\.(amazonaws\.com|api\.aws)")
_LAPSED = ("InvalidParameterValue", "ReceiptHandleIsInvalid", "MessageNotInflight")


class LeaseLost(GenericNonFatalException):
    """The message's visibility has run out, so it is no longer this receiver's."""


class NotPermitted(WorkerFault):
    """The role lacks the permission for one action on the queue."""


@dataclass(frozen=True)
class Message:
    """`deliveries` counts every receive, including those whose reply never arrived."""

    id: str
    body: str
    receipt: str
    deliveries: int


@dataclass(frozen=True)
class Backlog:
    """SQS's estimates. `waiting` includes delayed messages."""

    waiting: int
    in_flight: int


@dataclass(frozen=True)
class Redrive:
    """SQS itself moves a message to `url` in place of any delivery after `max_deliveries`."""

    url: str
    max_deliveries: int


class Queue:
    """Safe to share between threads. `sleep` does the waiting between tries, and may raise to end it."""

    def __init__(
        self, url: str, settings: Settings | None = None, *, sleep: Callable[[float], None] = time.sleep
    ) -> None:
        settings = settings or load_settings(environment_layer())
        self.url, self._sleep = url.strip().rstrip("/"), sleep
        parts, endpoint = urlsplit(self.url), settings.sqs_endpoint_url
        # botocore ignores the host in a queue's URL, though that is the one that the user named.
        if aws_host := _AWS_HOST.match(parts.netloc):
            region: str | None = aws_host[1] or aws_host[2]
        else:
            region = settings.aws_region
            if not (endpoint or os.getenv("AWS_ENDPOINT_URL_SQS") or os.getenv("AWS_ENDPOINT_URL")):
                endpoint = f"{parts.scheme}://{parts.netloc}"
        self._client = aws.client("sqs", region, endpoint)

    def send(self, body: str, *, to: str | None = None, reason: str | None = None) -> str:
        """Send to this queue, or to its neighbour at the URL `to`, and return the message's id.

        On a FIFO queue each message is a group of its own, so that it holds back no other.
        """
        options: dict[str, Any] = {"QueueUrl": to or self.url, "MessageBody": body}
        if options["QueueUrl"].endswith(".fifo"):
            options["MessageGroupId"] = options["MessageDeduplicationId"] = uuid.uuid4().hex
        if reason:
            text = json.dumps(reason[:1000])[1:-1]  # SQS accepts only characters that are legal in XML.
            options["MessageAttributes"] = {"reason": {"DataType": "String", "StringValue": text}}
        return str(self._call("SendMessage", self._client.send_message, **options)["MessageId"])

    def receive(self, *, wait: int, visibility: int) -> Message | None:
        """Wait up to `wait` seconds for one message, and hide it from others for `visibility` seconds."""
        # A FIFO queue answers a repeated attempt with the message whose reply was lost.
        attempt = {"ReceiveRequestAttemptId": uuid.uuid4().hex} if self.url.endswith(".fifo") else {}
        reply = self._call(
            "ReceiveMessage",
            self._client.receive_message,
            WaitTimeSeconds=wait,
            VisibilityTimeout=visibility,
            MessageSystemAttributeNames=["ApproximateReceiveCount"],
            AttributeNames=["ApproximateReceiveCount"],  # The only form that older servers know.
            **attempt,
        )
        for found in reply.get("Messages", ()):
            deliveries = int(found.get("Attributes", {}).get("ApproximateReceiveCount", 1))
            return Message(found["MessageId"], found["Body"], found["ReceiptHandle"], deliveries)
        return None

    def hide(self, message: Message, seconds: int) -> None:
        """Hide a message for `seconds` from now. 0 hands it back."""
        self._call(
            "ChangeMessageVisibility",
            self._client.change_message_visibility,
            ReceiptHandle=message.receipt,
            VisibilityTimeout=seconds,
        )

    def delete(self, message: Message) -> None:
        self._call("DeleteMessage", self._client.delete_message, ReceiptHandle=message.receipt)

    def backlog(self) -> Backlog:
        attributes = self._attributes()
        visible, delayed, in_flight = (
            int(attributes.get(f"ApproximateNumberOfMessages{kind}", 0))
            for kind in ("", "Delayed", "NotVisible")
        )
        return Backlog(visible + delayed, in_flight)

    def redrive(self) -> Redrive | None:
        """Return the queue's dead-letter policy, if it has one."""
        if not (text := self._attributes().get("RedrivePolicy")):
            return None
        policy = json.loads(text)
        # A dead-letter queue is always in its source's account and region.
        name = policy["deadLetterTargetArn"].rpartition(":")[2]
        return Redrive(f"{self.url.rpartition('/')[0]}/{name}", int(policy["maxReceiveCount"]))

    def _attributes(self) -> dict[str, str]:
        reply = self._call("GetQueueAttributes", self._client.get_queue_attributes, AttributeNames=["All"])
        return dict(reply.get("Attributes", {}))

    def _call(self, action: str, method: Callable[..., Any], **options: Any) -> Any:
        url = options.setdefault("QueueUrl", self.url)
        try:
            return aws.with_retries(
                partial(method, **options), f"{action} at {url}", self._sleep, SQS_RECEIVE
            )
        except (ClientError, ParamValidationError) as error:
            code = aws.error_code(error)
            if "ReceiptHandle" in options and any(name in code for name in _LAPSED):
                raise LeaseLost(f"The lease on a message of {url} has run out.") from error
            if "NonExistentQueue" in code or "QueueDoesNotExist" in code:
                message = f"The queue {url} does not exist. Check its URL, region and endpoint."
                raise WorkerFault(message, SQS_RECEIVE) from error
            if "AccessDenied" in code:
                raise NotPermitted(f"The role needs sqs:{action} on {url}.", SQS_RECEIVE) from error
            raise WorkerFault(f"{url} refuses {action}: {error}", SQS_RECEIVE) from error
