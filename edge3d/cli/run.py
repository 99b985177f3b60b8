"""edge3d run"""

from argparse import Namespace
from typing import Any

import numpy as np

from edge3d.classify import class_names, class_scores, probabilities
from edge3d.cli.output import print_json
from edge3d.engine import Engine
from edge3d.io import read_points, without_missing_returns
from edge3d.terminal import table, track


def main(arguments: Namespace) -> None:
    engine = Engine(arguments.engine, arguments.threads)
    results = []
    for file in track(arguments.files, "Running"):
        points = read_points(file, layout=arguments.layout, topic=arguments.topic)
        results.append({"file": file} | _classify(engine, without_missing_returns(points)))
    if arguments.json:
        print_json(results)
        return
    rows = []
    for result in results:
        (label, score), *others = list(result["scores"].items())[: arguments.top]
        runners_up = ", ".join(f"{name} {share:.1%}" for name, share in others)
        rows.append((result["file"], label, f"{score:.1%}", runners_up))
    table(("file", "label", "score", "then"), rows, text_columns=4)


def _classify(engine: Engine, points: np.ndarray) -> dict[str, Any]:
    shares = probabilities(class_scores(engine, [points])[0])
    names = class_names(engine, len(shares))
    order = np.argsort(-shares, kind="stable")
    scores = {names[index]: float(shares[index]) for index in order}
    return {"points": len(points), "label": names[order[0]], "scores": scores}
