"""edge3d inspect"""

from argparse import Namespace
from typing import Any, cast

from edge3d import pretrained
from edge3d.cli.output import print_json, print_layers
from edge3d.errors import explained
from edge3d.files import read_bytes
from edge3d.manifest import Manifest
from edge3d.runtime.plan_file import read_plan
from edge3d.terminal import format_bytes, say


def main(arguments: Namespace) -> None:
    path, _ = pretrained.resolve(arguments.path)
    data = read_bytes(path)
    report: dict[str, Any]
    if Manifest.is_in(data) or path.suffix == ".plan":
        manifest = Manifest.find(read_plan(path), str(path))
        report = {"kind": "engine", "file_bytes": len(data)} | vars(manifest)
    else:
        report = {"kind": "model", "file_bytes": len(data)} | _describe_model(arguments.path)
    if arguments.json:
        print_json(report)
        return
    layers = cast(list[Any], report.pop("layers", []))
    for key, value in report.items():
        if value is not None:
            say(f"{key.removesuffix('_bytes').replace('_', ' '):16} {_as_text(key, value)}")
    if layers:
        say("\nWith --int1:" if any(layer.is_packed for layer in layers) else "")
        print_layers(layers)


def _describe_model(path: str) -> dict[str, Any]:
    from edge3d.compiler.lowering import canonicalize, list_layers
    from edge3d.compiler.model_file import ModelFile, upgraded
    from edge3d.compiler.pipeline import Pipeline
    from edge3d.compiler.target import Precision, Target
    from edge3d.graph.memory import weight_bytes
    from edge3d.graph.ports import input_ports, output_ports

    file = ModelFile.open(path)
    with explained(f"cannot read {path}", "Check that it is a valid ONNX model."):
        model = upgraded(file.proto)
        pipeline = Pipeline(model, Target(None, Precision.INT1))
        canonicalize(pipeline, find_binary=True)
        return {
            "inputs": input_ports(model.graph),
            "outputs": output_ports(model.graph),
            "labels": file.labels,
            "opsets": {entry.domain or "onnx": entry.version for entry in file.proto.opset_import},
            "nodes": len(file.proto.graph.node),
            "weight_bytes": weight_bytes(model.graph),
            "layers": list_layers(pipeline),
        }


def _as_text(key: str, value: Any) -> str:
    if key.endswith("_bytes"):
        return format_bytes(value)
    if isinstance(value, dict):
        value = [f"{name} {item}" for name, item in value.items()]
    return (
        ", ".join(map(str, value))
        if isinstance(value, list)
        else str(getattr(value, "path", value))
    )
