"""How soon a control message acts on a live race, and whether an audience slows the race."""

import asyncio
import random
import subprocess
import sys
import time
from collections.abc import Iterator

import aiohttp
import numpy as np

from benchmarks.report import Figure, show
from simapp.live.client import PROTOCOL, control_message

_VIEWERS, _STALLED, _MESSAGES = 50, 5, 200
_RACE = [sys.executable, "-m", "simapp", "race", "fox", "--live", "--laps", "50"]


def measure() -> Iterator[Figure]:
    with subprocess.Popen(_RACE, stdout=subprocess.PIPE, text=True) as race:
        try:
            assert race.stdout
            link = [race.stdout.readline() for _ in range(2)][1].split()[-1]
            alone, crowded = (asyncio.run(_steer(link, viewers)) for viewers in (1, _VIEWERS))
        finally:
            race.kill()
    cases = ("control message, sent to acted on, p99", "ms"), ("pace", "steps/s"), ("each viewer", "frames/s")
    for (case, unit), value, baseline in zip(cases, crowded, alone, strict=True):
        yield Figure(f"{case}, {_VIEWERS} viewers and {_STALLED} stalled", value, unit, baseline, "1 viewer")


async def _steer(link: str, viewers: int) -> tuple[float, float, float]:
    """Latency runs until the answer is back, and each message is sent at a random moment of a step."""
    url, token = link.split("#token=")
    frames, latencies, steps, chance = 0, [], [], random.Random(0)

    async def watch(viewer: aiohttp.ClientWebSocketResponse) -> None:
        nonlocal frames
        while True:
            await viewer.send_str("0")
            await viewer.receive_bytes()
            frames += 1

    async with aiohttp.ClientSession() as session:
        watching = [
            asyncio.create_task(watch(await session.ws_connect(f"{url}watch"))) for _ in range(viewers)
        ]
        stalled = [await session.ws_connect(f"{url}watch") for _ in range(_STALLED * (viewers > 1))]
        while not (race := (await (await session.get(f"{url}state")).json())["race"]):
            await asyncio.sleep(0.1)
        radio = await session.ws_connect(f"{url}control/{race}/0", protocols=[PROTOCOL, token])
        began, frames = time.perf_counter(), 0
        for _ in range(_MESSAGES):
            for viewer in stalled:  # They ask for pictures and never read one.
                await viewer.send_str("0")
            await asyncio.sleep(chance.uniform(0, 1 / 15))
            sent = time.perf_counter()
            await radio.send_json(control_message({"speedMode": "multiplier", "speedValue": "1"}))
            steps.append((await radio.receive_json())["step"])
            latencies.append(time.perf_counter() - sent)
        seconds = time.perf_counter() - began
        for task in watching:
            task.cancel()
    return (
        1000 * float(np.percentile(latencies, 99)),
        (steps[-1] - steps[0] + 1) / seconds,
        frames / viewers / seconds,
    )


if __name__ == "__main__":
    show(measure())
