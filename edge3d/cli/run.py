"""edge3d run"""

from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

from edge3d.cli.output import print_json
from edge3d.errors import Error
from edge3d.io import read_points, without_missing_returns
from edge3d.io.ply import write_coloured
from edge3d.runtime.engine import Engine
from edge3d.tasks.classify import class_names, class_scores, is_segmenter, probabilities, segment
from edge3d.terminal import table, track


def main(arguments: Namespace) -> None:
    engine = Engine(arguments.engine, arguments.threads)
    outputs = _output_paths(arguments) if is_segmenter(engine) else {}
    results = []
    for file in track(arguments.files, "Running"):
        points = without_missing_returns(
            read_points(file, layout=arguments.layout, topic=arguments.topic)
        )
        found = _segment(engine, points, outputs[file]) if outputs else _classify(engine, points)
        results.append({"file": file, "points": len(points)} | found)
    if arguments.json:
        print_json(results)
    elif outputs:
        rows = [
            (x["file"], x["output"], ", ".join(f"{k}: {n}" for k, n in x["parts"].items()))
            for x in results
        ]
        table(("file", "wrote", "points in each part"), rows, text_columns=3)
    else:
        _print_classes(results, arguments.top)


def _print_classes(results: list[dict[str, Any]], top: int) -> None:
    rows = []
    for result in results:
        (label, score), *others = list(result["scores"].items())[:top]
        runners_up = ", ".join(f"{name} {share:.1%}" for name, share in others)
        rows.append((result["file"], label, f"{score:.1%}", runners_up))
    table(("file", "label", "score", "then"), rows, text_columns=4)


def _classify(engine: Engine, points: np.ndarray) -> dict[str, Any]:
    shares = probabilities(class_scores(engine, [points])[0])
    names = class_names(engine, len(shares))
    order = np.argsort(-shares, kind="stable")
    scores = {names[index]: float(shares[index]) for index in order}
    return {"label": names[order[0]], "scores": scores}


def _output_paths(arguments: Namespace) -> dict[str, Path]:
    paths = {
        file: Path(arguments.output, f"{Path(file).stem}.parts.ply") for file in arguments.files
    }
    written = {path.resolve() for path in paths.values()}
    if len(written) < len(paths) or any(Path(file).resolve() in written for file in paths):
        raise Error("two of these files would share an output. Run them with different -o folders.")
    return paths


def _segment(engine: Engine, points: np.ndarray, output: Path) -> dict[str, Any]:
    found = segment(engine, points)
    write_coloured(output, points, found["labels"])
    names = class_names(engine, found["scores"].shape[1])
    labels, counts = np.unique(found["labels"][found["labels"] >= 0], return_counts=True)
    return {
        "output": str(output),
        "parts": {names[i]: int(n) for i, n in zip(labels, counts, strict=True)},
    }
