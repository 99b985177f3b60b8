"""What a point has besides its place, under one set of names and scales for every format.

    intensity, red, green, blue    0 to 1
    normal_x, normal_y, normal_z   as stored
    ring                           the laser's number
    time                           seconds after the cloud's earliest point

Any other column keeps the file's own name and values. In a table, column N is also "channel N".
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from edge3d.errors import Error

Column = np.ndarray | Callable[[], np.ndarray]  # The second is read only if it is asked for.

COLOURS = ("red", "green", "blue")
NORMALS = ("normal_x", "normal_y", "normal_z")

# What files call each field, best first, without their capitals and punctuation.
_SPELLINGS = {
    "intensity": ("intensity", "intensities", "i", "signal", "reflectivity", "reflectance"),
    **{x: (x, x[0], f"diffuse{x}", f"color{x}", f"{x[0]}f") for x in COLOURS},
    **{f"normal_{x}": (f"normal{x}", f"n{x}") for x in "xyz"},
    "ring": ("ring", "laser", "laserid", "lasernumber", "line", "channel"),
    "time": ("time", "t", "timestamp", "offsettime", "timeoffset", "gpstime"),
}
# PCL packs a colour into one word, with red in its third byte.
_PACKED_COLOURS = ("rgb", "rgba")
_USUAL_FULL_SCALES = (1, 255, 65535)
# Seconds since 1970 are below 1e11, so a larger count is of some smaller unit.
_TICKS_ABOVE = {1e17: 1e-9, 1e14: 1e-6, 1e11: 1e-3}


def channel(index: int) -> str:
    return f"channel {index}"


def _key(name: str) -> str:
    return re.sub(r"^scalar_|[\W_]", "", name.lower())  # CloudCompare writes scalar_Intensity.


@dataclass(frozen=True)
class Fields:
    """A file's columns, by its own names, with a value for each vertex."""

    columns: Mapping[str, Column] = field(default_factory=dict)
    # By field, where the format states them: the stored values that stand for 0 and 1.
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)

    def names(self) -> list[str]:
        sources = {name: found for name in _SPELLINGS if (found := self._source(name))}
        taken = {*sources.values(), *"xyzXYZ", *map(channel, range(3))}
        return [*sources, *(name for name in self.columns if name not in taken)]

    def has(self, name: str) -> bool:
        return self._source(name) is not None

    def named(self, names: Sequence[str]) -> "Fields":
        """With the caller's names for a table's columns, in place of any others."""
        table = {key: x for key, x in self.columns.items() if key.startswith("channel ")}
        given = {name: table[channel(i)] for i, name in enumerate(names) if channel(i) in table}
        return Fields(table | given) if table else self

    def take(
        self, names: Sequence[str], of: object, intensity_max: float | None
    ) -> list[np.ndarray]:
        """`of` is the file or the message, to name in an error."""
        if missing := [name for name in names if not self.has(name)]:
            present = self.names()
            is_bare = present and all(name.startswith("channel ") for name in present)
            raise Error(
                f"{of} has no {', '.join(missing)}. It has {', '.join(['x', 'y', 'z', *present])}. "
                + (
                    f"Name its columns, as in --columns {','.join(['x,y,z', *missing])}."
                    if is_bare
                    else "Ask only for those, or save it with the rest."
                )
            )
        values = {name: self._stored(name) for name in names}
        if any(name in COLOURS for name in names):
            # One scale for all three, since a picture with no blue in it is not brighter for that.
            colours = {
                x: values[x] if x in values else self._stored(x) for x in COLOURS if self.has(x)
            }
            stated = self.ranges.get("red") or ((0, 255) if self._is_packed("red") else None)
            low, high = stated or (0, _full_scale(colours.values(), f"the colours of {of}", ""))
            values |= {
                x: (colours[x] - np.float64(low)) / (high - low) for x in COLOURS if x in values
            }
        if "intensity" in values:
            low, high = self._intensity_range(values["intensity"], of, intensity_max)
            values["intensity"] = (values["intensity"] - np.float64(low)) / (high - low)
        if "time" in values:
            values["time"] = self._seconds(values["time"])
        return [values[name] for name in names]

    def _source(self, name: str) -> str | None:
        keys = {_key(own): own for own in self.columns}
        spellings = [*_SPELLINGS.get(name, [_key(name)]), *_PACKED_COLOURS * (name in COLOURS)]
        return next((keys[key] for key in spellings if key in keys), None)

    def _is_packed(self, name: str) -> bool:
        return name in COLOURS and _key(self._source(name) or "") in _PACKED_COLOURS

    def _stored(self, name: str) -> np.ndarray:
        column = self.columns[self._source(name) or name]
        values = np.asarray(column() if callable(column) else column).reshape(-1)
        if not self._is_packed(name):
            return values
        words = values.astype(np.float32).view(np.uint32) if values.dtype.kind == "f" else values
        return (words >> 8 * (2 - COLOURS.index(name))).astype(np.uint8)

    def _intensity_range(
        self, values: np.ndarray, of: object, stated: float | None
    ) -> tuple[float, float]:
        if stated is not None:
            if not 0 < stated < np.inf:
                raise Error(f"the largest intensity cannot be {stated}. Give a positive number.")
            return 0, stated
        if "intensity" in self.ranges:
            return self.ranges["intensity"]
        # An Ouster counts photons in 16 bits, even in a frame where none passes 255.
        if self.has("range") and any(map(self.has, ("ambient", "noise", "near_ir"))):
            return 0, 65535
        remedy = " Give the value that stands for 1 with --intensity-max."
        return 0, _full_scale([values], f"the intensities of {of}", remedy)

    def _seconds(self, values: np.ndarray) -> np.ndarray:
        known = values[np.isfinite(values)]
        if not len(known):
            return values
        start, source = known.min(), _key(self._source("time") or "")
        tick = next((tick for size, tick in _TICKS_ABOVE.items() if start > size), 1.0)
        # Drivers count nanoseconds in integers, which may since have been saved as text.
        is_counted = values.dtype.kind in "iu" or (
            source in ("t", "offsettime") and np.array_equal(known, np.round(known))
        )
        is_livox = self.has("tag") and self.has("line") and source == "timestamp"
        if is_livox or (is_counted and tick == 1 and start < 1e9):
            tick = 1e-9
        return (values - start).astype(np.float64) * tick


