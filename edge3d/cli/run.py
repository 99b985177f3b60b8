"""edge3d run"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from edge3d.cli import options
from edge3d.cli.output import print_json
from edge3d.errors import Error
from edge3d.files import refuse_overwriting
from edge3d.terminal import note, say, table, track

if TYPE_CHECKING:
    import numpy as np

    from edge3d.runtime.engine import Engine

Clouds = Iterable[tuple[str, "np.ndarray"]]  # Each with its file's name.


def run(
    engine_path: options.EnginePath,
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Clouds, meshes or bags.")],
    top: Annotated[int, options.count_option("Classes to show.")] = 3,
    output: Annotated[str, options.output_option("DIR", "For a segmenter's PLY files.")] = ".",
    picture: Annotated[
        str | None, typer.Option(metavar="FILE", help="Draw a detector's scene from above.")
    ] = None,
    min_score: options.MinScore = 0.6,
    category: options.Category = None,
    layout: options.Layout = None,
    columns: options.Columns = None,
    topic: options.Topic = None,
    intensity_max: options.IntensityMax = None,
    threads: options.Threads = 1,
    json: options.Json = False,
) -> None:
    """Label cloud or mesh files, or find the objects in sweeps."""
    from edge3d.runtime.engine import Engine
    from edge3d.tasks import task_of
    from edge3d.tasks.feeding import check_category, read_cloud

    engine = Engine(engine_path, threads)
    ports = engine.manifest.inputs
    check_category(ports, category)
    how = {"layout": layout, "columns": columns, "topic": topic, "intensity_max": intensity_max}
    clouds = ((file, read_cloud(ports, file, **how)) for file in track(files, "Running"))
    task = task_of(engine)
    if picture:
        if task != "detect" or len(files) > 1:
            raise Error("--picture draws one sweep of a detector. Give one file, or leave it out.")
        refuse_overwriting(picture, [engine_path, *files])
    if task == "detect":
        _detect(engine, clouds, min_score, picture, json)
    elif task == "segment":
        _segment(engine, clouds, _output_paths(files, output, engine_path), category, json)
    else:
        _classify(engine, clouds, top, json)


def _classify(engine: "Engine", clouds: Clouds, top: int, json: bool) -> None:
    from edge3d.tasks.classify import classify

    results, rows = [], []
    for file, points in clouds:
        scores = classify(engine, points)
        (label, score), *others = list(scores.items())[:top]
        results.append({"file": file, "points": len(points), "label": label, "scores": scores})
        runners_up = ", ".join(f"{name} {share:.1%}" for name, share in others)
        rows.append((file, label, f"{score:.1%}", runners_up))
    if json:
        print_json(results)
    else:
        table(("file", "label", "score", "then"), rows, text_columns=4)


def _detect(
    engine: "Engine", clouds: Clouds, min_score: float, picture: str | None, json: bool
) -> None:
    from edge3d.tasks.detect.picture import save_scene
    from edge3d.tasks.detect.sweeps import class_names, detect

    results: list[dict[str, Any]] = []
    for file, points in clouds:
        found = detect(engine, points, file).above(min_score)
        names = class_names(engine, found)
        boxes = [
            {"label": names[label], "score": score, "centre": x[:3], "size": x[3:6], "yaw": x[6]}
            for x, score, label in zip(
                found.boxes.tolist(), found.scores.tolist(), found.labels, strict=True
            )
        ]
        is_full = found.overflow > min_score
        results.append({"file": file, "points": len(points), "boxes": boxes, "is_full": is_full})
        if is_full:
            note(
                f"{file} has more objects than the engine has room for, so some are missing. "
                "Export the model again with a larger --capacity."
            )
        if picture:
            save_scene(picture, points, found, names)
    if json:
        print_json(results)
        return
    for result in results:
        say(f"{result['file']}: {len(result['boxes'])} found, in metres and radians")
        if result["boxes"]:
            columns = ("label", "score", "x", "y", "z", "length", "width", "height", "yaw")
            table(columns, [_box_row(**box) for box in result["boxes"]])


def _box_row(
    label: str, score: float, centre: list[float], size: list[float], yaw: float
) -> list[str]:
    return [label, *(f"{value:.2f}" for value in (score, *centre, *size, yaw))]


def _output_paths(files: Sequence[str], folder: str, engine_path: str) -> dict[str, Path]:
    paths = {file: Path(folder, f"{Path(file).stem}.parts.ply") for file in files}
    written = {path.resolve() for path in paths.values()}
    if len(written) < len(paths) or any(Path(file).resolve() in written for file in paths):
        raise Error("two of these files would share an output. Run them with different -o folders.")
    for path in written:
        refuse_overwriting(path, [engine_path])
    return paths


def _segment(
    engine: "Engine", clouds: Clouds, outputs: dict[str, Path], category: str | None, json: bool
) -> None:
    from edge3d.io.ply import write_coloured
    from edge3d.tasks.segment import segment

    results: list[dict[str, Any]] = []
    rows = []
    for file, points in clouds:
        found, output = segment(engine, points, category), str(outputs[file])
        write_coloured(output, points, found.labels)
        parts = found.part_sizes(engine.manifest.class_names(found.scores.shape[1]))
        results.append({"file": file, "points": len(points), "output": output, "parts": parts})
        rows.append((file, output, ", ".join(f"{name}: {n}" for name, n in parts.items())))
    if json:
        print_json(results)
    else:
        table(("file", "wrote", "points in each part"), rows, text_columns=3)
