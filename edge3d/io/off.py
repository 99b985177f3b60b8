"""OFF meshes. Trimesh fails on one with no faces, and takes one that is cut short for whole."""

import re
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from edge3d.io.fields import COLOURS, NORMALS, Fields
from edge3d.io.geometry import Geometry, check_count, from_polygons


def read(path: Path) -> Geometry:
    text = re.sub(r"#.*", "", path.read_text("utf-8-sig", errors="replace"))
    keyword = re.match(
        r"\s*(?:ST)?(C?)(N?)OFF", text, re.IGNORECASE
    )  # ModelNet glues counts to it.
    if not keyword:
        raise ValueError("it does not start with OFF")
    counts, *rows = filter(str.strip, text[keyword.end() :].splitlines())
    vertex_count, face_count = map(int, counts.split()[:2])
    check_count(vertex_count)
    check_count(face_count)
    if not vertex_count or len(rows) < vertex_count + face_count:
        raise ValueError(
            f"it has fewer than the {vertex_count} vertices and {face_count} faces it claims"
        )
    vertices = np.loadtxt(rows[:vertex_count], usecols=(0, 1, 2), ndmin=2)
    names = NORMALS * bool(keyword[2]) + COLOURS * bool(keyword[1])
    columns = {
        x: partial(np.loadtxt, rows[:vertex_count], usecols=i) for i, x in enumerate(names, 3)
    }
    polygons = _polygons(rows[vertex_count : vertex_count + face_count])
    return from_polygons(vertices, polygons, Fields(columns))


def _polygons(rows: list[str]) -> np.ndarray | list[np.ndarray]:
    """Each row is a count, that many corners, and perhaps a colour."""
    if not rows:
        return []
    with suppress(ValueError):
        table = np.loadtxt(rows, np.int64, ndmin=2)
        if 0 <= table[0, 0] < table.shape[1] and (table[:, 0] == table[0, 0]).all():
            return table[:, 1 : table[0, 0] + 1]
    polygons = []
    for count, *corners in map(str.split, rows):
        if not 0 <= int(count) <= len(corners):
            raise ValueError(f"a face claims {count} corners and has {len(corners)}")
        polygons.append(np.array(corners[: int(count)], np.int64))
    return polygons
