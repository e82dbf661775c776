"""The live page and its two sockets: one for watching, and one, with the token, for steering."""

import asyncio
import hmac
import ipaddress
import logging
import secrets
import socket
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from aiohttp import WSMsgType, web
from yarl import URL

from simapp.errors import NON_FATAL_LINE, GenericNonFatalException
from simapp.live.broadcast import Broadcast, Radio
from simapp.live.client import PROTOCOL

_HERE = Path(__file__).parent
_FILES = {
    "/": (_HERE / "page.html", "text/html"),
    "/page.js": (_HERE / "page.js", "text/javascript"),
    "/page.css": (_HERE / "page.css", "text/css"),
    "/theme.css": (_HERE.parent / "results" / "theme.css", "text/css"),
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_OVER = "That race is over."
_SOCKET: dict[str, Any] = {"compress": False, "heartbeat": 20, "max_msg_size": 1 << 16, "timeout": 1}
_log = logging.getLogger(__name__)


class LiveRoutes:
    """Adds the page to an application that will listen on `host`."""

    def __init__(self, app: web.Application, broadcast: Broadcast, host: str) -> None:
        self.token = secrets.token_hex(16)
        machine = socket.gethostname().lower()
        self._names = {"localhost", host.lower(), machine, f"{machine}.local"}
        self._broadcast, self._updated = broadcast, asyncio.Event()
        app.cleanup_ctx.append(self._listen)
        app.router.add_routes(web.get(path, self._file) for path in _FILES)
        app.router.add_get("/state", self._state)
        app.router.add_get("/watch", self._watch)
        app.router.add_get("/control/{race}/{car:[0-9]{1,3}}", self._control)

    async def _listen(self, _: web.Application) -> AsyncIterator[None]:
        def wake() -> None:
            self._updated.set()
            self._updated.clear()

        self._broadcast.on_update = partial(asyncio.get_running_loop().call_soon_threadsafe, wake)
        yield
        self._broadcast.on_update = lambda: None

    def _admit(self, request: web.Request) -> None:
        """Another site must not reach this one through a visitor's browser, by its own name or by ours."""
        try:
            name = URL(f"http://{request.host}").host or ""
            if name not in self._names:
                ipaddress.ip_address(name)
        except ValueError:
            raise web.HTTPForbidden(text="Open this page by IP address, or give --host its name.") from None
        if request.headers.get("Origin") not in (None, f"http://{request.host}", f"https://{request.host}"):
            raise web.HTTPForbidden(text="Pages of other sites may not use this one.")

    async def _file(self, request: web.Request) -> web.Response:
        self._admit(request)
        path, kind = _FILES[request.path]
        return web.Response(body=path.read_bytes(), content_type=kind, charset="utf-8", headers=_HEADERS)

    async def _state(self, request: web.Request) -> web.Response:
        self._admit(request)
        return web.json_response(self._broadcast.edition.state, headers=_HEADERS)

    async def _watch(self, request: web.Request) -> web.WebSocketResponse:
        """A viewer asks for each edition by sending the number of a car, so none piles up on its way."""
        self._admit(request)
        viewer, broadcast = web.WebSocketResponse(**_SOCKET), self._broadcast
        await viewer.prepare(request)
        asked = asyncio.Event()

        async def send() -> None:
            sent = None
            with suppress(ConnectionError):
                while await asked.wait():
                    while broadcast.edition is sent:
                        await self._updated.wait()
                    asked.clear()
                    sent = broadcast.edition
                    await viewer.send_bytes(sent.message(broadcast.viewers[viewer]))

        sending = asyncio.create_task(send())
        try:
            async for message in viewer:
                with suppress(ValueError, TypeError):
                    broadcast.viewers[viewer] = int(message.data)
                    asked.set()
        finally:
            sending.cancel()
            broadcast.viewers.pop(viewer, None)
        return viewer

    async def _control(self, request: web.Request) -> web.WebSocketResponse:
        self._admit(request)
        # A browser can set no other header on a socket, and an address would end up in logs.
        offer = request.headers.get("Sec-WebSocket-Protocol", "").replace(" ", "")
        if not hmac.compare_digest(offer.encode(errors="replace"), f"{PROTOCOL},{self.token}".encode()):
            raise web.HTTPForbidden(text="Steering needs the token that was shown at start-up.")
        radio, car = self._broadcast.radio, int(request.match_info["car"])
        if not radio or radio.race_id != request.match_info["race"] or car >= radio.cars:
            raise web.HTTPGone(text="That race is over, or has no such car.")
        driver = web.WebSocketResponse(protocols=[PROTOCOL], **_SOCKET)
        await driver.prepare(request)
        with suppress(ConnectionError):
            await _relay(driver, radio, car)
        return driver


async def _relay(driver: web.WebSocketResponse, radio: Radio, car: int) -> None:
    """Answer each message when it acts. The next one need not wait for that."""

    async def answer(acted: Future[int | None]) -> None:
        step = await asyncio.wrap_future(acted)
        with suppress(ConnectionError):
            await driver.send_json({"error": _OVER} if step is None else {"step": step})

    answers: set[asyncio.Task[None]] = set()
    async for message in driver:
        if message.type in (WSMsgType.TEXT, WSMsgType.BINARY):
            try:
                answers.add(task := asyncio.create_task(answer(radio.send(car, message.data))))
                task.add_done_callback(answers.discard)
            except GenericNonFatalException as error:
                _log.error(NON_FATAL_LINE, error.error_code, error)
                await driver.send_json({"error": str(error)})
