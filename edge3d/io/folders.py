"""A folder of sweeps: their order, and their times."""

import re
from collections.abc import Collection, Sequence
from decimal import Decimal
from pathlib import Path

import numpy as np

# From 2001 to 2033: seconds with a fraction, or whole seconds down to whole nanoseconds.
_EPOCH_TIME = re.compile(r"(?<![\d.])(1\d{9})(?:[._](\d{1,9})|((?:\d{3}){0,3}))(?!\d)")


def files_in(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """In the order of the numbers in their names, so that 9 comes before 10."""
    files = [x for x in folder.iterdir() if x.suffix.lower() in suffixes and x.name[0] != "."]
    return sorted(filter(Path.is_file, files), key=_order)


def _order(file: Path) -> tuple[list[str | Decimal], str]:
    pieces = re.split(r"(1\d{9}\.\d+|\d+)", file.stem)
    return [Decimal(x) if i % 2 else x for i, x in enumerate(pieces)], file.name


def stamps_of(folder: Path, files: Sequence[Path]) -> list[int | None]:
    """Nanoseconds since 1970, from the files' names, or from KITTI's list beside the folder."""
    listing = folder.resolve().parent / "timestamps.txt"
    if listing.is_file() and folder.resolve().name == "data":
        lines = listing.read_text(errors="replace").splitlines()
        if all(x.stem.isdecimal() and int(x.stem) < len(lines) for x in files):
            times = np.array([lines[int(x.stem)].strip() for x in files], "datetime64[ns]")
            return times.tolist()
    found = (_EPOCH_TIME.search(file.name) for file in files)
    return [int(x[1] + (x[2] or x[3] or "").ljust(9, "0")) if x else None for x in found]
