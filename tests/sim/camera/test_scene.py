import math
import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simapp.errors import UserError
from simapp.sim.camera.scene import Prop, Scene, View
from simapp.sim.camera.stage import load_stage
from simapp.sim.kit import STEREO_CAMERAS, Kit
from simapp.sim.tracks import Track, find_track
from simapp.sim.world.props import KINDS
from tests.sim.world import small
from tests.support import settings

MEADOW = find_track(settings())
NOBODY, HIDDEN = np.empty((0, 3)), (math.nan, 0, 0)
DOWN = View(0, 0, 5, math.pi / 2, math.pi / 2, math.pi / 2)
AHEAD = np.array([(2.0, 0, 0), (3.0, 0, 0)])


def meadow(*props, generation="classic"):
    return Scene(MEADOW, generation, [Prop("racecar"), *props], settings())


def yard(root, changes=(), props=()):
    chosen = settings(world_name="yard", worlds=small.write_bundle(root, changes))
    return Scene(find_track(chosen), "classic", props, chosen)


def changed(one, other):
    """The rows and the columns of the pixels that differ."""
    return np.nonzero(abs(one.astype(int) - other).max(axis=2) > 3)


def test_a_pixel_is_its_texel_times_the_sunlight_and_textures_start_at_the_bottom(tmp_path):
    texture = small.png(*[[(200, 100, 50)] * 8] * 4, *[[(0, 0, 250)] * 8] * 4)
    picture = yard(tmp_path, {"meshes/ground/textures/ground.png": texture}).picture(NOBODY, DOWN, (100, 100))
    sunlight = 0.8 * 0.9 / math.hypot(0.5, 0.1, 0.9)
    assert picture[25, 50] == pytest.approx(np.multiply((200, 100, 50), sunlight), abs=1)
    assert picture[75, 50] == pytest.approx((0, 0, 250 * sunlight), abs=1)
    assert (picture[:9] == 178).all()
    assert (picture[11:89, 12:88] != 178).all()


def test_one_cameras_grey_is_truncated_and_a_stereo_pairs_is_rounded(tmp_path):
    scene = yard(tmp_path, props=[Prop("racecar")])
    assert scene.observe(np.zeros((1, 3)), 0, Kit())[0, 0].tolist() == [177]
    assert scene.observe(np.zeros((1, 3)), 0, Kit(STEREO_CAMERAS))[0, 0].tolist() == [178, 178]


def test_no_crack_opens_between_triangles_from_any_angle(tmp_path):
    scene = yard(tmp_path)

    @given(st.floats(-2, 2), st.floats(-2, 2), st.floats(-4, 4), st.floats(0.6, math.pi / 2))
    def check(x, y, yaw, pitch):
        assert not np.ptp(scene.picture(NOBODY, View(x, y, 0.2, yaw, pitch), (97, 61)), axis=(0, 1)).any()

    check()


@pytest.mark.parametrize("kind", KINDS)
def test_a_car_sees_each_kind_of_prop_where_it_stands_and_never_itself(kind):
    alone, scene = meadow().observe(AHEAD[:1], 0, Kit()), meadow(Prop(kind))
    rows, columns = changed(scene.observe(AHEAD, 0, Kit()), alone)
    assert columns.mean() == pytest.approx(79.5, abs=3)
    assert 48 <= rows.max() <= 57
    assert len(rows) > 400
    assert (scene.observe([AHEAD[0], HIDDEN], 0, Kit()) == alone).all()
    assert (scene.observe([HIDDEN, AHEAD[0]], 1, Kit()) == alone).all()


def test_the_left_eye_comes_first_and_sees_a_near_box_further_right():
    scene, kit = meadow(Prop("box_obstacle")), Kit(STEREO_CAMERAS)
    pair, empty = scene.observe(AHEAD, 0, kit), scene.observe([AHEAD[0], HIDDEN], 0, kit)
    left, right = (changed(pair[..., [eye]], empty[..., [eye]])[1].min() for eye in (0, 1))
    assert pair.shape == (120, 160, 2)
    assert left - right == pytest.approx(126.2 * 0.06 / (1 - 0.2 - 0.1421), abs=1.5)


@pytest.mark.parametrize(("version", "height", "pitch"), [(2, 0.164, 0.2618), (3, 0.1328, 0.2377)])
def test_older_cars_carry_their_camera_higher(tmp_path, version, height, pitch):
    frame = yard(tmp_path, props=[Prop("racecar")]).observe([(3, 0, 0)], 0, Kit(version=version))
    far_edge = 60 + 126.2 * math.tan(math.atan(height / 0.87) - pitch)
    assert (frame[:, 80] > 130).sum() == pytest.approx(far_edge, abs=1)