def _full_scale(columns: Iterable[np.ndarray], what: str, remedy: str) -> float:
    """The least usual scale that holds every value. Types say little: bytes are often widened."""
    values = np.concatenate([*columns])
    is_float = values.dtype.kind == "f"
    values = values[np.isfinite(values)] if is_float else values
    low, high = values.min(initial=0), float(values.max(initial=0))
    scale = next((x for x in _USUAL_FULL_SCALES[not is_float :] if high <= x), None)
    # Shares of one with a few bright outliers would all come out near zero.
    has_outliers = (
        is_float and high > 1 and np.count_nonzero((values > 0) & (values < 1)) > len(values) / 2
    )
    if scale is None or low < 0 or has_outliers:
        raise Error(
            f"{what} run from {values.min():g} to {values.max():g}, which fits none of the scales "
            f"0 to 1, 255 or 65535.{remedy or ' Save them on one of those.'}"
        )
    return scale


def of_records(records: np.ndarray) -> Fields:
    names = records.dtype.names or ()
    return Fields({name: records[name] for name in names if records.dtype[name].kind in "biuf"})


def of_table(columns: Sequence[Column], names: Sequence[str] = ()) -> Fields:
    """`names` are those of its first columns, where they are known."""
    named = {name: column for name, column in zip(names, columns, strict=False) if name}
    return Fields(named | {channel(i): column for i, column in enumerate(columns)})
