"""edge3d eval"""

from argparse import Namespace

import numpy as np

from edge3d.cli.output import print_json
from edge3d.errors import Error
from edge3d.runtime.engine import Engine
from edge3d.tasks.classify import class_scores, is_segmenter, segment
from edge3d.tasks.confusion_picture import save_confusion
from edge3d.tasks.metrics import classification_scores, segmentation_scores, shape_iou
from edge3d.terminal import say, table, track
from edge3d_train import data


def main(arguments: Namespace) -> None:
    engine = Engine(arguments.engine, arguments.threads)
    test = data.load(arguments.data).test_part(arguments.fold)
    (_segmentation if is_segmenter(engine) else _classification)(engine, test, arguments)


def _segmentation(engine: Engine, test: data.Dataset, arguments: Namespace) -> None:
    if arguments.confusion:
        raise Error("only a classifier has a confusion matrix. Leave --confusion out.")
    if test.part_names() != engine.labels:
        raise Error("the engine knows other parts. Give the data set that it was trained on.")
    ious = []
    for cloud, truth, label in zip(
        track(test.clouds, "Segmenting"), test.parts or (), test.labels, strict=True
    ):
        found = segment(engine, cloud)
        ious.append(shape_iou(truth, found["scores"][found["nearest"]], test.parts_of(label)))
    report = segmentation_scores(ious, test.labels, test.class_names)
    if arguments.json:
        print_json(report)
        return
    table(("category", "mIoU"), [(name, f"{iou:.2%}") for name, iou in report.categories.items()])
    say(
        f"\n{report.count} shapes: instance mIoU {report.instance_miou:.2%}, "
        f"category mIoU {report.category_miou:.2%}"
    )


def _classification(engine: Engine, test: data.Dataset, arguments: Namespace) -> None:
    names = engine.labels or test.class_names
    truth = _labels_by_name(test, names)
    scores = class_scores(engine, test.clouds)
    if scores.shape[1] != len(names):
        raise Error(
            f"the engine scores {scores.shape[1]} classes and the data has {len(names)}. "
            "Give the data set that it was trained on."
        )
    report = classification_scores(truth, scores.argmax(1), names)
    if arguments.confusion:
        save_confusion(arguments.confusion, report.confusion, names)
    if arguments.json:
        print_json(report)
        return
    rows = [(x.name, x.count, f"{x.accuracy:.2%}", f"{x.f1:.3f}") for x in report.classes]
    table(("class", "clouds", "accuracy", "F1"), rows)
    say(
        f"\n{report.count} clouds: accuracy {report.accuracy:.2%}, mean per class "
        f"{report.mean_class_accuracy:.2%}, weighted F1 {report.weighted_f1:.3f}"
    )


def _labels_by_name(test: data.Dataset, names: list[str]) -> np.ndarray:
    """The data may hold only some of the engine's classes, and so number them differently."""
    true_names = [test.class_names[label] for label in test.labels]
    if unknown := sorted(set(true_names) - set(names)):
        raise Error(
            f"the engine does not know the classes {', '.join(unknown[:5])}. "
            f"Give data with only these: {', '.join(names)}."
        )
    return np.array([names.index(name) for name in true_names])
