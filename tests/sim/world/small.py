"""A bundle small enough to write out in full: one square of ground, in a world named `yard`."""

from io import BytesIO

import numpy as np
from PIL import Image

SQUARE = "-4 -4 0  4 -4 0  4 4 0  -4 4 0"
PAINTED = "<lambert><diffuse><color>1 0.5 0.25 1</color></diffuse></lambert>"
TEXTURED = """<phong><ambient><color>0 0 0 1</color></ambient>
<diffuse><texture texture="sampler"/></diffuse><transparency><float>0</float></transparency></phong>"""
_INPUTS = """<input semantic="VERTEX" source="#vertices" offset="0"/>
<input semantic="NORMAL" source="#normals" offset="1"/><input semantic="TEXCOORD" source="#uv" offset="2"/>"""
QUAD = f"""<polylist count="1" material="symbol">{_INPUTS}
<vcount>4</vcount><p>0 0 0  1 0 1  2 0 2  3 0 3</p></polylist>"""
LINES = '<lines count="1"><input semantic="VERTEX" source="#vertices" offset="0"/><p>0 1</p></lines>'


def _source(name, numbers, axes):
    count = len(numbers.split())
    params = "".join(f'<param name="{axis}" type="float"/>' for axis in axes)
    return f"""<source id="{name}"><float_array id="{name}-array" count="{count}">{numbers}</float_array>
<technique_common><accessor source="#{name}-array" count="{count // len(axes)}" stride="{len(axes)}">
{params}</accessor></technique_common></source>"""


def dae(shader=TEXTURED, asset="", outer="", inner="", primitives=QUAD, image="textures/ground.png"):
    return f"""<?xml version="1.0"?>
<COLLADA xmlns="http://www.collada.org/2005/11/COLLADASchema" version="1.4.1"><asset>{asset}</asset>
<library_images><image id="image"><init_from>{image}</init_from></image></library_images>
<library_effects><effect id="effect"><profile_COMMON>
<newparam sid="surface"><surface type="2D"><init_from>image</init_from></surface></newparam>
<newparam sid="sampler"><sampler2D><source>surface</source></sampler2D></newparam>
<technique sid="common">{shader}</technique></profile_COMMON></effect></library_effects>
<library_materials><material id="material"><instance_effect url="#effect"/></material></library_materials>
<library_geometries><geometry id="ground"><mesh>{_source("places", SQUARE, "XYZ")}
{_source("normals", "0 0 1", "XYZ")}{_source("uv", "0 0 1 0 1 1 0 1", "ST")}
<vertices id="vertices"><input semantic="POSITION" source="#places"/></vertices>{primitives}
</mesh></geometry></library_geometries>
<library_visual_scenes><visual_scene id="scene"><node>{outer}<node>{inner}<instance_geometry url="#ground">
<bind_material><technique_common><instance_material symbol="symbol" target="#material"/></technique_common>
</bind_material></instance_geometry></node></node></visual_scene></library_visual_scenes>
<scene><instance_visual_scene url="#scene"/></scene></COLLADA>"""


def visual(mesh="meshes/ground/ground.dae", pose="0 0 0 0 0 0"):
    return f"<visual><pose>{pose}</pose><geometry><mesh><uri>model://{mesh}</uri></mesh></geometry></visual>"


def model(*visuals, pose=""):
    return f"<sdf><model><link><pose>{pose}</pose>{''.join(visuals)}</link></model></sdf>"


def world(extra="", pose=""):
    return f"""<sdf><world>{extra}<include><uri>model://sun</uri></include>
<include><uri>model://models/lot</uri><pose>{pose}</pose></include></world></sdf>"""


def png(*rows):
    Image.fromarray(np.array(rows, np.uint8)).save(buffer := BytesIO(), "png")
    return buffer.getvalue()


def write_bundle(root, changes=(), name="yard"):
    """`changes` maps a file's name to other content, or to None to leave it out."""
    np.save(route := BytesIO(), [(x, 0, x, 0.5, x, -0.5) for x in (-3.0, 0, 3)])
    files = {
        f"routes/{name}.npy": route.getvalue(),
        f"worlds/{name}.world": world(),
        "models/lot/model.config": "<model><sdf>lot.sdf</sdf></model>",
        "models/lot/lot.sdf": model(visual()),
        "meshes/ground/ground.dae": dae(),
        "meshes/ground/textures/ground.png": png([(200, 100, 50)]),
    } | dict(changes)
    for file, content in files.items():
        if content is not None:
            (root / file).parent.mkdir(parents=True, exist_ok=True)
            (root / file).write_bytes(content if isinstance(content, bytes) else content.encode())
    return root
