"""Delimited text, with or without titles, a header and a count line."""

import codecs
import itertools
import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from edge3d.errors import Error
from edge3d.io.fields import COLOURS, Fields, of_table
from edge3d.io.geometry import Geometry
from edge3d.io.plain_rows import plain_rows
from edge3d.io.raw_scans import sydney_z_up
from edge3d.io.text_lines import (
    BLANK,
    Dialect,
    Lines,
    count_numbers,
    is_blank_or_comment,
    is_number,
    is_row,
    words_of,
)

_MAX_PREAMBLE = 200
_MAX_FOOTER = 20
_SAMPLED_ROWS = 100  # From which a table's habits are judged.
_MANY_ROWS = 10  # Enough that what they all share is no coincidence.
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_SYDNEY_ROW = re.compile(r"\d{8}T\d{6}(\.\d+)?(,[^,]+){8}")
_TOTAL = re.compile(r"(grand |sub ?)?totals?( points| rows)?|sum|mean|average|avg")
_STATISTIC = re.compile(r"min(imum)?|max(imum)?|median|count|st(d|d? ?dev)")
_COLUMN_NAMES = (
    ("x", "easting", "east"),
    ("y", "northing", "north"),
    ("z", "elevation", "height", "altitude"),
)
# What follows x, y and z in Leica's .pts files, by a row's width.
_PTS_FIELDS = {4: ("intensity",), 7: ("intensity", *COLOURS)}
_PTS_INTENSITIES = (-2048, 2047)


def read(path: Path) -> Geometry:
    data = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    if b"\0" in data:
        raise Error(f"{path} is not UTF-8 text. Save it as UTF-8, or give it its right suffix.")
    text = Lines(data, _MAX_PREAMBLE + 2 * _SAMPLED_ROWS, _MAX_FOOTER)
    lines = text.lines
    start = next((i for i, line in enumerate(lines[:_MAX_PREAMBLE]) if is_row(line)), None)
    if start is None:
        raise Error(f"{path} has no line with three numbers. It needs x, y and z on each line.")
    table = _Table(path, text, start)
    if _SYDNEY_ROW.fullmatch(lines[start].strip()):
        return _sydney_rows(table, text, start)

    points = table.points()
    claimed = lines[start - 1].strip(BLANK) if start else ""
    if path.suffix.lower() == ".pts" and claimed.isdecimal() and int(claimed) > len(points):
        raise Error(f"{path} promises {claimed} points and has {len(points)}. Copy it again.")
    return Geometry(points, fields=table.fields(len(points)))


def _sydney_rows(table: "_Table", text: Lines, start: int) -> Geometry:
    def microseconds() -> np.ndarray:
        text.read_all()
        stamps = (x.split(",")[0].strip() for x in text.lines[start:] if not is_blank_or_comment(x))
        dates = [re.sub(r"(....)(..)(..T..)(..)", r"\1-\2-\3:\4:", x, count=1) for x in stamps]
        return np.array(dates, "datetime64[us]").astype(np.int64)

    columns = {"intensity": partial(table.numbers, [1]), "ring": partial(table.numbers, [2])}
    fields = Fields({**columns, "time": microseconds}, {"intensity": (0, 255)})
    return Geometry(sydney_z_up(table.numbers([3, 4, 5])), fields=fields)


