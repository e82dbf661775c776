"""The one HTTP server. It has a thread of its own, so no client can slow a race."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from aiohttp import web
from prometheus_client.aiohttp import make_aiohttp_handler

from simapp.errors import UserError
from simapp.worker.metrics import Metrics


def health_app(metrics: Metrics, ready: Callable[[], bool]) -> web.Application:
    """Return an application with /healthz, /readyz and /metrics, to which more routes may be added."""

    async def healthz(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readyz(_: web.Request) -> web.Response:
        return web.Response(text="ready\n") if ready() else web.Response(status=503, text="not ready\n")

    app = web.Application()
    app.router.add_get("/healthz", healthz)
    app.router.add_get("/readyz", readyz)
    app.router.add_get("/metrics", make_aiohttp_handler(metrics.registry))
    return app


@contextmanager
def serving(app: web.Application, host: str, port: int) -> Iterator[str]:
    """Serve during the block, and yield the address. Port 0 takes any free one."""
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, name="http", daemon=True)
    thread.start()
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.5)

    async def start() -> None:
        await runner.setup()
        await web.TCPSite(runner, host, port).start()

    try:
        try:
            asyncio.run_coroutine_threadsafe(start(), loop).result()
        except OSError as error:
            remedy = "Choose another --port, or a --host that is only this machine's name or address."
            raise UserError(f"Cannot listen on {host}, port {port}: {error.strerror}. {remedy}") from error
        yield f"http://{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}"
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
