"""Your own clouds with a part for each point, with or without a folder for each category."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from edge3d.errors import Error, explained
from edge3d.files import read_bytes
from edge3d.io import read_geometry, reading, without_missing_returns
from edge3d.io.clouds import recentred
from edge3d.io.fields import channel
from edge3d.io.geometry import Geometry
from edge3d.io.text_lines import is_blank_or_comment, is_number
from edge3d.terminal import track
from edge3d_train.data import packs
from edge3d_train.data.dataset import UNLABELLED, Dataset
from edge3d_train.data.folders import Entry, list_files

_ONLY_CATEGORY = "part"
_SUFFIX = ".seg"
_FIELDS = ("label", "part", "class", "classification")
_NO_WORD = ""


def read(root: Path, fields: Sequence[str] = ()) -> Dataset:
    entries = list_files(root, _ONLY_CATEGORY)
    files = [path for x in entries for path in (x.path, x.path.with_suffix(_SUFFIX))]
    return packs.cached(
        filter(Path.exists, files), lambda: _read_files(root, entries, fields), "parts", fields
    )


def _read_files(root: Path, entries: list[Entry], fields: Sequence[str]) -> Dataset:
    categories = sorted({entry.class_name for entry in entries})
    labels = np.array([categories.index(entry.class_name) for entry in entries])
    shapes = [_read_shape(entry.path, fields) for entry in track(entries, f"Reading {root.name}")]
    found: list[set[str]] = [set() for _ in categories]
    for label, (_, words, _) in zip(labels, shapes, strict=True):
        found[label] |= set(words) - {_NO_WORD}
    vocabularies = [sorted(words, key=_numbers_first) for words in found]
    offsets = np.cumsum([0, *map(len, vocabularies)])

    def numbered(label: int, words: list[str]) -> np.ndarray:
        own = vocabularies[label]
        return np.array([offsets[label] + own.index(x) if x else UNLABELLED for x in words])

    return Dataset(
        [cloud for cloud, _, _ in shapes],
        labels,
        categories,
        np.array([entry.split for entry in entries]),
        [numbered(x, words)[each] for x, (_, words, each) in zip(labels, shapes, strict=True)],
        offsets,
        part_words=[word for words in vocabularies for word in words],
        fields=fields,
    )


def _numbers_first(word: str) -> tuple[float, str]:
    return int(word) if word.isdecimal() else np.inf, word


def _read_shape(path: Path, fields: Sequence[str]) -> tuple[np.ndarray, list[str], np.ndarray]:
    """Its points, the words for its parts, and each point's index among those."""
    geometry = read_geometry(path)
    if geometry.triangles is not None:
        raise Error(f"{path} is a mesh. A segmenter learns from points: sample it and label those.")
    values, each = np.unique(_stored_parts(path, geometry), return_inverse=True)
    words = [_word_for(str(value), path) for value in values.tolist()]
    with reading(path):
        rows = np.column_stack([geometry.vertices, *geometry.fields.take(fields, path, None), each])
    rows = without_missing_returns(rows[np.isfinite(rows[:, :3]).all(1)])
    used, each = np.unique(rows[:, -1].astype(int), return_inverse=True)
    if not any(words[index] for index in used):
        raise Error(f"{path} has no labelled point. Label some, or move it out of the folder.")
    return recentred(rows[:, :-1]).astype(np.float32), [words[index] for index in used], each


def _stored_parts(path: Path, geometry: Geometry) -> np.ndarray:
    if (beside := path.with_suffix(_SUFFIX)).exists():
        with explained(f"{beside} is not UTF-8 text", "Save it as UTF-8."):
            lines = read_bytes(beside).decode("utf-8-sig").splitlines()
        words = [line.strip() for line in lines if not is_blank_or_comment(line)]
        if len(words) != len(geometry.vertices):
            raise Error(
                f"{beside} has {len(words)} lines, and its cloud has {len(geometry.vertices)} "
                "points. Give one part to a line, for every point and with no header."
            )
        return np.array(words)
    fields = geometry.fields
    names = [channel(3)] if fields.names() == [channel(3)] else [*filter(fields.has, _FIELDS)]
    if not names:
        raise Error(
            f"{path} has no part for each point. Name that column `label`, or list the parts in "
            f"{beside.name}, one to a line."
        )
    with reading(path):
        return fields.take(names[:1], path, None)[0]


def _word_for(value: str, path: Path) -> str:
    """The same whether a number was saved as 2 or as 2.0."""
    if not is_number(value):
        if len(value.split()) > 1:
            raise Error(f"{path} has the part {value!r}. Name each part with one word.")
        return value
    number = float(value)
    if not number >= 0:
        return _NO_WORD
    if not number.is_integer():
        raise Error(f"{path} has the part {value}. Parts are whole numbers or words.")
    return str(int(number))
