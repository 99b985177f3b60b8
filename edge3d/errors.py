"""The errors that a user can cause."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType


class Error(Exception):
    """Bad input or a missing prerequisite. The message says what to do about it."""


class UnsuitableInput(Error):
    """Data of the right shape, on which a model's result would mean nothing."""


@contextmanager
def explained(problem: str, remedy: str = "") -> Iterator[None]:
    """Turns whatever a library raises on a user's input into an `Error`."""
    try:
        yield
    except Error:
        raise
    except Exception as error:
        root: BaseException = error
        while root.__cause__:
            root = root.__cause__
        cause = getattr(root, "strerror", None) or str(root).strip() or type(root).__name__
        cause = cause.splitlines()[0].rstrip(".")
        raise Error(f"{problem}: {cause}. {remedy}".rstrip()) from error


def import_extra(module: str, extra: str) -> ModuleType:
    """Imports a module that only one of edge3d's extras installs."""
    try:
        return import_module(module)
    except ImportError as error:
        raise Error(
            f"this needs {error.name or module}, which is not installed. "
            f"In edge3d's source folder, run: pip install '.[{extra}]'"
        ) from error
