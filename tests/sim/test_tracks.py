import json

import numpy as np
import pytest
import shapely
from click.testing import CliRunner
from PIL import Image

from simapp.cli.tracks import command
from simapp.errors import UserError
from simapp.sim.tracks import BUILT_IN, Track, find_track, official_worlds
from tests.sim.world.small import write_bundle
from tests.support import settings

MEADOW = find_track(settings())
HEADER = "centre x,centre y,inner x,inner y,outer x,outer y\n"


def text(rows):
    return "".join(",".join(map(repr, row)) + "\n" for row in rows.tolist())


PLAIN = text(MEADOW.rows)


@pytest.fixture
def read(tmp_path):
    def read(content, name="mine.csv"):
        if isinstance(content, np.ndarray):
            np.save(tmp_path / (name := "mine.npy"), content)
        else:
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return find_track(settings(world_name=tmp_path / name))

    return read


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_built_in_track_is_a_loop_with_gentle_bends_both_ways(name):
    rows = find_track(settings(world_name=name)).rows
    steps = np.diff(rows[:, 0] + 1j * rows[:, 1])
    curvature = np.angle(steps / np.roll(steps, 1)) / abs(steps)
    road = shapely.Polygon(rows[:, 4:], [rows[:, 2:4]])
    assert (rows[0] == rows[-1]).all()
    assert -1 < curvature.min() < -0.5 < 0.5 < curvature.max() < 1
    assert road.is_valid
    assert road.area == pytest.approx(1.07 * abs(steps).sum(), rel=0.01)


def test_the_direction_setting_picks_an_official_worlds_variant(tmp_path):
    write_bundle(tmp_path, name="dubai_open_cw")
    track = find_track(settings(world_name="dubai_open", track_direction_clockwise=True, worlds=tmp_path))
    assert (track.name, track.world) == ("dubai_open_cw", tmp_path / "worlds" / "dubai_open_cw.world")


@pytest.mark.parametrize(
    ("name", "clockwise", "words"),
    [
        ("medow", None, "Did you mean meadow"),
        ("reinvent2019_track", None, "simapp tracks fetch reInvent2019_track$"),
        ("Monaco", None, "simapp tracks fetch Monaco$"),
        ("dubai_open", False, "simapp tracks fetch dubai_open_ccw$"),
        ("Monaco", True, "Leave out TRACK_DIRECTION_CLOCKWISE"),
        ("nowhere.csv", None, "cannot be read"),
    ],
)
def test_a_name_that_is_not_here_gets_its_remedy(tmp_path, name, clockwise, words):
    with pytest.raises(UserError, match=words):
        find_track(settings(world_name=name, track_direction_clockwise=clockwise, worlds=tmp_path))


def test_every_official_route_is_known_and_reads_unchanged_as_a_file(real):
    for path in (real / "routes").glob("*.npy"):
        assert path.stem in official_worlds()
        assert np.array_equal(find_track(settings(world_name=path)).rows, np.load(path))


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(np.asfortranarray(MEADOW.rows.astype(">f8")), id="npy"),
        pytest.param(PLAIN, id="plain"),
        pytest.param("\ufeff" + PLAIN.replace("\n", ",,\r\n") + ",,,,,,,\r\n", id="Excel"),
        pytest.param((HEADER + PLAIN).replace(",", ";").replace(".", ","), id="decimal commas"),
        pytest.param(("Piste d'été, 2024\n\n" + HEADER + PLAIN).encode("cp1252"), id="title"),
        pytest.param(PLAIN.replace(",", "\t"), id="tabs"),
        pytest.param(PLAIN.replace(",", "  "), id="spaces"),
        pytest.param("0,1,2,3,4,5\n" + PLAIN, id="pandas"),
        pytest.param(
            ",0,1,2,3,4,5\n" + "".join(f"{n},{line}\n" for n, line in enumerate(PLAIN.split())), id="numbered"
        ),
        pytest.param(str(list(map(tuple, MEADOW.rows.tolist()))), id="a pasted list"),
        pytest.param(text(MEADOW.rows[:-1]), id="last row left out"),
        pytest.param(text(MEADOW.rows[:, [0, 1, 4, 5, 2, 3]]), id="outer border first"),
    ],
)
def test_a_route_reads_the_same_however_it_was_saved(read, content):
    track = read(content)
    assert track == Track("mine", MEADOW.rows)
    assert track.digest == MEADOW.digest


@pytest.mark.parametrize("order", [1, -1])
def test_a_centre_line_alone_gets_borders_with_the_inner_one_inside(read, order):
    rows = MEADOW.rows[::order]
    assert np.allclose(read("x,y\n" + text(rows[:, :2])).rows, rows, atol=1e-4)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "shape"),
        (MEADOW.rows[:, :5], r"shape \(133, 5\)"),
        (np.zeros((10_001, 2)), "2 to 10,000 rows"),
        (np.array([{}, {}]), "not a table of numbers"),
        (MEADOW.rows * 100, "Give metres"),
        (MEADOW.rows + 5e5, "nearer to 0, 0"),
        (MEADOW.rows[:, [2, 3, 0, 1, 4, 5]], "the centre is not between"),
        ("0,0\n1,nan\n", "Waypoint 1"),
        ("0,0\n1,O\n2,0\n", "line 2 has 'O'"),
        ("0,O\n1,0\n2,0\n", "line 1 has 'O'"),
        ("x,y\n#REF!,#REF!\n1,0\n2,0\n", "line 2 has '#REF!'"),
        ("x,y\nabout 0,0\n1,0\n2,0\n", "line 2 has 'about 0'"),
        ("0,0\n1,\n2,0\n", "line 2 has 1 values"),
        ("y,x\n0,0\n0,5\n", "y before x"),
        ("Y (m),X (m)\n0,0\n0,5\n", "y before x"),
        ("0,0\n5,0\n".encode("utf-16"), "CSV UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_route_that_cannot_be_trusted_is_refused_with_the_cause(read, content, words):
    with pytest.raises(UserError, match=words):
        read(content)


def test_list_gives_our_tracks_then_the_worlds_that_are_here(tmp_path):
    arguments = ["list", "--set", f"WORLDS={write_bundle(tmp_path, name='Monaco')}"]
    entries = json.loads(CliRunner().invoke(command, [*arguments, "--json", "--all"]).stdout)
    assert [entry.get("direction") for entry in entries[:5]] == [
        *("anticlockwise", "clockwise", "anticlockwise", "open", None)
    ]
    assert len(entries) == len(BUILT_IN) + len(official_worlds())
    assert "Monaco official 6.00 1.00 open" in " ".join(CliRunner().invoke(command, arguments).stdout.split())


def test_show_draws_a_map_and_a_view_and_replaces_no_file_unasked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "19.87 m long" in CliRunner().invoke(command, ["show", "meadow"]).stdout
    picture = np.asarray(Image.open("meadow.png"))
    grass, road = picture[240, 320], picture[400, 800]
    assert grass.argmax() == 1
    assert road.max() < 100
    assert "meadow.png exists" in CliRunner().invoke(command, ["show", "meadow"]).stderr
