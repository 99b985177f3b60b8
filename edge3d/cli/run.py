"""edge3d run"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from edge3d.cli import options
from edge3d.cli.output import print_json, print_json_line
from edge3d.errors import Error
from edge3d.files import refuse_overwriting
from edge3d.terminal import note, say, table, track

if TYPE_CHECKING:
    from edge3d.cli.results import Result, Results

_HOPELESS = 10  # Frames refused in a row at a drive's start. The rest would fare no better.
_ENDINGS = {"segment": ".parts.ply", None: ".outputs.npz"}  # Of the files that a task writes.


def run(
    engine_path: options.EnginePath,
    files: Annotated[
        list[str],
        typer.Argument(metavar="FILE...", help="Clouds, meshes, bags or folders of sweeps."),
    ],
    top: Annotated[int, options.count_option("Classes to show.")] = 3,
    output: Annotated[
        str | None, options.output_option("DIR", "For a segmenter's PLY files, or raw outputs.")
    ] = None,
    picture: Annotated[
        str | None, typer.Option(metavar="FILE", help="Draw a detector's first scene from above.")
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
    """Label clouds or find the objects in sweeps. A bag or a folder gives a JSON line a frame."""
    from edge3d.cli.results import Results
    from edge3d.io.frames import holds_frames
    from edge3d.runtime.engine import Engine
    from edge3d.tasks.feeding import read_arrays, read_cloud, takes_clouds

    engine = Engine(engine_path, threads)
    results = Results(engine, min_score, category, picture)
    if picture:
        if engine.task != "detect" or len(files) > 1:
            raise Error("--picture draws one sweep of a detector. Give one file, or leave it out.")
        refuse_overwriting(picture, [engine_path, *files])
    has_drives = any(map(holds_frames, files))
    # A drive's thousands of files are written only on request.
    ending = _ENDINGS.get(engine.task) if output is not None or not has_drives else None
    outputs = _output_paths(files, ending, output or ".", engine_path) if ending else {}
    how = {"layout": layout, "columns": columns, "topic": topic, "intensity_max": intensity_max}
    if has_drives:
        if faults := sum(_run_drive(results, file, outputs.get(file), how) for file in files):
            raise Error(f"{faults} of the frames, named above, gave no result. The rest are whole.")
        return
    found: list[Result] = []
    ports = engine.manifest.inputs
    takes_arrays = engine.task in ("classify", None) and not takes_clouds(ports)
    for file in track(files, "Running"):
        results.start_recording()
        if takes_arrays and (feeds := read_arrays(ports, Path(file))):
            result = results.of_arrays(feeds, file, outputs.get(file))
        else:
            result = results.of(read_cloud(ports, file, **how), file, outputs.get(file))
        found.append({"file": file} | result)
    if json:
        print_json(found)
    elif engine.task == "detect":
        _print_boxes(found)
    elif engine.task == "segment":
        _print_parts(found)
    elif engine.task == "classify":
        _print_classes(found, top)
    else:
        for result in found:
            say(f"{result['file']}: the engine states no task, so wrote {result['output']}")
            table(("output", "shape"), result["shapes"].items(), text_columns=2)


def _run_drive(results: "Results", path: str, output: Path | None, how: dict[str, Any]) -> int:
    """Gives the number of frames that were damaged or refused."""
    from edge3d.io import without_missing_returns
    from edge3d.io.frames import read_frames
    from edge3d.tasks.feeding import fields_of

    faults = answers = 0

    def report(error: Error) -> None:
        nonlocal faults
        faults += 1
        if faults == _HOPELESS and not answers:
            raise Error(f"none of the first {faults} frames of {path} gave a result: {error}")
        note(str(error))

    results.start_recording()
    fields = fields_of(results.engine.manifest.inputs)
    frames = read_frames(path, fields=fields, on_damage=report, **how)
    for frame in track(frames, f"Running {Path(path).name}", frames.count):
        name = f"frame {frame.index} of {path}"
        written = output and _numbered(output, frame.index)
        try:
            result = results.of(without_missing_returns(frame.points), name, written)
        except Error as error:
            report(error if name in str(error) else Error(f"{name}: {error}"))
            continue
        answers += 1
        place = {"file": frame.file, "frame": frame.index, "frame_id": frame.frame_id}
        print_json_line(place | {"stamp": frame.stamp, "stamp_ns": frame.stamp_ns} | result)
    if not answers and not faults:
        raise Error(f"{path} has no frame with a point in it. Check how it was recorded.")
    return faults


def _numbered(path: Path, index: int) -> Path:
    stem, kind, suffix = path.name.rsplit(".", 2)
    return path.with_name(f"{stem}.{index:06}.{kind}.{suffix}")


def _output_paths(
    files: Sequence[str], ending: str, folder: str, engine_path: str
) -> dict[str, Path]:
    paths = {file: Path(folder, f"{Path(file).absolute().stem}{ending}") for file in files}
    written = {path.resolve() for path in paths.values()}
    if len(written) < len(paths) or any(Path(file).resolve() in written for file in paths):
        raise Error("two of these files would share an output. Run them with different -o folders.")
    if any(Path(file).resolve() == Path(folder).resolve() for file in files):
        raise Error(f"the results would land among the sweeps in {folder}. Choose another -o.")
    for path in written:
        refuse_overwriting(path, [engine_path])
    return paths


def _print_classes(results: Sequence["Result"], top: int) -> None:
    rows = []
    for result in results:
        best = list(result["scores"].items())[:top]
        # Where the answer is "unknown", the best class is only a runner-up.
        others = [f"{name} {share:.1%}" for name, share in best if name != result["label"]]
        rows.append((result["file"], result["label"], f"{best[0][1]:.1%}", ", ".join(others)))
    table(("file", "label", "score", "then"), rows, text_columns=4)


def _print_boxes(results: Sequence["Result"]) -> None:
    def row(label: str, score: float, centre: list[float], size: list[float], yaw: float) -> Any:
        return [label, *(f"{value:.2f}" for value in (score, *centre, *size, yaw))]

    for result in results:
        say(f"{result['file']}: {len(result['boxes'])} found, in metres and radians")
        if result["boxes"]:
            columns = ("label", "score", "x", "y", "z", "length", "width", "height", "yaw")
            table(columns, [row(**box) for box in result["boxes"]])


def _print_parts(results: Sequence["Result"]) -> None:
    rows = [
        (x["file"], x["output"], ", ".join(f"{name}: {n}" for name, n in x["parts"].items()))
        for x in results
    ]
    table(("file", "wrote", "points in each part"), rows, text_columns=3)
