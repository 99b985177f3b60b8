"""A sweep and its boxes, seen from above."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from edge3d.errors import import_extra
from edge3d.files import StrPath, replacing
from edge3d.tasks.detect.boxes import Detections, footprints

_MOST_POINTS = 300_000
_COLOURS = ("#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")


def save_scene(path: StrPath, points: np.ndarray, found: Detections, names: Sequence[str]) -> None:
    """A line from a box's centre shows its heading. The suffix chooses the format."""
    points = points[:: len(points) // _MOST_POINTS + 1]
    corners = footprints(found.boxes)
    bulk = np.percentile(points[:, :2], [1, 99], axis=0) if len(points) else np.zeros((0, 2))
    shown = np.concatenate([bulk, corners.reshape(-1, 2), [[0, 0]]])
    low, high = shown.min(0) - 4, shown.max(0) + 4
    width, height = (11 * (high - low) / (high - low).max()).clip(4)

    figure = import_extra("matplotlib.figure", "plots").Figure(
        (width, height), layout="constrained"
    )
    axes = figure.subplots()
    axes.plot(points[:, 0], points[:, 1], ",", color="0.55", rasterized=True)
    axes.plot(0, 0, "k>")
    outlines = {}
    for box, own, score, label in zip(
        found.boxes, corners, found.scores, found.labels, strict=True
    ):
        colour, front = _COLOURS[label % len(_COLOURS)], (own[0] + own[3]) / 2
        x, y = np.array([box[:2], front, *own, front]).T
        (outlines[label],) = axes.plot(x, y, color=colour, linewidth=1.2)
        axes.text(box[0], y.max() + 0.3, f"{score:.2f}", color=colour, fontsize=8, ha="center")
    if outlines:
        legend = axes.legend(outlines.values(), [names[label] for label in outlines])
        for text in legend.get_texts():
            text.set_parse_math(False)
    axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal")
    axes.set(xlabel="x (m)", ylabel="y (m)")
    with replacing(path) as file:
        figure.savefig(file, format=Path(path).suffix.lstrip(".") or "png", dpi=150)
