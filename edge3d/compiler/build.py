"""From model.onnx to engine.plan."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import edge3d
from edge3d import backends, pretrained
from edge3d.backends.base import Backend, ShapeRange, Shapes
from edge3d.checking.cases import users_files, users_items
from edge3d.checking.compare import NOTHING_CHECKED, Comparison
from edge3d.checking.inputs import check_shapes
from edge3d.checking.int8_error import USUAL_LIMIT, Int8Comparison
from edge3d.checking.verify import verify, verify_int8
from edge3d.compiler.lowering import Layer, Lowered, lower
from edge3d.compiler.model_file import ModelFile, task_for
from edge3d.compiler.passes.precision.int8.quantize import Quantizer
from edge3d.compiler.pipeline import PassReport
from edge3d.compiler.target import Precision, Target
from edge3d.errors import Error, explained
from edge3d.files import StrPath, refuse_overwriting
from edge3d.graph.memory import activation_bytes, weight_bytes
from edge3d.graph.ports import output_ports
from edge3d.manifest import Manifest, Source
from edge3d.runtime.engine import Engine
from edge3d.terminal import note


@dataclass(frozen=True)
class BuildReport:
    path: str
    backend: str
    file_bytes: int
    layers: list[Layer]
    check: Comparison | Int8Comparison
    advice: str | None
    passed_over: dict[str, str]  # Why "auto" left each back end that works here but not on this.
    passes: list[PassReport] = field(repr=False)


def build(
    model: StrPath,
    output: StrPath = "engine.plan",
    *,
    int1: bool = False,
    int8: bool = False,
    int8_error: float = USUAL_LIMIT,
    fp16: bool = False,
    backend: str = "auto",
    inputs: StrPath | None = None,
    clouds: Mapping[str, str] | None = None,
    fields: Mapping[str, Sequence[str]] | None = None,
    categories: Mapping[str, Sequence[str]] | None = None,
    threads: int = 1,
    min_shapes: Shapes | None = None,
    opt_shapes: Shapes | None = None,
    max_shapes: Shapes | None = None,
    debug_folder: StrPath | None = None,
) -> BuildReport:
    """Builds an engine, compares it with the model, and only then writes it.

    Args:
        model: an ONNX file, or a shipped model's name.
        int1: run binary layers on packed bits.
        int8: run float layers on 8-bit integers, calibrated on `inputs`.
        int8_error: how far that may move an output: its root-mean-square error over its standard
            deviation, on those of `inputs` that are held out. Layers stay float to keep within it.
        fp16: run float layers in float16.
        backend: "auto" takes the first that can run this model here.
        inputs: a file or a folder of real data, to compare on as well.
        clouds: by input name, "BNC" or "BCN", where the graph does not show a cloud's layout.
        fields, categories: by input name, what its channels or its choices are called.
        threads: for the comparison. An engine's threads are chosen when it is loaded.
        min_shapes, opt_shapes, max_shapes: by input name, the range that a TensorRT plan takes.
            The comparison runs around `opt_shapes` on every back end.
        debug_folder: where to save the graph after each pass.
    """
    if int8 and inputs is None:
        raise Error(
            "--int8 must see real data, to learn the range of each layer's values: made-up inputs "
            "would clip them. Give a folder of 16 or more typical inputs with --inputs."
        )
    source, path = ModelFile.open(model).validated(), Path(output)
    source.restate(fields=fields, categories=categories)
    debug = None if debug_folder is None else Path(debug_folder)
    if debug and debug.resolve() == source.path.resolve().parent:
        raise Error(f"the saved graphs could overwrite {model}. Choose another folder for them.")
    shapes = ShapeRange(min_shapes or {}, opt_shapes or {}, max_shapes or {})

    def engine_for(
        target: Target, quantizer: Quantizer | None = None
    ) -> tuple[Lowered, bytes, Engine]:
        lowered = lower(
            source.proto, target, layouts=clouds, quantizer=quantizer, debug_folder=debug
        )
        with explained(f"the {target.backend} back end cannot build {model}"):
            plan = make_plan(lowered, source, path.parent, shapes)
        return lowered, plan, Engine.from_plan(plan, threads)

    def attempt(chosen: Backend) -> tuple[Lowered, bytes, Comparison | Int8Comparison]:
        target = Target(chosen.name, Precision.of(int1=int1, fp16=fp16))
        lowered, plan, engine = engine_for(target)
        check = verify(engine, source.reference, shapes=opt_shapes, inputs=None if int8 else inputs)
        # The float engine comes first, because int8's own error would hide a fault in any rewrite.
        if not int8 or inputs is None or check.fault not in (None, NOTHING_CHECKED):
            return lowered, plan, check
        items = users_items(engine.manifest.inputs, inputs, engine.runner.nearest_shape)
        quantizer = Quantizer(items, int8_error, threads)
        lowered, plan, quantized = engine_for(target, quantizer)
        return lowered, plan, verify_int8(quantized, engine, quantizer.held_out)

    passed_over = {}
    for chosen in backends.candidates(backend, is_binary=int1 and not fp16):
        for written in chosen.files_of(path):
            refuse_overwriting(written, [*source.files, *users_files(inputs)])
        try:
            lowered, plan, check = attempt(chosen)
            break
        except Error as error:
            if chosen.name in (backend, backends.NAMES[-1]):
                raise
            passed_over[chosen.name] = str(error)
    for name, reason in passed_over.items():
        note(f"Passed over the {name} back end: {reason}")

    if check.fault == NOTHING_CHECKED:
        raise Error(f"the engine was not saved: {check}.")
    if not check.passed:
        flag = "--int8" if isinstance(check, Int8Comparison) else "--fp16" * fp16
        remedy = f"Build it without {flag}." if flag else "Please report this, with the model."
        raise Error(f"the engine differs from the model, so it was not saved: {check}. {remedy}")
    chosen.save(plan, path)
    advice = chosen.advice(plan, path)
    return BuildReport(
        str(path),
        chosen.name,
        len(plan),
        lowered.layers,
        check,
        advice,
        passed_over,
        lowered.passes,
    )


def make_plan(
    lowered: Lowered,
    source: ModelFile,
    folder: Path,
    shapes: ShapeRange,
) -> bytes:
    """`folder` is where the engine will be saved."""
    graph, backend = lowered.model.graph, backends.named(lowered.target.backend or "onnxruntime")
    packed = sum(layer.is_packed for layer in lowered.layers)
    relative = os.path.relpath(source.path.resolve(), folder.resolve())
    int8_layers = sum(layer.is_int8 for layer in lowered.layers)
    outputs, described = output_ports(graph), source.description
    manifest = Manifest(
        backend=backend.name,
        int1=packed > 0,
        fp16=Precision.FP16 in lowered.target.precision,
        inputs=described.explain(lowered.inputs),
        outputs=outputs,
        task=task_for(described.task, outputs),
        labels=described.labels,
        training_splits=described.training_splits,
        settings=described.settings,
        source=Source(source.shipped_name or relative, bool(source.shipped_name), source.sha256),
        versions={"edge3d": edge3d.__version__} | backend.versions(),
        binary_layers=packed,
        float_layers=len(lowered.layers) - packed - int8_layers,
        is_exact=lowered.is_exact,
        weight_bytes=weight_bytes(graph),
        activation_bytes=activation_bytes(graph),
        int8=int8_layers > 0,
        int8_layers=int8_layers,
        int8_error=lowered.int8_error,
    )
    for given in (shapes.smallest, shapes.usual, shapes.largest):
        check_shapes(manifest.inputs, given)
    return backend.build(lowered.model, manifest, shapes)


def source_path(engine_path: StrPath, manifest: Manifest) -> Path:
    source = manifest.source
    if source.is_shipped:
        return pretrained.path_of(source.path)
    return Path(engine_path).resolve().parent / source.path


def engine_files(engine_path: StrPath, manifest: Manifest) -> list[Path]:
    """The plan, and all that it needs to be checked or built again."""
    model = source_path(engine_path, manifest)
    files = [*backends.named(manifest.backend).files_of(Path(engine_path)), model]
    with suppress(Error):
        files += ModelFile.open(model).data_files
    return files


def open_source(engine_path: StrPath, manifest: Manifest, given: StrPath | None) -> ModelFile:
    """`given`, or else the model that the engine names, provided that it has not changed."""
    if given is not None:
        model = ModelFile.open(given)
        names = [value.name for value in model.proto.graph.input]
        if any(port.name not in names for port in manifest.inputs):
            raise Error(f"{given} has other inputs than the engine. Give the engine's own model.")
        return model
    source, path = manifest.source, source_path(engine_path, manifest)
    if not source.is_shipped and not path.is_file():
        raise Error(f"the engine's source model, {source.path}, is gone. Name it with --model.")
    model = ModelFile.open(source.path if source.is_shipped else path)
    if model.sha256 != source.sha256:
        raise Error(
            f"{source.path} has changed since the engine was built. Build the engine again, or "
            "name a model with --model."
        )
    return model
