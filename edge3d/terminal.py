"""What edge3d shows a person. Results go to stdout; progress and notes go to stderr."""

import functools
import io
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.console import Console

Item = TypeVar("Item")


def plain(text: object) -> str:
    """Escapes control characters, so that a name from a file cannot drive the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in str(text))


def escape_what_cannot_be_shown() -> None:
    """So that a label such as "café" prints on an ASCII terminal too."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def say(text: str = "") -> None:
    print(plain(text))


def note(text: str) -> None:
    print(plain(text), file=sys.stderr, flush=True)


def table(header: Sequence[str], rows: Iterable[Sequence[object]], text_columns: int = 1) -> None:
    """The first `text_columns` are aligned left, and the figures after them right."""
    cells = [[plain(cell).replace("\n", "\\n") for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in (cells[0], ["-" * width for width in widths], *cells[1:]):
        aligned = (
            cell.ljust(width) if index < text_columns else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        print("  ".join(aligned).rstrip())


@functools.cache
def progress_console() -> "Console":
    from rich.console import Console

    return Console(stderr=True)


def track(items: Iterable[Item], title: str, total: int | None = None) -> Iterable[Item]:
    """Shows a progress bar while stderr is a terminal."""
    if not sys.stderr.isatty():
        return items
    return _tracked(items, title, total)


def _tracked(items: Iterable[Item], title: str, total: int | None) -> Iterator[Item]:
    from rich import markup, progress

    # Rich would show what is printed meanwhile above the bar, even if it was meant for a file.
    with progress.Progress(
        console=progress_console(), transient=True, redirect_stdout=sys.stdout.isatty()
    ) as bar:
        yield from bar.track(items, total, description=markup.escape(plain(title)))


def format_bytes(count: float) -> str:
    if count < 1e3:
        return f"{count:.0f} B"
    return f"{count / 1e3:.1f} kB" if count < 1e6 else f"{count / 1e6:.2f} MB"


def format_seconds(seconds: float) -> str:
    if seconds < 1e-3:
        return f"{seconds * 1e6:.1f} µs"
    return f"{seconds * 1e3:.2f} ms" if seconds < 1 else f"{seconds:.2f} s"