class _Table:
    def __init__(self, path: Path, text: Lines, start: int) -> None:
        self._path, self._text, self._lines = path, text, text.lines
        self._dialect = Dialect.of(self._lines[start])
        self._most_numbers: int | None = None  # That a row may hold, where that needs checking.
        self._start_at(start)

    def _start_at(self, start: int) -> None:
        rows = ((n, row) for n in range(start, len(self._lines)) if (row := self._fields(n)))
        self._start, self._first_row = next(rows, (start, []))
        self._next_rows = [row for _, row in itertools.islice(rows, _SAMPLED_ROWS)]

    def _fields(self, number: int) -> list[str]:
        line = self._lines[number]
        return [] if is_blank_or_comment(line) else self._dialect.split(line)

    def points(self) -> np.ndarray:
        self._drop_summaries()
        columns = self._numbered_columns() or self._named_columns()
        if not columns:
            self._refuse_doubtful_title()
            self._refuse_doubtful_columns()
        columns = columns or [0, 1, 2]
        self._include_earlier_rows(columns)
        points = self.numbers(columns)
        return points[:-1] if _ends_in_its_total(points) else points

    def fields(self, count: int) -> Fields:
        """Of the `count` rows that `points` gave."""

        def column(index: int) -> np.ndarray:
            return self.numbers([index])[:count, 0]

        width, names = len(self._first_row), self._header()
        columns = [partial(column, index) for index in range(width)]
        if names or self._path.suffix.lower() != ".pts" or width not in _PTS_FIELDS:
            return of_table(columns, names or ())
        fields = of_table(columns, ["x", "y", "z", *_PTS_FIELDS[width]])
        # Leica's own intensities are signed, but other programs write the usual scales here.
        is_signed = any(
            row[3:4] and row[3][0] == "-" for row in [self._first_row, *self._next_rows]
        )
        return replace(fields, ranges={"intensity": _PTS_INTENSITIES}) if is_signed else fields

    def _drop_summaries(self) -> None:
        """A spreadsheet's totals. One that has subtotals has a total at its end too."""
        if not any(_TOTAL.fullmatch(x) or _STATISTIC.fullmatch(x) for x in self._footer().values()):
            return
        self._text.read_all()
        labels = self._footer()
        for number, label in labels.items():
            if _STATISTIC.fullmatch(label):
                problem = f"is labelled {label!r}, so may be no point. Remove or rename it"
                raise self._error(number, problem)
        if any(map(_TOTAL.fullmatch, labels.values())):
            for number in range(self._start + 1, len(self._lines)):
                if _TOTAL.fullmatch(words_of(self._lines[number])):
                    self._lines[number] = ""
            self._start_at(self._start)

    def _footer(self) -> dict[int, str]:
        """The words of the last rows, by their lines' numbers."""
        footer = range(max(self._start + 1, len(self._lines) - _MAX_FOOTER), len(self._lines))
        return {n: words_of(self._lines[n]) for n in footer if self._fields(n)}

    def _numbered_columns(self) -> list[int] | None:
        """Passes over a header such as pandas writes for an array: "0,1,2", or ",0,1,2" above an
        index. Gives the coordinates' columns in the second case."""
        has_index = self._first_row[0] == ""
        names = self._first_row[has_index:]
        from_zero, from_one = ([str(n + i) for i in range(len(names))] for n in (0, 1))
        if names not in (from_zero, from_one) or not self._next_rows or self._header():
            return None
        has_decimals = all(any(map(_is_fraction, row)) for row in self._next_rows)
        if has_index or (names == from_zero and has_decimals):
            self._lines[self._start] = ""
            self._start_at(self._start)
            return [1, 2, 3] if has_index else None
        if names == from_zero or (has_decimals and len(self._next_rows) >= _MANY_ROWS):
            problem = "could be a point or the columns' numbers. Name the columns x, y and z"
            raise self._error(self._start, problem)
        return None

    def _preamble(self) -> list[list[str]]:
        """The column names that each line above the rows would give, from the nearest up."""
        return [
            [_column_name(field) for field in self._dialect.split(_without_units(line))]
            for line in reversed(self._lines[: self._start])
        ]

    def _header(self) -> list[str] | None:
        # Words with spaces between them, and more of them than a row has values, are a title.
        most = len(self._first_row) if self._dialect.delimiter is None else np.inf
        for names in self._preamble():
            if len(names) <= most and all(set(aliases) & set(names) for aliases in _COLUMN_NAMES):
                return names
        return None

    def _named_columns(self) -> list[int] | None:
        width, names = len(self._first_row), self._header()
        if names is None:
            nearest = next(iter(self._preamble()), [])
            if 3 < width == len(nearest) and all(nearest) and count_numbers(nearest) < 2:
                raise Error(
                    f"cannot tell which columns of {self._path} are coordinates: they are "
                    f"{', '.join(nearest)}. Name them x, y and z."
                )
            return None
        chosen = [next(name for name in aliases if name in names) for aliases in _COLUMN_NAMES]
        if any(names.count(name) > 1 for name in chosen):
            raise Error(f"{self._path} names x, y or z twice. Keep one column of each.")
        columns = [names.index(name) for name in chosen]
        is_worded = count_numbers(self._first_row) < len(names)
        if len(names) < width and not is_worded:
            if self._dialect.delimiter == "," or columns[0] or self._starts_with_row_numbers():
                raise self._too_many_values(self._start, width, len(names))
        elif not all(is_number(field) for field in self._first_row[: max(columns)] if field):
            # A delimiter inside a name, as in "pole 4", would shift the coordinates after it.
            self._most_numbers = len(names) - 1
        return columns

    def _too_many_values(self, number: int, values: int, names: int) -> Error:
        return self._error(
            number,
            f"has {values} values under {names} column names. Name every column, quote any text, "
            "and write decimals with a point",
        )

    def _refuse_doubtful_title(self) -> None:
        """Such as "2024 05 03 north yard", above rows that have no words."""
        rows = [self._first_row, *self._next_rows]
        first, *others = (count_numbers(row) < len(row) for row in rows)
        is_whole = not any(map(_is_fraction, self._first_row))
        if first and is_whole and len(others) >= _MANY_ROWS and not any(others):
            raise self._error(self._start, "could be a title or a point. Start a title with #")

    def _refuse_doubtful_columns(self) -> None:
        if len(self._first_row) == 3:
            return
        fields = [field for row in [self._first_row, *self._next_rows] for field in row]
        has_only_commas = self._dialect.delimiter == "," and not any("." in x for x in fields)
        if has_only_commas and any(re.fullmatch(r"-0|0\d+", field) for field in fields):
            raise self._error(
                self._start,
                "seems to use commas both between values and for decimals. Save it with "
                "decimal points or with semicolons",
            )
        if self._starts_with_row_numbers():
            raise self._error(
                self._start, "may start with a row number or a time. Add a header naming x, y and z"
            )

    def _starts_with_row_numbers(self) -> bool:
        """Whole numbers that only rise, or that stand before fractions; or seconds since 1970."""
        rows = [self._first_row, *self._next_rows]
        if count_numbers(self._first_row[:4]) < 4:
            return False
        if re.match(r"\d{10}", self._first_row[0]):
            return True
        if len(rows) < 2 or not all(row[0].isdecimal() for row in rows):
            return False
        numbers = [int(row[0]) for row in rows]
        rises = len(rows) > 2 and all(a < b for a, b in itertools.pairwise(numbers))
        fractions = [
            any(_is_fraction(x) for row in rows for x in row[i : i + 1]) for i in (1, 2, 3)
        ]
        return rises or (all(fractions) and 2 * len(set(numbers)) > len(rows))

    def _include_earlier_rows(self, columns: list[int]) -> None:
        """Lines just above the first row that are rows with many words, or with a bad value."""
        for number in reversed(range(self._start)):
            if not (fields := self._fields(number)):
                continue
            found = count_numbers([fields[column] for column in columns if column < len(fields)])
            if found < (2 if len(fields) == len(self._first_row) or self._dialect.delimiter else 3):
                return
            if found < 3 and not any(map(_is_fraction, fields)):
                return  # Such as an image's width and height.
            self._text.read_all()
            self._start_at(number)

    def numbers(self, columns: list[int]) -> np.ndarray:
        if not self._most_numbers and (rest := self._text.bytes_from(self._start)):
            delimiter, width = self._dialect.delimiter, len(self._first_row)
            if rows := plain_rows(rest, columns, delimiter=delimiter, width=width):
                return rows.values
        self._text.read_all()
        if self._most_numbers:
            return self._numbers_row_by_row(columns)
        last = len(self._first_row) - 1  # Read too, so that a row cut short is noticed.
        try:
            table = np.loadtxt(
                self._lines[self._start :],
                delimiter=self._dialect.delimiter,
                usecols=columns if last in columns else [*columns, last],
                quotechar='"',
                ndmin=2,
            )
        except ValueError:
            return self._numbers_row_by_row(columns)
        return np.ascontiguousarray(table[:, : len(columns)])

    def _numbers_row_by_row(self, columns: list[int]) -> np.ndarray:
        """For decimal commas, words and blank rows, and to name the line that is wrong."""
        cells: list[tuple[int, str]] = []
        for number in range(self._start, len(self._lines)):
            fields = self._fields(number)
            is_count = len(fields) == 1 and fields[0].isdecimal() and number + 1 < len(self._lines)
            if not fields or (is_count and self._path.suffix.lower() == ".pts"):
                continue
            if len(fields) <= max(columns):
                problem = f"has too few values: {self._lines[number][:60]!r}. Complete or remove it"
                raise self._error(number, problem)
            if (most := self._most_numbers) and count_numbers(fields) > most < len(fields) - 1:
                raise self._too_many_values(number, len(fields), most + 1)
            cells += [(number, fields[column]) for column in columns]
        self._refuse_doubtful_commas(cells)
        what = "a coordinate" if len(columns) == 3 else "a number"
        return np.array([self._parse(*cell, what) for cell in cells]).reshape(-1, len(columns))

    def _refuse_doubtful_commas(self, cells: list[tuple[int, str]]) -> None:
        with_comma = [cell for cell in cells if "," in cell[1]]
        others = [text for _, text in cells if "," not in text]
        could_be_thousands = all(_THOUSANDS.fullmatch(text) for _, text in with_comma)
        if with_comma and (
            any("." in text for _, text in cells)
            or (could_be_thousands and any(text.lstrip("+-0").isdecimal() for text in others))
        ):
            number, text = with_comma[0]
            raise self._error(
                number,
                f"has {text!r}, whose comma could mark decimals or thousands. Save the numbers "
                "with decimal points and no thousands separators",
            )

    def _parse(self, number: int, text: str, what: str) -> float:
        try:
            return float(text.replace(",", "."))
        except ValueError:
            problem = f"has {text[:30]!r} where {what} should be. Correct or remove it"
            raise self._error(number, problem) from None

    def _error(self, number: int, problem: str) -> Error:
        return Error(f"line {number + 1} of {self._path} {problem}.")


def _is_fraction(field: str) -> bool:
    return is_number(field) and ("." in field or "," in field)


def _ends_in_its_total(points: np.ndarray) -> bool:
    """Whatever its label: the last row is the sum of the others, and lies outside them."""
    others, last = points[:-1], points[-1]
    if len(others) < _MANY_ROWS:
        return False
    with np.errstate(over="ignore"):
        is_sum = all(np.isclose(others[:, i].sum(), last[i], 1e-4, 1e-2) for i in range(3))
    return is_sum and np.abs(last).max() > 2 * np.abs(others).max()


def _without_units(line: str) -> str:
    return re.sub(r"\s*(\([^)]*\)|\[[^]]*\])", "", line.lstrip("#/% "))


def _column_name(field: str) -> str:
    """The last word of a name such as "Points:X" or "pos_x"."""
    name = field.lower().strip(BLANK)
    match = re.fullmatch(
        r"(?:(?:points?|pos|position|coords?)[ _:.]?)?([xyz])(?:[ _](?:m|mm|cm|coord))?", name
    )
    return match[1] if match else name
