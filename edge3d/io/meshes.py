"""OBJ and STL. The text forms go through trimesh."""

import io
from pathlib import Path

import numpy as np
import trimesh

from edge3d.io.fields import COLOURS, Fields
from edge3d.io.geometry import Geometry, from_polygons, side_by_side

_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attributes", "<u2")])


def read(path: Path) -> Geometry:
    kind = path.suffix.lower().lstrip(".")
    data = path.read_bytes()
    if kind == "stl" and len(data) == 84 + _FACET.itemsize * int.from_bytes(data[80:84], "little"):
        corners = np.frombuffer(data, _FACET, offset=84)["corners"]
        vertices = side_by_side([corners[..., axis].ravel() for axis in range(3)])
        return from_polygons(vertices, np.arange(len(vertices)).reshape(-1, 3))

    data = data.decode("utf-8-sig", errors="replace").encode()
    if kind == "stl" and b"endsolid" not in data[-1024:].lower():
        raise ValueError("it is cut short")
    scene = trimesh.load_scene(io.BytesIO(data), kind, process=False, skip_materials=True)
    parts = list(scene.geometry.values())
    if not parts:
        raise ValueError("it has no vertices")
    starts = np.cumsum([0, *(len(part.vertices) for part in parts[:-1])])
    faces = [p.faces + start for p, start in zip(parts, starts, strict=True) if hasattr(p, "faces")]
    vertices = np.concatenate([part.vertices for part in parts])
    fields = Fields()
    if all(getattr(part.visual, "kind", None) == "vertex" for part in parts):
        colours = np.concatenate([part.visual.vertex_colors for part in parts])
        if len(colours) == len(vertices):
            fields = Fields(dict(zip(COLOURS, colours.T, strict=False)))
    return from_polygons(vertices, np.concatenate(faces) if faces else [], fields)
