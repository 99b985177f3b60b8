"""Delimited text, with or without titles, a header and a count line."""

import csv
import itertools
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edge3d.errors import Error
from edge3d.io.geometry import Geometry
from edge3d.io.raw_scans import sydney_z_up

_MAX_PREAMBLE = 200
_NUMBER = re.compile(r"[-+]?((\d[\d.,]*|[.,]\d+)(e[-+]?\d+)?|nan|inf(inity)?)", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_SYDNEY_ROW = re.compile(r"\d{8}T\d{6}(\.\d+)?(,[^,]+){8}")
# The mark of a spreadsheet's error, such as #REF!, would turn a bad row into a comment.
_ERROR_MARK = re.compile(r"#(?=N/A|NAME\?|[A-Z/0]+!)")
_COLUMN_NAMES = (
    ("x", "easting", "east"),
    ("y", "northing", "north"),
    ("z", "elevation", "height", "altitude"),
)
_BLANK = " \t\xa0,;|\"'"


@dataclass(frozen=True)
class _Dialect:
    delimiter: str | None  # None for any run of spaces and tabs.

    @classmethod
    def of(cls, line: str) -> "_Dialect":
        for delimiter in ";|":
            if delimiter in line:
                return cls(delimiter)
        # In "1,5 2,5 3,5" the commas are decimal, and in "1, 2, 3" they are not.
        words = re.sub(r'"[^"]*"', "0", line).split()
        if "," in line and (len(words) < 3 or any("," in (w[0], w[-1]) for w in words)):
            return cls(",")
        return cls("\t" if line.strip().count("\t") >= 2 else None)

    def split(self, line: str) -> list[str]:
        if self.delimiter is None:
            line = " ".join(line.split())
        fields = next(
            csv.reader([line], delimiter=self.delimiter or " ", skipinitialspace=True), []
        )
        while fields and not fields[-1].strip():
            fields.pop()
        return [field.strip() for field in fields]


def read(path: Path) -> Geometry:
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise Error(f"{path} is not UTF-8 text. Save it as UTF-8, or give it its right suffix.")
    lines = _ERROR_MARK.sub("", text).replace("\N{MINUS SIGN}", "-").splitlines()
    start = next((i for i, line in enumerate(lines[:_MAX_PREAMBLE]) if _is_data(line)), None)
    if start is None:
        raise Error(f"{path} has no line with three numbers. It needs x, y and z on each line.")
    if _SYDNEY_ROW.fullmatch(lines[start].strip()):
        return Geometry(sydney_z_up(_Table(path, lines, start).numbers([3, 4, 5])))

    table = _Table(path, lines, start)
    points = table.numbers(table.coordinate_columns())
    claimed = lines[start - 1].strip(_BLANK) if start else ""
    if path.suffix.lower() == ".pts" and claimed.isdecimal() and int(claimed) > len(points):
        raise Error(f"{path} promises {claimed} points and has {len(points)}. Copy it again.")
    return Geometry(points)


def _is_skipped(line: str) -> bool:
    content = line.strip(_BLANK)
    return not content or content.startswith(("#", "//"))


def _is_data(line: str) -> bool:
    fields = [] if _is_skipped(line) else list(filter(None, _Dialect.of(line).split(line)))
    numbers = sum(bool(_NUMBER.fullmatch(field)) for field in fields)
    return numbers >= 3 and 2 * numbers >= len(fields)


class _Table:
    def __init__(self, path: Path, lines: list[str], start: int) -> None:
        self._path, self._lines, self._start = path, lines, start
        self._dialect = _Dialect.of(lines[start])
        self._first_row = self._dialect.split(lines[start])

    def coordinate_columns(self) -> list[int]:
        width = len(self._first_row)
        headers = [
            [_column_name(field) for field in self._dialect.split(self._without_units(line))]
            for line in reversed(self._lines[: self._start])
        ]
        for names in headers:
            found = [
                [i for alias in aliases for i, name in enumerate(names) if name == alias]
                for aliases in _COLUMN_NAMES
            ]
            if not all(found) or (len(names) > width and self._dialect.delimiter is None):
                continue
            if len(names) < width and (self._dialect.delimiter == "," or found[0][0]):
                raise self._error(
                    self._start,
                    f"has {width} values under {len(names)} column names. Name every column, and "
                    "write decimals with a point",
                )
            if any(names.count(names[columns[0]]) > 1 for columns in found):
                raise Error(f"{self._path} names x, y or z twice. Keep one column of each.")
            return [columns[0] for columns in found]
        if width > 3 and any(len(names) == width and all(names) for names in headers[:1]):
            raise Error(
                f"cannot tell which columns of {self._path} are coordinates: they are "
                f"{', '.join(headers[0])}. Name them x, y and z."
            )
        self._refuse_doubtful_columns()
        return [0, 1, 2]

    def _without_units(self, line: str) -> str:
        return re.sub(r"\s*(\([^)]*\)|\[[^]]*\])", "", line.lstrip("#/% "))

    def _refuse_doubtful_columns(self) -> None:
        if len(self._first_row) == 3:
            return
        lines = itertools.filterfalse(_is_skipped, self._lines[self._start : self._start + 100])
        rows = [self._dialect.split(line) for line in lines]
        fields = [field for row in rows for field in row]
        if self._dialect.delimiter == "," and not any("." in field for field in fields):  # noqa: SIM102
            if any(re.fullmatch(r"-0|0\d+", field) for field in fields):
                raise self._error(
                    self._start,
                    "seems to use commas both between values and for decimals. Save it with "
                    "decimal points or with semicolons",
                )
        counts_up = [row[0] for row in rows] in (
            [str(first + i) for i in range(len(rows))] for first in (0, 1)
        )
        if counts_up and len(rows) > 2:
            raise self._error(
                self._start, "may start with a row number. Add a header naming x, y and z"
            )

    def numbers(self, columns: list[int]) -> np.ndarray:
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
        return np.ascontiguousarray(table[:, :3])

    def _numbers_row_by_row(self, columns: list[int]) -> np.ndarray:
        """For decimal commas and blank rows, and to name the line that is wrong."""
        cells: list[tuple[int, str]] = []
        for number, line in enumerate(self._lines[self._start :], self._start):
            fields = [] if _is_skipped(line) else self._dialect.split(line)
            is_count = len(fields) == 1 and fields[0].isdecimal() and number + 1 < len(self._lines)
            if not fields or (is_count and self._path.suffix.lower() == ".pts"):
                continue
            if len(fields) <= max(columns):
                raise self._error(
                    number, f"has too few values: {line[:60]!r}. Complete or remove it"
                )
            cells += [(number, fields[column]) for column in columns]
        self._refuse_doubtful_commas(cells)
        return np.array([self._parse(*cell) for cell in cells]).reshape(-1, 3)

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

    def _parse(self, number: int, text: str) -> float:
        try:
            return float(text.replace(",", "."))
        except ValueError:
            problem = f"has {text[:30]!r} where a coordinate should be. Correct or remove it"
            raise self._error(number, problem) from None

    def _error(self, number: int, problem: str) -> Error:
        return Error(f"line {number + 1} of {self._path} {problem}.")


def _column_name(field: str) -> str:
    """The last word of a name such as "Points:X" or "pos_x"."""
    name = field.lower().strip(_BLANK)
    match = re.fullmatch(
        r"(?:(?:points?|pos|position|coords?)[ _:.]?)?([xyz])(?:[ _](?:m|mm|cm|coord))?", name
    )
    return match[1] if match else name
