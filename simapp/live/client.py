"""Steers a live race from a program."""

import asyncio
import time
from collections.abc import Mapping
from typing import Any

import aiohttp
from yarl import URL

from simapp.errors import UserError

PROTOCOL = "simapp"
_WAIT_SECONDS = 10


def control_message(payload: Mapping[str, str]) -> dict[str, Any]:
    kind = "status" if "statusMode" in payload else "speed"
    return {"type": kind, "payload": dict(payload), "sentTime": str(time.time_ns() // 1_000_000)}


def steer(link: str, payload: Mapping[str, str], car: int = 0) -> tuple[str, int]:
    """Send one message to the race now on at a steering link. Return the racer, and the step it acted on."""
    address, _, token = link.strip().partition("#token=")
    if not (token.isascii() and token.isalnum()):
        raise UserError("Steering needs the whole link that was shown at start-up, which ends in #token=…")
    try:
        return asyncio.run(asyncio.wait_for(_steer(URL(address), token, payload, car), _WAIT_SECONDS))
    except aiohttp.WSServerHandshakeError as error:
        reason = "The token was refused. Each start-up has a new one." if error.status == 403 else ""
        raise UserError(reason or "That race is over.") from None
    except aiohttp.ClientError, TimeoutError, ValueError, TypeError, KeyError:
        raise UserError(f"No live race answers at {address}. Start one with --live.") from None


async def _steer(address: URL, token: str, payload: Mapping[str, str], car: int) -> tuple[str, int]:
    async with aiohttp.ClientSession() as session:
        async with session.get(address / "state") as reply:
            if reply.status == 403:
                raise UserError(await reply.text())
            state = await reply.json()
        if not state["race"]:
            raise UserError("Nobody is racing now.")
        if car >= len(state["cars"]):
            raise UserError(f"There is no car {car}. This race's are numbered 0 to {len(state['cars']) - 1}.")
        socket = address / "control" / state["race"] / str(car)
        async with session.ws_connect(socket, protocols=[PROTOCOL, token]) as radio:
            await radio.send_json(control_message(payload))
            answer = await radio.receive_json()
    if "error" in answer:
        raise UserError(answer["error"])
    return state["cars"][car]["alias"], answer["step"]
