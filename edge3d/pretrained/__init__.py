"""The trained models that ship with edge3d. Each has a card beside it."""

from pathlib import Path

from edge3d.errors import Error
from edge3d.files import StrPath

_FOLDER = Path(__file__).parent


def names() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.onnx"))


def path_of(name: str) -> Path:
    return _FOLDER / f"{name}.onnx"


def training_splits(name: str) -> list[str]:
    """The folds that a shipped model has seen, where its files do not say."""
    is_sydney = name in names() and name.endswith("-sydney")
    return [f"fold{number}" for number in range(4)] if is_sydney else []


def resolve(path_or_name: StrPath) -> tuple[Path, str | None]:
    """The model's file, and its name if it is a shipped one. A user's own file comes first."""
    path, name = Path(path_or_name), str(path_or_name)
    if not path.is_file() and name in names():
        return path_of(name), name
    if not path.exists():
        raise Error(f"there is no model {name}. Give an ONNX file or one of: {', '.join(names())}.")
    return path, None
