"""OFF meshes. Trimesh fails on one with no faces, and takes one that is cut short for whole."""

import re
from pathlib import Path

import numpy as np

from edge3d.io.geometry import Geometry, check_count, from_polygons


def read(path: Path) -> Geometry:
    text = re.sub(r"#.*", "", path.read_text("utf-8-sig", errors="replace"))
    keyword = re.match(r"\s*(?:ST)?C?N?OFF", text, re.IGNORECASE)  # ModelNet glues counts to it.
    if not keyword:
        raise ValueError("it does not start with OFF")
    counts, *rows = (line for line in text[keyword.end() :].splitlines() if line.strip())
    vertex_count, face_count = map(int, counts.split()[:2])
    check_count(vertex_count)
    check_count(face_count)
    if not vertex_count or len(rows) < vertex_count + face_count:
        raise ValueError(
            f"it has fewer than the {vertex_count} vertices and {face_count} faces it claims"
        )
    vertices = np.loadtxt(rows[:vertex_count], usecols=(0, 1, 2), ndmin=2)
    faces = rows[vertex_count : vertex_count + face_count]
    sizes = np.loadtxt(faces, np.int64, usecols=0, ndmin=1) if faces else np.empty(0, np.int64)
    if len(set(sizes)) == 1 and 0 < sizes[0] <= vertex_count:
        return from_polygons(
            vertices, np.loadtxt(faces, np.int64, usecols=range(1, sizes[0] + 1), ndmin=2)
        )
    return from_polygons(
        vertices,
        [np.array(f.split()[1 : n + 1], np.int64) for f, n in zip(faces, sizes, strict=True)],
    )
