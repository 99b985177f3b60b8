"""PLY clouds and meshes.

Trimesh rounds text coordinates to float32 when the header says so, which moves map coordinates,
and refuses binary files whose faces differ in size.
"""

import io
import re
import struct
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from edge3d.files import StrPath, write_bytes
from edge3d.io.fields import Fields
from edge3d.io.geometry import Geometry, check_count, from_polygons, side_by_side
from edge3d.io.plain_rows import plain_rows

_TYPES = {
    **{"char": "b", "uchar": "B", "short": "h", "ushort": "H", "int": "i", "uint": "I"},
    **{"int8": "b", "uint8": "B", "int16": "h", "uint16": "H", "int32": "i", "uint32": "I"},
    **{"int64": "q", "uint64": "Q", "float": "f", "float32": "f", "double": "d", "float64": "d"},
}
_BYTE_ORDERS = {"binary_little_endian": "<", "binary_big_endian": ">"}
_HEADER = re.compile(
    rb"(?:\xef\xbb\xbf)?ply\s(.*?)end_header[ \t]*\r?\n", re.DOTALL | re.IGNORECASE
)


@dataclass
class _Element:
    name: str
    count: int
    # Each property's type, or for a list the types of its length and of its items.
    properties: dict[str, list[str]] = field(default_factory=dict)


def read(path: Path) -> Geometry:
    data = path.read_bytes()
    header = _HEADER.match(data, 0, 1 << 20)
    if not header:
        raise ValueError("it has no PLY header")
    encoding, elements = _parse_header(header[1].decode(errors="replace"), len(data))
    body: Any = (
        _TextBody(memoryview(data)[header.end() :])
        if encoding == "ascii"
        else _BinaryBody(memoryview(data)[header.end() :], _BYTE_ORDERS[encoding])
    )
    tables = {element.name: body.read(element) for element in elements if element.count}
    if "vertex" not in tables:
        raise ValueError("it has no vertices")
    if not tables["vertex"].keys() >= set("xyz"):
        raise ValueError("its vertices have no x, y and z")
    vertices = side_by_side([tables["vertex"][axis] for axis in "xyz"])
    faces = tables.get("face", {})
    polygons = faces.get("vertex_indices", faces.get("vertex_index", []))
    properties = next(x for x in elements if x.name == "vertex").properties
    if properties.keys() >= {"s", "t"}:  # Texture coordinates: this t is no time.
        properties = {name: x for name, x in properties.items() if name not in ("s", "t")}
    # Text is read as floats, but a byte's scale is 255 even where no value passes 1.
    columns = {
        name: partial(np.asarray, tables["vertex"][name], types[0] if types[0] == "B" else None)
        for name, types in properties.items()
        if len(types) == 1
    }
    return from_polygons(vertices, polygons, Fields(columns))


def _parse_header(text: str, file_bytes: int) -> tuple[str, list[_Element]]:
    encoding, elements = "", []
    for keyword, *words in filter(None, map(str.split, text.lower().splitlines())):
        if keyword == "format":
            encoding = words[0]
        elif keyword == "element":
            elements.append(_Element(words[0], int(words[1])))
            check_count(elements[-1].count)
        elif keyword == "property":
            types = [word for word in words[:-1] if word != "list"]
            if not elements or not types or not _TYPES.keys() >= set(types):
                raise ValueError(f"its header has the unknown property {' '.join(words)!r}")
            elements[-1].properties[words[-1]] = [_TYPES[name] for name in types]
    if encoding != "ascii" and encoding not in _BYTE_ORDERS:
        raise ValueError("its header names no known format")
    if sum(element.count for element in elements) > file_bytes:
        raise ValueError("it is cut short")
    return encoding, elements


