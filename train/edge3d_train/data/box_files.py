"""A text file with a box on each line: x y z length width height yaw, and a class first or last."""

from pathlib import Path

import numpy as np

from edge3d.errors import Error, explained
from edge3d.files import read_bytes
from edge3d.io.text_lines import Dialect, count_numbers, is_blank_or_comment, is_number

_FORM = "x y z length width height yaw class, in metres and radians"
# What a header may call each column.
_COLUMNS = (
    ("x", "cx"),
    ("y", "cy"),
    ("z", "cz"),
    ("length", "l", "dx"),
    ("width", "w", "dy"),
    ("height", "h", "dz"),
    ("yaw", "heading"),
    ("class", "label", "name", "type"),
)


def read_boxes(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Boxes [M, 7] and their classes. A header that names the columns may put them in any order."""
    with explained(f"{path} is not UTF-8 text", "Save it as UTF-8."):
        text = read_bytes(path).decode("utf-8-sig")
    lines = [line for line in text.splitlines() if not is_blank_or_comment(line)]
    dialect = Dialect.of(lines[-1] if lines else "")
    rows = [dialect.split(line) for line in lines]
    if rows and not count_numbers(rows[0]):
        rows = _by_header(path, rows)
    else:
        rows = [_with_class_last(path, row) for row in rows]
    with explained(f"cannot read the boxes in {path}", f"Write each as {_FORM}."):
        numbers = [[float(field.replace(",", ".")) for field in row[:7]] for row in rows]
    boxes = np.array(numbers, np.float32).reshape(-1, 7)
    if not np.isfinite(boxes).all() or (boxes[:, 3:6] <= 0).any():
        raise Error(f"{path} has a box with no size or no place. Write each as {_FORM}.")
    if (np.abs(boxes[:, 6]) > 2.5 * np.pi).any():
        raise Error(f"{path} has a yaw of well over a turn. Convert degrees to radians.")
    return boxes, np.array([row[7] for row in rows], str)


def _with_class_last(path: Path, row: list[str]) -> list[str]:
    numeric = [is_number(field) for field in row]
    for numbers, words in [(slice(7), slice(7, None)), (slice(-7, None), slice(-7))]:
        if all(numeric[numbers]) and row[words] and not all(numeric[words]) and sum(numeric) == 7:
            return [*row[numbers], " ".join(row[words])]
    raise Error(
        f"cannot tell the box and the class in {path}: {' '.join(row)}. Write each as {_FORM}. "
        "If classes are numbers, start the file with a line that names the columns."
    )


def _by_header(path: Path, rows: list[list[str]]) -> list[list[str]]:
    header = [field.lower() for field in rows[0]]
    if len(rows) == 1:
        return []
    found = [next((header.index(x) for x in names if x in header), -1) for names in _COLUMNS]
    if -1 in found or any(len(row) != len(header) for row in rows):
        raise Error(f"the header of {path} does not name its columns. They must include {_FORM}.")
    return [[row[column] for column in found] for row in rows[1:]]
