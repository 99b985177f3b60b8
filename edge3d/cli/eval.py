"""edge3d eval"""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from edge3d import pretrained
from edge3d.cli.options import Data, EnginePath, Fold, Json, Threads
from edge3d.cli.output import print_json
from edge3d.errors import Error
from edge3d.files import refuse_overwriting
from edge3d.terminal import say, table, track

if TYPE_CHECKING:
    from edge3d.runtime.engine import Engine
    from edge3d_train.data import Dataset


def eval(
    engine_path: EnginePath,
    data: Data,
    fold: Fold = None,
    held_out: Annotated[
        bool, typer.Option("--held-out", help="The model has seen none of this data.")
    ] = False,
    confusion: Annotated[
        str | None, typer.Option(metavar="PICTURE", help="Draw a classifier's confusion matrix.")
    ] = None,
    corrupt: Annotated[
        Literal["strays", "heading", "hidden"] | None,
        typer.Option(help="Add stray points to a classifier's clouds, turn them, or hide a part."),
    ] = None,
    threads: Threads = 1,
    json: Json = False,
) -> None:
    """Score an engine on a data set's test split."""
    from edge3d.runtime.engine import Engine
    from edge3d.tasks import task_of
    from edge3d.tasks.corruptions import corrupted
    from edge3d.tasks.feeding import fields_of
    from edge3d_train.data import load

    engine = Engine(engine_path, threads)
    task, manifest = task_of(engine), engine.manifest
    if (confusion or corrupt) and task != "classify":
        raise Error("--confusion and --corrupt are only for a classifier. Leave them out.")
    if confusion:
        refuse_overwriting(confusion, [engine_path, data])
    shipped_name = manifest.source.path if manifest.source.is_shipped else ""
    seen = manifest.training_splits or pretrained.training_splits(shipped_name)
    held_out |= bool(shipped_name) and fold is None  # It has seen no user's files.
    fields = fields_of(manifest.inputs)
    if corrupt == "heading" and "normal_x" in fields:
        raise Error("--corrupt heading would not turn this model's normals. Leave it out.")
    test = load(data, with_parts=task == "segment", fields=fields).for_scoring(fold, seen, held_out)
    if task == "detect":
        _detection(engine, test, json)
    elif test.scenes is not None:
        raise Error("this data has boxes, and the engine is no detector. Give it labelled clouds.")
    elif task == "segment":
        _segmentation(engine, test, json)
    else:
        test = replace(test, clouds=corrupted(test.clouds, corrupt)) if corrupt else test
        _classification(engine, test, confusion, json)


def _detection(engine: "Engine", test: "Dataset", json: bool) -> None:
    from edge3d.tasks.detect.sweeps import evaluate

    results = evaluate(engine, test.labelled_sweeps())
    if json:
        print_json({"count": len(test), "average_precision": results})
        return
    rows = [
        (x.label, x.difficulty, x.objects, x.overlap, f"{100 * x.in_3d:.1f}", f"{100 * x.bev:.1f}")
        for x in results
    ]
    table(("class", "difficulty", "objects", "IoU", "3D AP", "BEV AP"), rows, text_columns=2)
    say(f"\n{len(test)} sweeps: average precision at 40 recalls, by KITTI's rules")


def _segmentation(engine: "Engine", test: "Dataset", json: bool) -> None:
    from edge3d.tasks.segment import segment, segmentation_scores, shape_iou

    test = test.with_parts_named(engine.labels) if engine.labels else test
    parts, other_parts = test.part_names(), "Give the data set that it was trained on."
    ious = []
    for cloud, truth, label in zip(
        track(test.clouds, "Segmenting"), test.parts or (), test.labels, strict=True
    ):
        found = segment(engine, cloud, test.class_names[label])
        if (count := found.scores.shape[1]) != len(parts):
            raise Error(f"the engine scores {count} parts, not {len(parts)}. {other_parts}")
        ious.append(shape_iou(truth, found.scores[found.nearest], test.parts_of(label)))
    report = segmentation_scores(ious, test.labels, test.class_names)
    if json:
        print_json(report)
        return
    table(("category", "mIoU"), [(name, f"{iou:.2%}") for name, iou in report.categories.items()])
    say(
        f"\n{report.count} shapes: instance mIoU {report.instance_miou:.2%}, "
        f"category mIoU {report.category_miou:.2%}"
    )


def _classification(engine: "Engine", test: "Dataset", picture: str | None, json: bool) -> None:
    from edge3d.tasks.classify import evaluate
    from edge3d.tasks.confusion_picture import save_confusion

    names = engine.labels or test.class_names
    report = evaluate(engine, test.clouds, [test.class_names[x] for x in test.labels], names)
    if picture:
        save_confusion(picture, report.confusion, names)
    if json:
        print_json(report)
        return
    rows = [(x.name, x.count, f"{x.accuracy:.2%}", f"{x.f1:.3f}") for x in report.classes]
    table(("class", "clouds", "accuracy", "F1"), rows)
    say(
        f"\n{report.count} clouds: accuracy {report.accuracy:.2%}, mean per class "
        f"{report.mean_class_accuracy:.2%}, weighted F1 {report.weighted_f1:.3f}"
    )
    say(f"Expected calibration error: {report.calibration_error:.3f}")
    if report.unknown_below:
        rest = report.known_accuracy
        say(
            f"Unknown, below a probability of {report.unknown_below:.1%}: "
            f"{report.unknown_share:.1%} of the clouds"
            + ("" if rest is None else f". Accuracy on the rest: {rest:.2%}")
        )
