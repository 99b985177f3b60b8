"""edge3d inspect"""

from typing import Annotated, Any

import typer

from edge3d import pretrained
from edge3d.cli.options import Json
from edge3d.cli.output import print_json, print_layers
from edge3d.files import read_bytes
from edge3d.manifest import Manifest, Port
from edge3d.terminal import format_bytes, say


def inspect(
    name: Annotated[
        str, typer.Argument(metavar="MODEL_OR_ENGINE", help="A file, or a shipped model's name.")
    ],
    json: Json = False,
) -> None:
    """Describe a model or an engine."""
    from edge3d.runtime.plan_file import read_plan

    path, _ = pretrained.resolve(name)
    data = read_bytes(path)
    report: dict[str, Any]
    if Manifest.is_in(data) or path.suffix == ".plan":
        manifest = Manifest.find(read_plan(path), str(path))
        report = {"kind": "engine", "file_bytes": len(data)} | vars(manifest)
    else:
        report = {"kind": "model", "file_bytes": len(data)} | _describe_model(name)
    if json:
        print_json(report)
        return
    layers: Any = report.pop("layers", [])
    for key, value in report.items():
        if value not in (None, [], {}):
            say(f"{key.removesuffix('_bytes').replace('_', ' '):16} {_as_text(key, value)}")
        if key == "inputs" and isinstance(value, list):
            for port in value:
                _print_details(port)
    if layers:
        say("\nWith --int1:" if any(layer.is_packed for layer in layers) else "")
        print_layers(layers)


def _print_details(port: Port) -> None:
    details = {"layout": port.layout and f"[{', '.join(port.layout)}]"}
    if port.is_cloud:
        details |= {
            "fields": ", ".join(port.fields),
            "units": port.units or ("any" if port.is_centred else "those of its training data"),
            "absent rows": "ignored" if port.absent_rows_safe else "not ignored: do not pad",
            "preprocessing": ", then ".join(port.preprocessing) or "none",
        }
    if port.categories:
        details["categories"] = ", ".join(port.categories)
    if port.bounds:
        spans = zip("xyz", *port.bounds, strict=True)
        details["looks at"] = ", ".join(f"{axis} {low:g} to {high:g}" for axis, low, high in spans)
    for key, text in details.items():
        if text:
            say(f"  {key:14} {port.name}: {text}")


def _describe_model(name: str) -> dict[str, Any]:
    from edge3d.compiler.lowering import canonicalize, list_layers
    from edge3d.compiler.model_file import ModelFile, task_for, upgraded
    from edge3d.compiler.pipeline import Pipeline
    from edge3d.compiler.target import Precision, Target
    from edge3d.graph.memory import weight_bytes
    from edge3d.graph.ports import input_ports, output_ports

    file = ModelFile.open(name).validated()
    pipeline = Pipeline(upgraded(file.proto), Target(None, Precision.INT1))
    canonicalize(pipeline, find_binary=True)
    graph, described = pipeline.model.graph, file.description
    return {
        "inputs": described.explain(input_ports(graph)),
        "outputs": output_ports(graph),
        **{x: y for x, y in vars(described).items() if x not in ("fields", "categories")},
        "task": task_for(described.task, output_ports(graph)),
        "opsets": {entry.domain or "onnx": entry.version for entry in file.proto.opset_import},
        "nodes": len(file.proto.graph.node),
        "weight_bytes": weight_bytes(graph),
        "layers": list_layers(pipeline),
    }


def _as_text(key: str, value: Any) -> str:
    if key.endswith("_bytes"):
        return format_bytes(value)
    if isinstance(value, dict):
        value = [f"{name} {item}" for name, item in value.items()]
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return str(getattr(value, "path", value))
