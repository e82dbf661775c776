"""The sockets of a live race, used as a program would use them."""

import asyncio
import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import aiohttp
import numpy as np
import pytest
from aiohttp import web
from click.testing import CliRunner

from simapp import load_policy
from simapp.cli.control import command as control
from simapp.errors import UserError
from simapp.live.broadcast import Broadcast
from simapp.live.client import PROTOCOL, control_message, steer
from simapp.live.director import Director
from simapp.live.routes import LiveRoutes
from simapp.racing.race import Driver, Race
from simapp.sim.rules import Status
from simapp.sim.tracks import find_track
from simapp.worker.server import serving
from tests.servers import eventually
from tests.support import settings

PAUSE = {"statusMode": "pause"}


class Stop(Exception):
    pass


def new_race(**options):
    drivers = [Driver(load_policy("fox"), alias) for alias in "ab"]
    return Race(find_track(settings()), settings(), drivers, **options)


@pytest.fixture
def venue():
    app, broadcast = web.Application(), Broadcast()
    token = LiveRoutes(app, broadcast, "127.0.0.1").token
    with serving(app, "127.0.0.1", 0) as url:
        yield SimpleNamespace(broadcast=broadcast, url=url, token=token, link=f"{url}/#token={token}")


@contextmanager
def racing(venue):
    """Yields a live race, and the address that steers its first car."""
    race, stop = new_race(), []

    def check():
        if stop:
            raise Stop

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(Director(race, venue.broadcast, ()).run, check)
        try:
            yield race, f"{venue.url}/control/{eventually(lambda: venue.broadcast.edition.state['race'])}/0"
        finally:
            stop.append(True)
    assert isinstance(running.exception(), Stop)


def talk(conversation):
    async def run():
        async with aiohttp.ClientSession() as session:
            return await conversation(session)

    return asyncio.run(run())


def refusal(address, **options):
    async def connect(session):
        await session.ws_connect(address, **options)

    with pytest.raises(aiohttp.WSServerHandshakeError) as refused:
        talk(connect)
    return refused.value.status


def test_orders_act_on_their_own_car_and_the_race_can_be_replayed(venue):
    began = time.monotonic()
    with racing(venue) as (race, _):
        alias, paused = steer(venue.link, PAUSE, car=1)
        eventually(lambda: len(race.rows) > paused + 3)
        done = CliRunner().invoke(control, [venue.link, "offset", "-0.5"])
        assert done.output.startswith("It acted on a at step")
        steer(venue.link, {"statusMode": "resume"}, car=1)
    record = race.record()
    assert len(record.rows) <= 15 * (time.monotonic() - began)
    assert (alias, record.controls[0].step) == ("b", paused)
    assert record.controls[1].payload == {"speedMode": "offset", "speedValue": "-0.5"}
    assert record.rows["status"][paused + 1].tolist() == [Status.IN_PROGRESS, Status.PAUSE]

    replay = new_race(controls=record.controls)

    def stop_there(race):
        if len(race.rows) == len(record.rows):
            raise Stop

    with pytest.raises(Stop):
        replay.run(stop_there)
    np.testing.assert_array_equal(replay.record().poses, record.poses)


def test_each_real_message_is_acted_on_or_refused_and_the_race_goes_on(venue, real):
    cases = list(map(json.loads, (real / "jobs/car-control/cases.jsonl").read_text().splitlines()))
    cases.append({"message": "not an object", "outcome": "rejected"})

    async def send_all(session):
        async with session.ws_connect(address, protocols=[PROTOCOL, venue.token]) as radio:
            for case in cases:
                await radio.send_json(case["message"])
                answer = await radio.receive_json()
                assert ("error" in answer) == (case["outcome"] in ("rejected", "unhandled")), case

    with racing(venue) as (race, address):
        talk(send_all)
    applied = [
        case["message"]["payload"] for case in cases if case["outcome"] not in ("rejected", "unhandled")
    ]
    assert [order.payload for order in race.record().controls] == applied


def test_steering_needs_the_token_and_other_sites_are_refused(venue):
    with racing(venue) as (race, address):
        offer = [PROTOCOL, venue.token]
        assert refusal(address) == refusal(address, protocols=[PROTOCOL, "0" * 32]) == 403
        assert refusal(address[:-1] + "2", protocols=offer) == 410
        for target in address, f"{venue.url}/watch":
            assert refusal(target, protocols=offer, origin="http://elsewhere.test") == 403
            assert refusal(target, protocols=offer, headers={"Host": "elsewhere.test"}) == 403
        for link, reason in (venue.url, "whole link"), (f"{venue.url}/#token=abc", "token was refused"):
            with pytest.raises(UserError, match=reason):
                steer(link, PAUSE)
        with pytest.raises(UserError, match="no car 2"):
            steer(venue.link, PAUSE, car=2)
    assert not race.record().controls


def test_a_message_for_an_earlier_race_never_reaches_the_next(venue):
    async def linger(session):
        with racing(venue) as (_, address):
            radio = await session.ws_connect(address, protocols=[PROTOCOL, venue.token])
        with racing(venue) as (race, _):
            await radio.send_json(control_message(PAUSE))
            assert await radio.receive_json() == {"error": "That race is over."}
            with pytest.raises(aiohttp.WSServerHandshakeError, match="410"):
                await session.ws_connect(address, protocols=[PROTOCOL, venue.token])
        await radio.close()
        return race

    assert not talk(linger).record().controls
    with pytest.raises(UserError, match="Nobody is racing"):
        steer(venue.link, PAUSE)


def test_a_viewer_cannot_steer_or_hold_up_the_race_and_gets_the_latest_picture(venue):
    async def dawdle(session):
        async with session.ws_connect(f"{venue.url}/watch") as viewer:
            await viewer.send_json(control_message(PAUSE))
            await viewer.send_str("1")
            await viewer.receive_bytes()
            state = lambda: venue.broadcast.edition.state  # noqa: E731
            later = state()["cars"][1]["race_ms"] + 300
            eventually(lambda: state()["cars"][1]["race_ms"] > later and 1 in venue.broadcast.edition.shots)
            await viewer.send_str("1")
            line, _, picture = (await viewer.receive_bytes()).partition(b"\n")
            assert json.loads(line)["cars"][1]["race_ms"] > later
            assert (json.loads(line)["car"], picture[:2]) == (1, b"\xff\xd8")

    with racing(venue) as (race, _):
        talk(dawdle)
        eventually(lambda: not venue.broadcast.viewers)
    assert not race.record().controls


@pytest.mark.parametrize("order", [["abs"], ["pause", "1"], ["percent_max", "25"], ["turbo"]])
def test_an_order_that_makes_no_sense_is_not_sent(venue, order):
    assert CliRunner().invoke(control, [venue.link, *order]).exit_code == 2
