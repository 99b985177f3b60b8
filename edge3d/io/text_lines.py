"""The lines of a text table: how each is delimited, and whether it is a row of numbers."""

import csv
import io
import itertools
import re
from dataclasses import dataclass

BLANK = " \t\xa0,;|\"'"

_NUMBER = re.compile(r"[-+]?((\d[\d.,]*|[.,]\d+)(e[-+]?\d+)?|nan|inf(inity)?)", re.IGNORECASE)
# The mark of a spreadsheet's error, such as #REF!, would turn a bad row into a comment.
_ERROR_MARK = re.compile(r"#(?=N/A|NAME\?|[A-Z/0]+!)")


class Lines:
    """A text's lines. Until `read_all`, a long one's are only its first and its last, which show a
    table's habits: splitting the rest would take longer than reading its numbers."""

    def __init__(self, data: bytes, first: int, last: int) -> None:
        self._data, self._is_whole = data, False
        self._starts = [
            0,
            *itertools.accumulate(map(len, itertools.islice(io.BytesIO(data), first))),
        ]
        tail = len(data) - 1
        for _ in range(last):
            tail = max(data.rfind(b"\n", 0, tail), 0)
        self.lines = _split(data[: self._starts[-1]])
        if len(self.lines) != len(self._starts) - 1:  # Some end otherwise than with a line feed.
            self._starts = []
            self.lines, self._is_whole = _split(data), True
        else:
            self._is_whole = tail < self._starts[-1]
            self.lines += _split(data[max(tail + 1, self._starts[-1]) :])

    def bytes_from(self, number: int) -> memoryview | None:
        """From one of the first lines to the end, unless `read_all` has been called."""
        return (
            memoryview(self._data)[self._starts[number] :] if number < len(self._starts) else None
        )

    def read_all(self) -> None:
        """Completes `lines` in place, keeping any changes to the first ones."""
        if not self._is_whole:
            self.lines[len(self._starts) - 1 :] = _split(self._data[self._starts[-1] :])
        self._starts, self._is_whole = [], True


def _split(data: bytes) -> list[str]:
    text = _ERROR_MARK.sub("", data.decode(errors="replace"))
    return text.replace("\N{MINUS SIGN}", "-").splitlines()


@dataclass(frozen=True)
class Dialect:
    delimiter: str | None  # None for any run of spaces and tabs.

    @classmethod
    def of(cls, line: str) -> "Dialect":
        """The first that finds three numbers. A mark in a row's words is thus no delimiter."""
        # In "1,5 2,5 3,5 4,5,6,7" the commas are decimal, and in "1, 2, 3" they are not.
        words = line.split()[:3]
        is_spaced = count_numbers(words) == 3 and not any("," in (w[0], w[-1]) for w in words)
        for delimiter in "\t" if is_spaced else ";|\t,":
            if delimiter in line and count_numbers(cls(delimiter).split(line)) >= 3:
                return cls(delimiter)
        return cls(None)

    def split(self, line: str) -> list[str]:
        if '"' not in line:
            fields = line.split(self.delimiter)
        else:
            line = line if self.delimiter else " ".join(line.split())
            fields = next(
                csv.reader([line], delimiter=self.delimiter or " ", skipinitialspace=True)
            )
        fields = [*map(str.strip, fields)]
        while fields and not fields[-1]:
            fields.pop()
        return fields


def is_number(field: str) -> bool:
    return bool(_NUMBER.fullmatch(field))


def count_numbers(fields: list[str]) -> int:
    return sum(map(is_number, fields))


def is_blank_or_comment(line: str) -> bool:
    content = line.strip(BLANK)
    return not content or content.startswith(("#", "//"))


def is_row(line: str) -> bool:
    """A title may hold three numbers too, but as a few of its words, and not at its start."""
    if is_blank_or_comment(line):
        return False
    dialect = Dialect.of(line)
    fields = dialect.split(line)
    if dialect.delimiter or count_numbers(fields[:3]) == 3 or count_numbers(fields[1:4]) == 3:
        return True
    return count_numbers(fields) >= max(3, len(fields) / 2)


def words_of(line: str) -> str:
    """The line without its numbers and marks, in lower case."""
    return " ".join(re.findall(r"(?<![\w.])[^\W\d]\w*", line.lower()))
