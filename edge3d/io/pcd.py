"""The Point Cloud Library's format: ascii, binary and binary_compressed."""

import re
import struct
from functools import partial
from pathlib import Path

import numpy as np

from edge3d.errors import import_extra
from edge3d.io.fields import Fields
from edge3d.io.geometry import Geometry, check_count, side_by_side
from edge3d.io.plain_rows import plain_rows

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
    places = {name: names.index(name) for name in names if name != "_"}
    encoding, body = match[2].decode().lower(), memoryview(data)[match.end() :]
    if encoding == "ascii":
        return _read_text(body, count, repeats, places)

    sizes = np.array(header["size"], np.int64) * repeats
    if encoding == "binary":
        starts, steps = np.cumsum(sizes) - sizes, np.full(len(names), sizes.sum())
        starts = _despite_wrong_padding(names, starts.tolist(), sizes.tolist()) or starts
    elif encoding == "binary_compressed":  # Field after field, with padding left out.
        sizes = sizes * [name != "_" for name in names]
        body = _decompressed(body, count * int(sizes.sum()))
        starts, steps = count * (np.cumsum(sizes) - sizes), sizes
    else:
        raise ValueError(f"its DATA is the unknown {encoding!r}")
    if sizes.min() < 0 or count * int(sizes.sum()) > len(body):
        raise ValueError("it is cut short")

    def column(i: int) -> np.ndarray:
        dtype = np.dtype(f"<{header['type'][i]}{header['size'][i]}")
        return np.ndarray(count, dtype, body, starts[i], steps[i : i + 1].tolist())

    fields = Fields({name: partial(column, i) for name, i in places.items() if repeats[i] == 1})
    return Geometry(side_by_side([column(places[axis]) for axis in "xyz"]), fields=fields)


def _despite_wrong_padding(
    names: list[str], starts: list[int], sizes: list[int]
) -> list[int] | None:
    """The true offsets, where a header measures each gap from the size of the field after it and
    not of the one before, as some that ROS wrote do. Padding that aligns nothing gives it away."""
    padded = [i for i in range(2, len(names)) if names[i - 1] == "_" and names[i] != "_"]
    if 0 in (sizes[i] for i in padded) or not any(starts[i] % sizes[i] for i in padded):
        return None
    true, shift = [], 0
    for i, start in enumerate(starts):
        shift += sizes[i] - sizes[i - 2] if i in padded else 0
        true.append(start + shift)
    fits = all(true[i] % sizes[i] == 0 and true[i] + sizes[i] <= sum(sizes) for i in padded)
    return true if fits else None


def _read_text(
    body: memoryview, count: int, repeats: np.ndarray, places: dict[str, int]
) -> Geometry:
    starts = (np.cumsum(repeats) - repeats).tolist()

    def numbers(*names: str) -> np.ndarray:
        columns = [starts[places[name]] for name in names]
        if count and (rows := plain_rows(body, columns, count=count)):
            return rows.values
        lines = list(filter(str.strip, str(body, errors="replace").splitlines()))
        if not count or len(lines) < count:
            raise ValueError(f"it claims {count} points and has {len(lines)}")
        return np.loadtxt(lines[:count], usecols=columns, ndmin=2)

    def column(name: str) -> np.ndarray:
        values = numbers(name)
        # PCL writes a packed colour as the integer, or as the float that has the same bits.
        is_word = (
            name in ("rgb", "rgba") and ((values % 1 == 0) & (values >= 0) & (values < 2**32)).all()
        )
        return values.astype(np.uint32) if is_word else values

    fields = Fields({name: partial(column, name) for name, i in places.items() if repeats[i] == 1})
    return Geometry(numbers(*"xyz"), fields=fields)


def _decompressed(body: memoryview, size: int) -> memoryview:
    packed_size, claimed = struct.unpack_from("<II", body)
    if 8 + packed_size > len(body) or claimed != size or size > _MAX_LZF_RATIO * packed_size:
        raise ValueError("it is cut short, or its sizes disagree")
    lzf = import_extra("lzf", "formats")
    return memoryview(lzf.decompress(bytes(body[8 : 8 + packed_size]), size) or b"")
