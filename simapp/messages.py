"""Racer and car-control messages, as typed records."""

import logging
import math
import re
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any

from simapp.errors import GenericNonFatalException
from simapp.locations import Location
from simapp.resources import schema
from simapp.validation import parse_json, validate_json_input, validator

COLOURS = ("Black", "Grey", "Blue", "Red", "Orange", "White", "Purple")
MAX_KEY_BYTES = 900  # S3 allows 1,024, and the outputs' own names follow.

_LOCATION_FIELDS = {
    "model": "inputModel",
    "metrics": "outputMetrics",
    "status": "outputStatus",
    "simtrace": "outputSimTrace",
    "video": "outputMp4",
}
_CONTROL_FIELDS = {"status": ("statusMode",), "speed": ("speedMode", "speedValue")}
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Racer:
    """`metrics` is a whole key and the other locations are prefixes. An output of None is not written."""

    alias: str
    model: Location
    metrics: Location
    status: Location | None
    simtrace: Location | None
    video: Location | None
    colour: str = "Black"
    shell: str = "deepracer"

    def to_message(self) -> dict[str, Any]:
        """Return the racer as a message holds it. Every location must be in S3."""
        message: dict[str, Any] = {
            "racerAlias": self.alias,
            "carConfig": {"carColor": self.colour, "bodyShellType": self.shell},
        }
        for name, field in _LOCATION_FIELDS.items():
            location = getattr(self, name)
            if location is None or location.bucket is None:
                raise GenericNonFatalException(f"A message's {field} must be in S3, and {location} is not.")
            message[field] = {"s3BucketName": location.bucket, "s3KeyPrefix": location.key}
            if location.kms_key_arn:
                message[field]["s3KmsKeyArn"] = location.kms_key_arn
        return message


def racer_at(alias: str, model: Location, folder: Location) -> Racer:
    """Return a racer whose outputs all lie under one folder."""
    return Racer(alias, model, folder / "metrics.json", folder, folder, folder)


def parse_racers(body: str | bytes) -> tuple[Racer, ...]:
    """Return the one or two racers of a message, or raise GenericNonFatalException (500)."""
    racers = tuple(map(_racer, _listed(validate_json_input(body, schema("racer")))))
    for name in ("status", "metrics", "simtrace", "video"):
        places = {replace(getattr(racer, name), kms_key_arn=None) for racer in racers}
        if len(places) < len(racers):
            raise GenericNonFatalException(f"Each racer needs an {_LOCATION_FIELDS[name]} of its own.")
    return racers


def readable_statuses(body: str | bytes) -> dict[Location, str]:
    """Return each status prefix that can be made out in a malformed message, with its racer's alias."""
    found, rule = {}, validator(schema("racer")["definitions"]["location"])
    with suppress(GenericNonFatalException):
        for item in _listed(parse_json(body))[:10]:
            if isinstance(item, dict) and rule.is_valid(item.get("outputStatus")):
                with suppress(GenericNonFatalException):
                    alias = item.get("racerAlias")
                    found[_location(item, "outputStatus")] = _text(alias) if isinstance(alias, str) else ""
    return found


def process_car_control_msg(message: str | bytes) -> tuple[str, dict[str, Any]]:
    """Return the topic (`status_ctrl` or `speed_ctrl`) and the payload, and log the message's latency.

    A message that cannot be acted on raises GenericNonFatalException (500).
    """
    received = time.time()
    control = validate_json_input(message, schema("car_control"))
    kind, payload = control["type"], control["payload"]
    if kind not in _CONTROL_FIELDS:
        raise GenericNonFatalException(f"A control message's type is status or speed, not {kind[:40]!r}.")
    if not payload.keys() >= set(_CONTROL_FIELDS[kind]):
        raise GenericNonFatalException(f"A {kind} message needs {' and '.join(_CONTROL_FIELDS[kind])}.")
    if kind == "speed" and not _is_finite(payload["speedValue"]):
        raise GenericNonFatalException(f"speedValue must be a number, not {payload['speedValue'][:40]!r}.")
    if not re.fullmatch("[0-9]{1,14}", control["sentTime"]):
        raise GenericNonFatalException("sentTime must be whole milliseconds since the epoch.")

    sent = datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=int(control["sentTime"]))
    arrived = datetime.fromtimestamp(received, UTC)
    _log.info("[webrtc msg process] sent_time: %s", f"{sent:%Y-%m-%d %H:%M:%S.%f}")
    _log.info("[webrtc msg process] receive_time: %s", f"{arrived:%Y-%m-%d %H:%M:%S.%f}")
    _log.info("[webrtc msg process] message latency %s%s", "-" * (arrived < sent), abs(arrived - sent))
    return f"{kind}_ctrl", payload


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _racer(item: dict[str, Any]) -> Racer:
    car = item.get("carConfig", {})
    return Racer(
        alias=_text(item["racerAlias"]),
        colour=car["carColor"] if car.get("carColor") in COLOURS else "Black",
        shell=_text(car.get("bodyShellType") or "deepracer"),
        **{name: _location(item, field) for name, field in _LOCATION_FIELDS.items()},
    )


def _location(item: dict[str, Any], field: str) -> Location:
    bucket, key, kms_key_arn = map(item[field].get, ("s3BucketName", "s3KeyPrefix", "s3KmsKeyArn"))
    if re.search(r"[\x00-\x1f\ud800-\udfff]", f"{bucket}{key}{kms_key_arn}"):
        raise GenericNonFatalException(f"{field} holds a character that S3 cannot store.")
    # Proxies and some servers resolve '..', which would lead out of an allowed prefix.
    if ".." in re.split(r"[/\\]", key) or len(key.encode()) > MAX_KEY_BYTES:
        raise GenericNonFatalException(f"{field} needs a key with no '..', of at most {MAX_KEY_BYTES} bytes.")
    location = Location(bucket, key, kms_key_arn or None)
    if field != "outputMetrics":
        return location / ""
    if not (location / "").key:
        raise GenericNonFatalException("outputMetrics must name a file.")
    return location


def _text(value: str) -> str:
    """JSON can spell half of a surrogate pair, which no file or terminal can hold."""
    return value[:1024].encode(errors="replace").decode()


def _is_finite(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False
