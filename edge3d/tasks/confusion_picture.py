"""A confusion matrix as a picture."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from edge3d.errors import import_extra
from edge3d.files import StrPath, replacing

_MAX_CLASSES_WITH_COUNTS = 20


def save_confusion(path: StrPath, confusion: Sequence[Sequence[int]], names: Sequence[str]) -> None:
    """The suffix chooses the format. Each row is shaded by its share of the true class."""
    counts = np.array(confusion)
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    side = 3 + 0.3 * min(len(names), 60)
    figure = import_extra("matplotlib.figure", "plots").Figure((side, side), layout="constrained")
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    axes.set_xticks(range(len(names)), names, rotation=90, parse_math=False)
    axes.set_yticks(range(len(names)), names, parse_math=False)
    axes.set(xlabel="predicted", ylabel="true")
    for row, column in np.argwhere(counts) if len(names) <= _MAX_CLASSES_WITH_COUNTS else ():
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(column, row, counts[row, column], ha="center", va="center", color=colour)
    with replacing(path) as file:
        figure.savefig(file, format=Path(path).suffix.lstrip(".") or "png", dpi=120)
