"""Prints how the classifiers' engines stand up to a sensor's faults and to unknown objects.

A name is a run in runs/, or else a shipped model. Each Sydney fold is scored by the run that held
it out. A † marks a figure that misses its target.
"""

import argparse
import functools
import statistics
from collections.abc import Iterator

import numpy as np

from accuracy import RUNS, engine_of, pack
from edge3d import Engine, pretrained
from edge3d.tasks.classify import Evaluation, class_scores, evaluate, probabilities, unknown_below
from edge3d.tasks.corruptions import CORRUPTIONS, corrupted
from edge3d_train import data

MOST_LOSS = {"strays": 0.01, "heading": 0.015, "hidden": 0.08}
MOST_CALIBRATION_ERROR = 0.05

Row = list[str]


@functools.cache
def test_part(name: str, fold: int | None = None) -> data.Dataset:
    return data.load(pack(name)).test_part(fold)


def evaluated(engine: Engine, test: data.Dataset, fault: str | None = None) -> Evaluation:
    clouds = corrupted(test.clouds, fault) if fault else test.clouds
    truth = [test.class_names[x] for x in test.labels]
    return evaluate(engine, clouds, truth, engine.labels)


def marked(text: str, misses: bool) -> str:
    return text + " †" * misses


def modelnet_row(engine: Engine, name: str) -> Row:
    test = test_part(f"{name}_points")
    clean = evaluated(engine, test)
    row = [f"{clean.accuracy:.2%}"]
    for fault in CORRUPTIONS:
        accuracy = evaluated(engine, test, fault).accuracy
        row.append(marked(f"{accuracy:.2%}", clean.accuracy - accuracy > MOST_LOSS[fault]))
    error = clean.calibration_error
    return [*row, marked(f"{error:.3f}", error >= MOST_CALIBRATION_ERROR)]


def sydney_row(run: str, votes: int) -> Row:
    folds = [(Engine(engine_of(f"{run}.fold{n}", votes)), test_part("sydney", n)) for n in range(4)]
    clean = [evaluated(*fold) for fold in folds]
    f1 = statistics.mean(x.weighted_f1 for x in clean)
    row = [f"F1 {f1:.3f}"]
    for fault in CORRUPTIONS:
        found = statistics.mean(evaluated(*fold, fault).weighted_f1 for fold in folds)
        row.append(marked(f"{found:.3f}", fault == "strays" and f1 - found > MOST_LOSS[fault]))
    return [*row, f"{statistics.mean(x.calibration_error for x in clean):.3f}"]


def unknown_row(engine: Engine) -> Row:
    """ModelNet40's other 30 classes are the unknown objects."""
    forty = test_part("modelnet40_points")
    others = forty.subset(~np.isin(forty.class_names, engine.labels)[forty.labels])
    own, unknown = (
        probabilities(class_scores(engine, x.clouds)).max(1)
        for x in (test_part("modelnet10_points"), others)
    )
    stored = unknown_below(engine)
    at_stored = [f"{np.mean(own >= stored):.1%}", f"{np.mean(unknown < stored):.1%}"]
    return [f"{np.mean(unknown < np.quantile(own, 0.1)):.1%}", *(at_stored if stored else ["", ""])]


def print_table(header: Row, rows: Iterator[Row]) -> None:
    print(f"| {' | '.join(header)} |\n|---|{'--:|' * (len(header) - 1)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", help="default: the shipped classifiers' names")
    parser.add_argument("--votes", type=int, nargs="+", default=[1, 4])
    arguments = parser.parse_args()
    runs = arguments.runs or [
        name
        for name in pretrained.names()
        if "modelnet" in name or (RUNS / f"{name}.fold0").is_dir()
    ]
    cases = [(run, votes) for run in runs for votes in arguments.votes]

    def fault_row(run: str, votes: int) -> Row:
        if run.endswith("sydney"):
            return sydney_row(run, votes)
        name = "modelnet10" if "modelnet10" in run else "modelnet40"
        return modelnet_row(Engine(engine_of(run, votes)), name)

    print_table(
        [
            "Model",
            "Votes",
            "Clean",
            "Five strays",
            "Any heading",
            "40% hidden",
            "Calibration error",
        ],
        ([run, str(votes), *fault_row(run, votes)] for run, votes in cases),
    )
    print_table(
        [
            *("Model", "Votes", "Unknown objects rejected, keeping 90% of its own"),
            *("Its own kept, at its stored threshold", "Unknown objects rejected there"),
        ],
        (
            [run, str(votes), *unknown_row(Engine(engine_of(run, votes)))]
            for run, votes in cases
            if "modelnet10" in run
        ),
    )


if __name__ == "__main__":
    main()
