import struct

import numpy as np
import pytest

from simapp.errors import UserError
from simapp.sim.world.bundle import Bundle
from simapp.sim.world.surfaces import face_normals
from tests.sim.world import small
from tests.support import deny_access

MESH, MODEL, WORLD = "meshes/ground/ground.dae", "models/lot/lot.sdf", "worlds/yard.world"


@pytest.fixture
def load(tmp_path):
    return lambda changes=(): Bundle(small.write_bundle(tmp_path, changes)).world("yard")


def extent(surface):
    return np.array([surface.corners.min(axis=(0, 1)), surface.corners.max(axis=(0, 1))])


def test_a_polygon_becomes_a_fan_and_lines_are_skipped(load):
    (ground,) = load({MESH: small.dae(primitives=small.LINES + small.QUAD)}).surfaces
    assert face_normals(ground.corners).tolist() == [[0, 0, 64]] * 2
    assert np.allclose(ground.uv, ground.corners[..., :2] / 8 + 0.5)


def test_the_unit_applies_and_the_up_axis_does_not(load):
    (ground,) = load(
        {MESH: small.dae(asset='<unit meter="0.0254" name="inch"/><up_axis>Y_UP</up_axis>')}
    ).surfaces
    assert np.allclose(extent(ground), [(-0.1016, -0.1016, 0), (0.1016, 0.1016, 0)])


def test_nested_nodes_apply_their_transforms_in_document_order(load):
    outer = "<matrix>1 0 0 10  0 1 0 0  0 0 1 0  0 0 0 1</matrix>"
    inner = "<translate>0 1 0</translate><rotate>1 0 0 90</rotate><scale>1 .5 1</scale>"
    (ground,) = load({MESH: small.dae(outer=outer, inner=inner)}).surfaces
    assert np.allclose(extent(ground), [(6, 1, -2), (14, 1, 2)], atol=1e-5)
    assert np.allclose(ground.normals, (0, -1, 0), atol=1e-5)


def test_the_poses_of_include_link_and_visual_compose(load):
    link = small.model(small.visual(pose="1 0 0 1.5707963 0 0"), pose="0 0 .5 0 0 1.5707963")
    (ground,) = load({MODEL: link, WORLD: small.world(pose="20 0 0 0 0 0")}).surfaces
    assert np.allclose(extent(ground), [(20, -3, -3.5), (20, 5, 4.5)], atol=1e-5)


def test_an_unstated_ambient_colour_is_gazebos(load):
    material = load({MESH: small.dae(small.PAINTED)}).surfaces[0].material
    assert (material.diffuse, material.ambient, material.texture) == ((1, 0.5, 0.25), (0.4, 0.4, 0.4), None)


@pytest.mark.parametrize("reference", ["sampler", "image"])
def test_a_texture_is_found_directly_or_through_a_sampler_with_escaped_spaces(load, reference):
    mesh = small.dae(small.TEXTURED.replace("sampler", reference), image="./textures/my%20ground.png")
    world = load({MESH: mesh, "meshes/ground/textures/my ground.png": small.png([(1, 2, 3)])})
    assert world.surfaces[0].material.texture.name == "my ground.png"


def test_boxes_and_scaled_stl_meshes_take_their_colour_from_the_model(load):
    stl = bytes(80) + struct.pack("<I12fH", 1, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0)
    paint = "<material><diffuse>.1 .2 .3 1</diffuse></material>"
    shapes = "<box><size>2 4 6</size></box>", "<mesh><uri>model://a.STL</uri><scale>2 3 1</scale></mesh>"
    visuals = [f"<visual><geometry>{shape}</geometry>{paint}</visual>" for shape in shapes]
    box, triangle = load({MODEL: small.model(*visuals), "a.STL": stl}).surfaces
    assert extent(box).tolist() == [[-1, -2, -3], [1, 2, 3]]
    assert extent(triangle).tolist() == [[0, 0, 0], [2, 3, 0]]
    assert box.material.diffuse == triangle.material.diffuse == (0.1, 0.2, 0.3)


def test_a_lamp_is_turned_by_its_pose_and_may_count_to_255(load):
    lights = """<scene><sky/></scene><light type="directional" name="sun"/><light type="directional">
    <pose>0 0 9 0 1.5707963 0</pose><diffuse>51 51 .5 0</diffuse><direction>0 0 -1</direction></light>"""
    world = load({WORLD: small.world(lights)})
    (lamp,) = world.lamps
    assert world.sky
    assert lamp.colour == (0.2, 0.2, 0.5)
    assert lamp.vector == pytest.approx((-1, 0, 0), abs=1e-6)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({MESH: None}, "ground.dae is missing"),
        ({"meshes/ground/textures/ground.png": None}, "ground.png is missing"),
        ({MESH: small.dae()[:900]}, "ground.dae .* cannot be read"),
        ({MESH: "version https://git-lfs.github.com/spec/v1"}, "ground.dae .* cannot be read"),
        ({MODEL: small.model(small.visual(pose="1 2"))}, "lot.sdf .* cannot be read"),
        ({MODEL: small.model()}, "nothing to draw"),
        ({MODEL: small.model(small.visual("meshes/../../other.dae"))}, "outside"),
        ({MESH: small.dae(image="/etc/ground.png")}, "outside"),
    ],
)
def test_a_damaged_world_is_refused_with_the_file_named(load, changes, words):
    with pytest.raises(UserError, match=words):
        load(changes)


def test_an_inaccessible_file_is_not_treated_as_missing_scenery(tmp_path):
    with deny_access(tmp_path), pytest.raises(UserError, match="Cannot access"):
        Bundle(tmp_path).find("meshes/scenery.dae")
