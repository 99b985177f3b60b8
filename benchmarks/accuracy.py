"""Scores the runs of scripts/train-models through `edge3d export`, `build` and `eval`."""

import argparse
import contextlib
import io
import json
import statistics
from pathlib import Path
from typing import Any

import numpy as np

from edge3d import cli, ops
from edge3d_train import data
from edge3d_train.checkpoint import BEST, Checkpoint
from harness import SHARED, scratch_path

RUNS = Path("runs")
_QUARTER_TURN = np.array([[0, 1, 0], [-1, 0, 0], [0, 0, 1]], np.float32)


def pack(name: str) -> Path:
    return SHARED / f"data/{name}.npz"


def edge3d(*arguments: object) -> Any:
    with contextlib.redirect_stdout(io.StringIO()) as output:
        if cli.main([*map(str, arguments), "--json"]):
            raise SystemExit(1)
    return json.loads(output.getvalue())


def engine_of(run: str, votes: int = 1) -> Path:
    """Of a name in runs/, or else of the shipped checkpoint of that name."""
    folder = RUNS / run
    checkpoint = Checkpoint.locate(folder if (folder / BEST).exists() else run)
    model, plan = folder / f"votes{votes}.onnx", folder / f"votes{votes}.plan"
    if not plan.exists() or plan.stat().st_mtime < checkpoint.stat().st_mtime:
        edge3d("export", checkpoint, "-o", model, *["--votes", votes] * (votes > 1))
        edge3d("build", model, "-o", plan, *["--int1"] * ("-binary-" in run))
    return plan


def evaluate(run: str, path: Path, *options: object, votes: int = 1) -> Any:
    return edge3d("eval", engine_of(run, votes), "--data", path, *options)


def as_pack(name: str, test: data.Dataset, clouds: list[np.ndarray]) -> Path:
    points, path = np.stack(clouds).swapaxes(1, 2), scratch_path(f"{name}.npz")
    np.savez(
        path, points=points, labels=test.labels, class_names=test.class_names, split=test.splits
    )
    return path


def points_turned_as_grids(name: str) -> Path:
    """Each test cloud takes the quarter turn that puts most of it in its own grid's cells."""
    points, grids = (data.load(pack(f"{name}_{kind}")).test_part() for kind in ("points", "voxels"))
    turns = np.stack([np.linalg.matrix_power(_QUARTER_TURN, n) for n in range(4)])
    clouds = []
    for cloud, cells in zip(points.clouds, grids.clouds, strict=True):
        turned = cloud @ turns
        overlaps = (ops.voxelize(turned) * ops.voxelize(cells[None])).sum((1, 2, 3, 4))
        clouds.append(turned[overlaps.argmax()])
    return as_pack(name, points, clouds)


def score(run: str, votes: int) -> str:
    if run.endswith("shapenet"):
        found = evaluate(run, pack("shapenet_part_test"))
        return f"mIoU {found['instance_miou']:.2%}, by category {found['category_miou']:.2%}"
    if run.endswith("sydney"):
        folds = [
            evaluate(f"{run}.fold{n}", pack("sydney"), "--fold", n, votes=votes) for n in range(4)
        ]
        f1 = [x["weighted_f1"] for x in folds]
        return f"weighted F1 {statistics.mean(f1):.3f} ({', '.join(f'{x:.3f}' for x in f1)})"
    name = "modelnet10" if "modelnet10" in run else "modelnet40"
    if run.startswith("fastpointnn"):
        own, test = pack(f"{name}_points"), data.load(pack(f"{name}_points")).test_part()
        other = "at 128 random points", as_pack("few", test, [x[:128] for x in test.clouds])
    else:
        own, other = pack(f"{name}_voxels"), ("from 1024 points", points_turned_as_grids(name))
    found = evaluate(run, own, votes=votes)
    return (
        f"{found['accuracy']:.2%}, per class {found['mean_class_accuracy']:.2%}, "
        f"{other[0]} {evaluate(run, other[1], votes=votes)['accuracy']:.2%}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", help="names in runs/ (default: all)")
    everything = sorted({path.parent.stem for path in RUNS.glob("*/best.pt")})
    parser.add_argument("--votes", type=int, default=1, help="for the classifiers")
    arguments = parser.parse_args()
    for run in arguments.runs or everything:
        print(f"{run}: {score(run, arguments.votes)}", flush=True)


if __name__ == "__main__":
    main()
