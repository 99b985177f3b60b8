"""From model.onnx to engine.plan."""

import os
from dataclasses import dataclass
from pathlib import Path

import edge3d
from edge3d import backends
from edge3d.backends.base import ShapeRange, Shapes
from edge3d.checking.compare import Comparison, verify
from edge3d.checking.inputs import check_shapes
from edge3d.compiler.lowering import Layer, Lowered, lower
from edge3d.compiler.model_file import ModelFile
from edge3d.compiler.target import Precision, Target
from edge3d.errors import Error, explained
from edge3d.files import StrPath, refuse_overwriting
from edge3d.graph.memory import activation_bytes, weight_bytes
from edge3d.graph.ports import output_ports
from edge3d.manifest import Manifest, Source
from edge3d.runtime.engine import Engine


@dataclass(frozen=True)
class BuildReport:
    path: str
    backend: str
    file_bytes: int
    layers: list[Layer]
    check: Comparison
    advice: str | None


def build(
    model: StrPath,
    output: StrPath = "engine.plan",
    *,
    int1: bool = False,
    fp16: bool = False,
    backend: str = "auto",
    threads: int = 1,
    min_shapes: Shapes | None = None,
    opt_shapes: Shapes | None = None,
    max_shapes: Shapes | None = None,
) -> BuildReport:
    """Builds an engine, compares it with the model, and only then writes it.

    Args:
        model: an ONNX file, or a shipped model's name.
        int1: run binary layers on packed bits.
        fp16: run float layers in float16.
        backend: "auto" takes the first that works here.
        threads: for the comparison. An engine's threads are chosen when it is loaded.
        min_shapes, opt_shapes, max_shapes: by input name, the range that a TensorRT plan takes.
            The comparison runs at `opt_shapes` on every back end.
    """
    source, path = ModelFile.open(model), Path(output)
    refuse_overwriting(source.path, path)
    chosen = backends.choose(backend)
    shapes = ShapeRange(min_shapes or {}, opt_shapes or {}, max_shapes or {})
    with explained(f"cannot build {model}", "Check that it is a valid ONNX model."):
        lowered = lower(source.proto, Target(chosen.name, Precision.of(int1=int1, fp16=fp16)))
        plan = make_plan(lowered, source, path.parent, shapes)

    engine = Engine.from_plan(plan, threads)
    check = verify(engine, source.proto, shapes=opt_shapes)
    if not check.passed:
        remedy = "Build it without --fp16." if fp16 else "Please report this, with the model."
        raise Error(f"the engine differs from the model, so it was not saved: {check}. {remedy}")
    chosen.save(plan, path)
    advice = chosen.advice(path, engine.manifest)
    return BuildReport(str(path), chosen.name, len(plan), lowered.layers, check, advice)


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
    manifest = Manifest(
        backend=backend.name,
        int1=packed > 0,
        fp16=Precision.FP16 in lowered.target.precision,
        inputs=lowered.inputs,
        outputs=output_ports(graph),
        labels=source.labels,
        source=Source(source.shipped_name or relative, bool(source.shipped_name), source.sha256),
        versions={"edge3d": edge3d.__version__} | backend.versions(),
        binary_layers=packed,
        float_layers=len(lowered.layers) - packed,
        is_exact=lowered.is_exact,
        weight_bytes=weight_bytes(graph),
        activation_bytes=activation_bytes(graph),
    )
    for given in (shapes.smallest, shapes.usual, shapes.largest):
        check_shapes(manifest.inputs, given)
    return backend.build(lowered.model, manifest, shapes)


def open_source(engine_path: StrPath, manifest: Manifest, given: StrPath | None) -> ModelFile:
    """`given`, or else the model that the engine names, provided that it has not changed."""
    if given is not None:
        model = ModelFile.open(given)
        names = [value.name for value in model.proto.graph.input]
        if any(port.name not in names for port in manifest.inputs):
            raise Error(f"{given} has other inputs than the engine. Give the engine's own model.")
        return model
    source = manifest.source
    path = source.path if source.is_shipped else Path(engine_path).resolve().parent / source.path
    if not source.is_shipped and not Path(path).is_file():
        raise Error(f"the engine's source model, {source.path}, is gone. Name it with --model.")
    model = ModelFile.open(path)
    if model.sha256 != source.sha256:
        raise Error(
            f"{source.path} has changed since the engine was built. Build the engine again, or "
            "name a model with --model."
        )
    return model