def test_a_racecar_has_its_racers_colour_where_the_view_projects_it():
    view = View(2.5, 0.2, 1.5, 0.4, 1.2)
    column, row, _ = view.project(3.1, 0, 0.09, (640, 480))
    red, blue = (meadow(Prop("racecar", name)).picture(AHEAD, view) for name in ("Red", "Blue"))
    assert (red[int(row), int(column)].argmax(), blue[int(row), int(column)].argmax()) == (0, 2)
    with pytest.raises(UserError, match="Did you mean Purple"):
        Prop("racecar", "purpel")


@pytest.mark.parametrize("view", [View.from_above(MEADOW), View(0.5, 0, 1, 0, 0.3), View.from_car(2, 0, 0)])
def test_props_over_a_kept_background_give_the_whole_picture(view):
    scene, poses = meadow(Prop("box_obstacle")), AHEAD + np.array([0, 0.1, 0.7])
    background = scene.picture([HIDDEN] * 2, view)
    whole, patched = scene.picture(poses, view), background.copy()
    for rgb, left, top in scene.patches(poses, view, (640, 480), props_only=True):
        assert not (left | top | len(rgb) | rgb.shape[1]) % 2
        patched[top : top + len(rgb), left : left + rgb.shape[1]] = rgb
    assert len(changed(whole, background)[0]) > 300
    assert len(changed(whole, patched)[0]) < 30


@pytest.mark.parametrize("generation", ["classic", "harmonic"])
def test_a_random_look_depends_on_its_seed_alone_and_can_be_undone(generation):
    scene, other = (meadow(Prop("bot_car"), generation=generation) for _ in range(2))

    def look(scene, seed):
        scene.randomise(seed)
        return scene.observe(AHEAD, 0, Kit()).tobytes()

    plain = scene.observe(AHEAD, 0, Kit()).tobytes()
    assert len({plain, look(scene, 1), look(scene, 2)}) == 3
    assert other.observe(AHEAD, 0, Kit()).tobytes() == plain
    assert look(scene, 1) == look(other, 1)
    assert look(scene, None) == plain


def test_walls_are_where_scenery_crosses_the_lidars_height(tmp_path):
    upright = small.visual(pose="0 2 0 1.5707963 0 0")
    walls = yard(tmp_path, {"models/lot/lot.sdf": small.model(small.visual(), upright)}).walls
    assert np.allclose(walls[:, 1::2], 2)
    assert abs(walls[:, 0] - walls[:, 2]).sum() == pytest.approx(8)


def test_a_bare_open_route_with_a_repeated_row_gets_the_official_colours():
    track = Track("strip", [(x, 0, x, 0.5, x, -0.5) for x in (-2, 0, 0, 2)])
    picture = Scene(track, "classic", [], settings()).picture(NOBODY, DOWN._replace(z=1), (200, 200))
    road, line, grass = (picture[row].mean(axis=0) for row in (75, 54, 20))
    light = line[0] / 223
    assert road / light == pytest.approx((64, 63, 61), abs=4)
    assert grass / light == pytest.approx((126, 133, 65), abs=6)


def test_a_world_without_its_mesh_is_refused_with_the_command_that_fetches_it(tmp_path):
    with pytest.raises(UserError, match=r"ground\.dae is missing.*simapp tracks fetch yard"):
        yard(tmp_path, {"meshes/ground/ground.dae": None})


# pytest.warns emits the warnings of pycollada again, under a module name that the global filter misses.
@pytest.mark.filterwarnings("ignore:Setting the shape on a NumPy array|'VERSION' is:DeprecationWarning")
def test_a_city_without_its_largest_scenery_warns_even_from_the_cache(tmp_path):
    city = {"models/lot/lot.sdf": small.model(small.visual(), small.visual("meshes/ground/a_road_light.dae"))}
    chosen = settings(world_name="yard", worlds=small.write_bundle(tmp_path, city))
    for _ in range(2):
        load_stage.cache_clear()
        with pytest.warns(UserWarning, match="yard is drawn without meshes/ground/a_road_light.dae"):
            Scene(find_track(chosen), "classic", [], chosen)


def test_the_next_process_sees_a_texture_that_has_changed(tmp_path):
    before = yard(tmp_path).picture(NOBODY, DOWN)[240, 320]
    texture = tmp_path / "meshes/ground/textures/ground.png"
    texture.write_bytes(small.png([(50, 100, 200)]))
    os.utime(texture, (1, 1))
    load_stage.cache_clear()
    chosen = settings(world_name="yard", worlds=tmp_path)
    after = Scene(find_track(chosen), "classic", [], chosen).picture(NOBODY, DOWN)[240, 320]
    assert after.tolist() == before[::-1].tolist()


def test_poses_must_fit_the_props():
    with pytest.raises(ValueError, match="do not fit"):
        meadow(Prop("bot_car")).observe(AHEAD[:1], 0, Kit())
