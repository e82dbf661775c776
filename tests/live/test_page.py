"""A live worker, watched and steered in a real browser."""

import json
import subprocess

from playwright.sync_api import expect

from simapp.jobs.submit import submit
from tests.live.browser import chromium
from tests.servers import eventually, http_get
from tests.support import SIMAPP, settings

ALIAS = "<img src=x>狐"
PICTURE = "document.getElementById('chase').toDataURL()"
expect.set_options(timeout=60_000)


def test_a_viewer_sees_the_race_and_only_the_token_pauses_it(bucket, queue_url, tmp_path):
    submit(["fox"] * 2, bucket, settings(sqs_queue_url=queue_url), [ALIAS, "second"])
    command = [*SIMAPP, "worker", "--queue", queue_url, "--live", "--laps", "50", "--no-video"]
    with (
        chromium() as browser,
        (tmp_path / "log").open("w") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True) as worker,
    ):
        try:
            watch, steer = (worker.stdout.readline().split()[-1] for _ in range(2))
            assert watch.startswith("http://127.0.0.1:")
            page, fetched, errors = browser.new_page(viewport={"width": 800, "height": 450}), [], []
            page.on("request", lambda request: fetched.append(request.url))
            page.on("pageerror", lambda error: errors.append(error))
            page.goto(watch)
            expect(page.locator("#alias")).to_have_text(ALIAS)
            expect(page.locator("#next")).to_have_text("1 entry in the queue")
            expect(page.locator("#controls")).to_be_hidden()
            assert http_get(f"{watch}readyz") == "ready\n"

            page.goto(f"{watch}#token=0123")
            page.click("#pause")
            expect(page.locator("#answer")).to_contain_text("Refused")
            assert not json.loads(http_get(f"{watch}state"))["cars"][0]["paused"]

            page.goto(steer)
            page.click("#pause")
            expect(page.locator("#notice")).to_have_text("Paused")
            expect(page.locator("#speed")).to_have_text("0.0")
            assert page.url == watch
            standing = page.evaluate(PICTURE)
            page.get_by_role("button", name="Resume").click()
            expect(page.locator("#speed")).not_to_have_text("0.0")
            eventually(lambda: page.evaluate(PICTURE) != standing)

            assert not errors
            assert all(url.startswith((watch, "data:")) for url in fetched)
        finally:
            worker.kill()
    logged = (tmp_path / "log").read_text()
    assert "message latency" in logged
    assert steer.partition("=")[2] not in logged
