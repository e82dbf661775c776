from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import numpy as np
import pytest
from click.testing import CliRunner

from simapp.cli.tracks import command
from simapp.errors import GenericNonFatalException, UserError
from simapp.jobs.fetch import fetch_world
from simapp.sim.camera.scene import Prop, Scene
from simapp.sim.kit import Kit
from simapp.sim.tracks import find_track
from tests.sim.world import small
from tests.support import settings

TEXTURE = "meshes/ground/textures/ground.png"


class Mirror(SimpleHTTPRequestHandler):
    def do_GET(self):
        if not (self.server.fault and self.path.endswith(".png")):
            return super().do_GET()
        status, size, body = self.server.fault
        self.send_response(status)
        self.send_header("Content-Length", size)
        self.end_headers()
        return self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def serve():
    servers = []

    def serve(folder, fault=None):
        servers.append(server := ThreadingHTTPServer(("127.0.0.1", 0), partial(Mirror, directory=folder)))
        server.fault = fault
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        return f"http://127.0.0.1:{server.server_port}/"

    yield serve
    for server in servers:
        server.shutdown()
        server.server_close()


def files(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and path.name != ".fetch.lock")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in found}


def test_a_fetched_world_looks_the_same_and_brings_no_other(real, serve, tmp_path):
    arguments = ["fetch", "Oval_track", "--mirror", serve(real / "bundle"), "--set", f"WORLDS={tmp_path}"]
    assert "Oval_track is in" in CliRunner().invoke(command, arguments).stdout
    assert not [name for name in files(tmp_path) if "invent" in name.lower() or "collision" in name]

    def frame(worlds):
        chosen = settings(world_name="Oval_track", worlds=worlds)
        track = find_track(chosen)
        scene = Scene(track, "classic", [Prop("racecar"), Prop("bot_car")], chosen)
        return scene.observe(np.c_[track.rows[[0, 5], :2], [0, 0]], 0, Kit())

    assert np.array_equal(frame(tmp_path), frame(real / "bundle"))


def test_only_missing_files_are_added_with_progress(serve, tmp_path):
    source = small.write_bundle(tmp_path / "source")
    worlds = small.write_bundle(
        tmp_path / "worlds", {TEXTURE: None, "worlds/yard.world": small.world("<a/>")}
    )
    before, calls = files(worlds), []
    assert fetch_world("yard", worlds, serve(source), lambda *call: calls.append(call)).files == [TEXTURE]
    texture = files(source)[TEXTURE]
    assert files(worlds) == before | {TEXTURE: texture}
    assert calls == [(TEXTURE, len(texture), len(texture))]


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ((404, 0, b""), "ground.png is missing from http://127.0.0.1"),
        ((503, 0, b""), "503"),
        ((200, 900, b"\x89PNG"), "closed early"),
        ((200, 6, b"<html>"), "cannot identify image"),
        ((200, 1 << 40, bytes(1 << 16)), "over the limit"),
    ],
    ids=["absent", "outage", "cut short", "a login page", "endless"],
)
def test_a_failed_fetch_adds_nothing_and_the_next_one_works(serve, tmp_path, fault, words):
    source, worlds = small.write_bundle(tmp_path / "source"), tmp_path / "worlds"
    with pytest.raises(GenericNonFatalException, match=words):
        fetch_world("yard", worlds, serve(source, fault))
    assert not files(worlds)
    fetch_world("yard", worlds, serve(source))
    assert files(worlds) == files(source)


def test_a_mirror_cannot_place_a_file_outside_the_folder(serve, tmp_path):
    source = small.write_bundle(
        tmp_path / "source", {"meshes/ground/ground.dae": small.dae(image="../../../a.png")}
    )
    with pytest.raises(UserError, match="outside"):
        fetch_world("yard", tmp_path / "worlds", serve(source))
    assert {path.name for path in tmp_path.iterdir()} == {"source", "worlds"}


@pytest.mark.parametrize(
    ("name", "mirror", "words"),
    [
        ("meadow", "http://127.0.0.1:9", "built in"),
        ("../Monaco", "http://127.0.0.1:9", "Did you mean Monaco"),
        ("Monaco", "some/folder", "set SIMAPP_WORLDS"),
    ],
)
def test_a_bad_name_or_mirror_is_refused_at_once(tmp_path, name, mirror, words):
    with pytest.raises(UserError, match=words):
        fetch_world(name, tmp_path, mirror)