class _TextBody:
    def __init__(self, data: memoryview) -> None:
        self._data = data
        self._lines: list[str] | None = (
            None  # What is left, from the first element that needs them.
        )

    def read(self, element: _Element) -> dict[str, Any]:
        if self._lines is None:
            has_lists = any(len(types) == 2 for types in element.properties.values())
            columns = range(len(element.properties))
            if not has_lists and (plain := plain_rows(self._data, columns, count=element.count)):
                self._data = self._data[plain.size :]
                return dict(zip(element.properties, plain.values.T, strict=True))
            self._lines = list(filter(str.strip, str(self._data, errors="replace").splitlines()))
        lines, self._lines = self._lines[: element.count], self._lines[element.count :]
        if len(lines) < element.count:
            raise ValueError("it is cut short")
        try:
            return {
                k: np.asarray(v).T
                for k, v in _split_row(element, np.loadtxt(lines, ndmin=2).T, True).items()
            }
        except ValueError:  # Lists of several lengths.
            rows = [_split_row(element, np.array(line.split(), float), False) for line in lines]
            return {name: [row[name] for row in rows] for name in element.properties}


def _split_row(element: _Element, values: np.ndarray, is_columns: bool) -> dict[str, Any]:
    """Shares out one row's values, or all rows' columns, among the properties."""
    found, at = {}, 0
    for name, types in element.properties.items():
        if at >= len(values):
            raise ValueError(f"a {element.name} has too few values")
        found[name], at = values[at], at + 1
        if len(types) == 2:
            length = int(found[name][0] if is_columns else found[name])
            if np.any(found[name] != length) or not 0 <= length <= len(values) - at:
                raise ValueError(f"a {element.name} has too few values")
            found[name], at = values[at : at + length], at + length
    return found


class _BinaryBody:
    def __init__(self, data: memoryview, order: str) -> None:
        self._data, self._order = data, order

    def read(self, element: _Element) -> dict[str, Any]:
        """At once if every list is as long as in the first row, and otherwise row by row."""
        dtype = self._next_row_type(element)
        if dtype.itemsize * element.count <= len(self._data):
            rows = np.frombuffer(self._data, dtype, element.count)
            lists = [name for name, types in element.properties.items() if len(types) == 2]
            if all(np.all(rows[f"{name} length"] == rows[name].shape[1]) for name in lists):
                self._data = self._data[rows.nbytes :]
                return {name: rows[name] for name in element.properties}
        if all(len(types) == 1 for types in element.properties.values()):
            raise ValueError("it is cut short")
        records = [self._take_row(element) for _ in range(element.count)]
        return {name: [record[name] for record in records] for name in element.properties}

    def _take_row(self, element: _Element) -> np.void:
        row = np.frombuffer(self._data, self._next_row_type(element), 1)
        self._data = self._data[row.nbytes :]
        return row[0]

    def _next_row_type(self, element: _Element) -> np.dtype:
        fields: list[Any] = []
        for name, types in element.properties.items():
            first, last = self._order + types[0], self._order + types[-1]
            if len(types) == 1:
                fields.append((name, first))
                continue
            (length,) = struct.unpack_from(first, self._data, np.dtype(fields).itemsize)
            fields += [(f"{name} length", first), (name, last, (length,))]
        return np.dtype(fields)


def label_colours(labels: np.ndarray) -> np.ndarray:
    """Bytes [N, 3]. Steps of the golden ratio keep neighbouring labels' hues far apart."""
    hues = labels[:, None] * 0.618034 + np.array([0, 1 / 3, 2 / 3])
    return (135 + 110 * np.cos(2 * np.pi * hues)).astype(np.uint8)


def write_coloured(path: StrPath, points: np.ndarray, labels: np.ndarray) -> None:
    """Points with their labels, and a colour for each label."""
    columns = [("double", axis) for axis in "xyz"]
    columns += [("uchar", name) for name in ("red", "green", "blue")] + [("int", "label")]
    dtype = np.dtype([(name, "<" + _TYPES[kind]) for kind, name in columns])
    records = np.rec.fromarrays([*points.T[:3], *label_colours(labels).T, labels], dtype)
    header = io.StringIO()
    print("ply\nformat binary_little_endian 1.0\nelement vertex", len(points), file=header)
    for kind, name in columns:
        print("property", kind, name, file=header)
    write_bytes(path, f"{header.getvalue()}end_header\n".encode() + records.tobytes())
