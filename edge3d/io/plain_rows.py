"""Lines of plain numbers, through edge3d's library, which is far faster than NumPy's parser."""

import ctypes
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from edge3d.ops.native import library_path

_PIECE = 1 << 16


class Rows(NamedTuple):
    values: np.ndarray  # Float64 [rows, columns]
    size: int  # Of their text, in bytes.


def plain_rows(
    text: bytes | memoryview,
    columns: Sequence[int],
    *,
    delimiter: str | None = None,
    width: int = 0,
    count: int | None = None,
) -> Rows | None:
    """None unless every line is blank, or has `width` values and a number in each of `columns`.

    Args:
        delimiter: None for any run of spaces and tabs.
        count: exactly how many rows to read, if not all.
    """
    letters = np.frombuffer(text, np.uint8)
    most = _line_count(letters) if count is None else count
    if count is not None and count * len(columns) > len(letters):
        return None
    values, places, used = (
        np.empty((most, len(columns))),
        np.array(columns, np.intc),
        ctypes.c_int64(),
    )
    source = (letters.ctypes.data, len(letters), (delimiter or "\0").encode())
    wanted = (places.ctypes.data, len(places), width)
    rows = _read_rows()(*source, *wanted, values.ctypes.data, most, ctypes.byref(used))
    return Rows(values[:rows], used.value) if rows >= 0 and count in (None, rows) else None


def _line_count(letters: np.ndarray) -> int:
    """In pieces, since fresh memory for a whole mask would cost more than the counting."""
    pieces = (letters[start : start + _PIECE] for start in range(0, len(letters), _PIECE))
    return 1 + sum(int(np.count_nonzero(piece == ord("\n"))) for piece in pieces)


@functools.cache
def _read_rows() -> Any:
    function = ctypes.CDLL(library_path("onnxruntime")).edge3d_read_rows
    pointer, size, number = ctypes.c_void_p, ctypes.c_int64, ctypes.c_int
    function.argtypes = [
        pointer,
        size,
        ctypes.c_char,
        pointer,
        number,
        number,
        pointer,
        size,
        pointer,
    ]
    function.restype = size
    return function
