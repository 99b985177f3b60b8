"""The Point Cloud Library's format: ascii, binary and binary_compressed."""

import re
import struct
from pathlib import Path

import numpy as np

from edge3d.errors import import_extra
from edge3d.io.geometry import Geometry, check_count, side_by_side

_HEADER = re.compile(rb"(.*?)^DATA[ \t]+(\w+)[ \t]*\r?\n", re.DOTALL | re.MULTILINE | re.IGNORECASE)
_MAX_LZF_RATIO = 100  # The format's best is 88.


def read(path: Path) -> Geometry:
    data = path.read_bytes()
    match = _HEADER.match(data, 0, 1 << 16)
    if not match:
        raise ValueError("it has no PCD header")
    lines = map(str.split, match[1].decode("utf-8-sig", errors="replace").lower().splitlines())
    header = {words[0]: words[1:] for words in lines if words}
    names = header.get("fields", [])
    if not {"x", "y", "z"} <= set(names) or not header.keys() >= {"size", "type", "width"}:
        raise ValueError("its header lacks SIZE, TYPE, WIDTH or the FIELDS x, y and z")
    grid = int(header["width"][0]) * int(header.get("height", ["1"])[0])
    count = int(header.get("points", [grid])[0])
    check_count(count)
    repeats = np.array(header.get("count", [1] * len(names)), np.int64)
    wanted = [names.index(axis) for axis in "xyz"]
    encoding, body = match[2].decode().lower(), memoryview(data)[match.end() :]
    if encoding == "ascii":
        return _read_text(body, count, repeats, wanted)

    types = [np.dtype(f"<{header['type'][i]}{header['size'][i]}") for i in wanted]
    sizes = np.array(header["size"], np.int64) * repeats
    if encoding == "binary":
        starts, steps = np.cumsum(sizes) - sizes, np.full(len(names), sizes.sum())
    elif encoding == "binary_compressed":  # Field after field, with padding left out.
        sizes = sizes * [name != "_" for name in names]
        body = _decompressed(body, count * int(sizes.sum()))
        starts, steps = count * (np.cumsum(sizes) - sizes), sizes
    else:
        raise ValueError(f"its DATA is the unknown {encoding!r}")
    if sizes.min() < 0 or count * int(sizes.sum()) > len(body):
        raise ValueError("it is cut short")
    columns = [
        np.ndarray(count, dtype, body, starts[i], steps[i : i + 1].tolist())
        for i, dtype in zip(wanted, types, strict=True)
    ]
    return Geometry(side_by_side(columns))


def _read_text(body: memoryview, count: int, repeats: np.ndarray, wanted: list[int]) -> Geometry:
    lines = list(filter(str.strip, str(body, errors="replace").splitlines()))
    if not count or len(lines) < count:
        raise ValueError(f"it claims {count} points and has {len(lines)}")
    columns = (np.cumsum(repeats) - repeats)[wanted].tolist()
    return Geometry(np.loadtxt(lines[:count], usecols=columns, ndmin=2))


def _decompressed(body: memoryview, size: int) -> memoryview:
    packed_size, claimed = struct.unpack_from("<II", body)
    if 8 + packed_size > len(body) or claimed != size or size > _MAX_LZF_RATIO * packed_size:
        raise ValueError("it is cut short, or its sizes disagree")
    lzf = import_extra("lzf", "formats")
    return memoryview(lzf.decompress(bytes(body[8 : 8 + packed_size]), size) or b"")
