"""Live races, one after another."""

import json

from simapp import race
from simapp.jobs.live import LiveHandler, Venue
from simapp.jobs.race import race_models
from tests.servers import http_get
from tests.support import settings


def test_live_races_score_as_others_do_and_fill_the_leaderboard(monkeypatch, tmp_path):
    monkeypatch.setattr("simapp.jobs.live._AUDIENCE_SECONDS", 0)
    monkeypatch.setattr("simapp.live.director.STEP", 0.001)  # so that the test need not wait for the clock
    (tmp_path / "best_sector_time.json").write_text(
        '{"sector1": 1, "sector2": Infinity, "sector3": Infinity}'
    )
    handler, links = LiveHandler(settings(number_of_trials=1, video=False, event_location=tmp_path)), []
    handler.line_up = ["hare", "fox", "tortoise"]
    with handler.on_air(Venue("127.0.0.1", 0, lambda watch, _: links.append(watch))):
        results = [race_models([model], handler, None)[0] for model in ("hare", "fox")]
        state = json.loads(http_get(f"{links[0]}state"))

    assert results[1]["laps"] == race("fox", laps=1)[0]["laps"]
    hare, fox = (result["laps"][0] for result in results)
    assert state["boards"][0]["standings"] == [
        [1, "hare", f"{hare['time_ms'] / 1000:.3f}"],
        [2, "fox", f"{fox['time_ms'] / 1000:.3f}"],
    ]
    assert (state["race"], state["next"]) == (None, ["tortoise"])
    (car,) = state["cars"]
    assert (car["notice"], car["race_ms"]) == ("Finish", fox["time_ms"])
    bests = [1, *hare["sectors_ms"][1:]]
    assert car["laps"][0]["sectors"] == [
        [ms, "event_best" if ms <= best else "own_best"]
        for ms, best in zip(fox["sectors_ms"], bests, strict=True)
    ]
