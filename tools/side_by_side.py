"""Pictures our own tracks in Gazebo and in simapp, for the docs: `python -m tools.side_by_side`.

Each generated world is written out as an SDF world with COLLADA meshes, for Gazebo to draw.
"""

import tempfile
from pathlib import Path

import numpy as np
from collada import Collada, geometry, material, scene, source
from PIL import Image

from benchmarks.grip import gazebo
from simapp.settings import load_settings
from simapp.sim.camera.scene import Prop, Scene
from simapp.sim.kit import Kit
from simapp.sim.route import Route
from simapp.sim.tracks import BUILT_IN, Track, find_track
from simapp.sim.world.generated import generate
from simapp.sim.world.surfaces import Surface

PICTURE = Path(__file__).resolve().parents[1] / "docs" / "images" / "side-by-side.png"
FRAMES, SHOWN = 12, (1, 7)
WORLD = """<sdf version="1.7"><world name="ours">
<scene><ambient>0.5 0.5 0.5 1</ambient><shadows>0</shadows><sky/></scene>
<include><uri>model://sun</uri></include>
<light type="point" name="lamp"><pose>{} {} {} 0 0 0</pose><diffuse>0.225 0.225 0.225 1</diffuse>
<attenuation><constant>0.4</constant><linear>0.01</linear><quadratic>0</quadratic><range>50</range></attenuation>
<cast_shadows>false</cast_shadows></light>
<model name="track"><static>1</static><link name="all">
<collision name="floor"><geometry><plane><normal>0 0 1</normal></plane></geometry></collision>
{}</link></model></world></sdf>"""
VISUAL = '<visual name="{0.stem}"><geometry><mesh><uri>{0}</uri></mesh></geometry></visual>'


def write_mesh(surface: Surface, path: Path) -> Path:
    mesh, look, name = Collada(), surface.material, path.stem
    diffuse, parameters, ambient = (*look.diffuse, 1.0), [], np.array(look.ambient)
    if look.texture is not None:
        # COLLADA has no diffuse colour beside a texture, so the texture takes it in.
        Image.fromarray((look.texture * np.array(look.diffuse)).astype(np.uint8)).save(
            path.with_suffix(".png")
        )
        mesh.images.append(material.CImage(f"{name}-image", f"{name}.png"))
        parameters.append(material.Surface("surface", mesh.images[0]))
        parameters.append(material.Sampler2D("sampler", parameters[0]))
        diffuse, ambient = material.Map(parameters[1], "uv"), ambient / look.diffuse
    # Gazebo reads a colour above 1 on a scale of 255, so the rest of the ambient light is emitted.
    emission = look.emission + 0.5 * (ambient - ambient.clip(0, 1))
    colours = {"diffuse": diffuse, "ambient": (*ambient.clip(0, 1), 1.0), "emission": (*emission, 1.0)}
    mesh.effects.append(material.Effect(f"{name}-effect", parameters, "lambert", transparent=None, **colours))
    mesh.effects[0].transparency = None
    mesh.materials.append(material.Material(name, name, mesh.effects[0]))

    arrays = {"VERTEX": surface.corners, "NORMAL": surface.normals, "TEXCOORD": surface.uv}
    inputs, sources = source.InputList(), []
    for offset, (kind, array) in enumerate(arrays.items()):
        inputs.addInput(offset, kind, f"#{kind}")
        sources.append(
            source.FloatSource(kind, array.flatten(), tuple("ST" if kind == "TEXCOORD" else "XYZ"))
        )
    mesh.geometries.append(shape := geometry.Geometry(mesh, "shape", "shape", sources))
    shape.primitives.append(
        shape.createTriangleSet(np.arange(3 * len(surface.corners)).repeat(3), inputs, name)
    )
    painted = scene.GeometryNode(shape, [scene.MaterialNode(name, mesh.materials[0], [])])
    mesh.scenes.append(scene.Scene("scene", [scene.Node("node", [painted])]))
    mesh.scene = mesh.scenes[0]
    mesh.write(str(path))
    return path


def gazebo_frames(track: Track, poses: list[tuple[float, float, float]]) -> list[tuple[np.ndarray, tuple]]:
    """Return each frame, with the pose at which the car settled."""
    world, frames = generate(track.rows), []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        meshes = [
            write_mesh(part, folder / f"part{number}.dae") for number, part in enumerate(world.surfaces)
        ]
        for name in ("worlds", "routes"):
            (folder / name).mkdir()
        text = WORLD.format(*world.lamps[0].vector, "".join(map(VISUAL.format, meshes)))
        (folder / "worlds" / "ours.world").write_text(text)
        np.save(folder / "routes" / "ours.npy", track.rows)
        with gazebo("ours", folder) as car:
            for pose in poses:
                car.place(*pose)
                for _ in range(5):
                    car.drive(0, 0)
                frames.append((car.observation[..., 0], car.pose))
    return frames


def main() -> None:
    columns = []
    for name in BUILT_IN:
        settings = load_settings({"WORLD_NAME": name})
        track = find_track(settings)
        route, ours = Route(track.rows), Scene(track, "classic", [Prop("racecar")], settings)
        poses = [route.lane_pose(route.length * number / FRAMES, number % 2 == 0) for number in range(FRAMES)]
        pairs = np.array(
            [
                (frame, ours.observe(np.array([pose]), 0, Kit())[..., 0])
                for frame, pose in gazebo_frames(track, poses)
            ]
        )
        differences = abs(pairs[:, 0].astype(int) - pairs[:, 1]).mean(axis=(1, 2))
        print(f"{name}: mean {differences.mean():.2f}, worst frame {differences.max():.2f} grey levels")
        columns += [np.vstack(np.pad(pairs[number], ((0, 0), (2, 2), (2, 2)))) for number in SHOWN]
    Image.fromarray(np.hstack(columns)).save(PICTURE, optimize=True)


if __name__ == "__main__":
    main()
