"""Reading and writing files so that a failure is explained and loses nothing."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from edge3d.errors import Error, explained

StrPath = str | os.PathLike[str]

MAX_FILE_BYTES = 2**31


def read_bytes(path: StrPath) -> bytes:
    with explained(f"cannot read {path}", "Check the path."):
        if Path(path).stat().st_size > MAX_FILE_BYTES:
            raise Error(
                f"{path} is larger than the limit of 2 GiB. Check that it is the right file."
            )
        data = Path(path).read_bytes()
    if not data:
        raise Error(f"{path} is empty. Save or copy it again.")
    return data


@contextmanager
def replacing(path: StrPath) -> Iterator[BinaryIO]:
    """Opens a file that takes the place of `path` only once it is whole and on disk."""
    target = Path(path).resolve()
    partial = target.with_name(f".{target.name}.{os.urandom(4).hex()}.partial")
    with explained(f"cannot write {path}", "Check the folder and its free space."):
        if target.exists() and not target.is_file():
            raise Error(f"cannot write {path}: it is not a regular file. Choose another name.")
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


def write_bytes(path: StrPath, data: bytes) -> None:
    with replacing(path) as file:
        file.write(data)


def refuse_overwriting(output: StrPath, sources: Iterable[StrPath | None]) -> None:
    """`sources` are the files that a command depends on."""
    target = Path(output)
    for source in filter(None, sources) if target.exists() else ():
        if Path(source).exists() and target.samefile(source):
            raise Error(f"the output would overwrite {source}. Choose another name.")


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "edge3d"
