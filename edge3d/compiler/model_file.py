"""model.onnx: the portable format, which any ONNX Runtime runs without edge3d's library."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

import onnx
import onnx_ir as ir
from onnx_ir.passes.common import RemoveInitializersFromInputsPass

from edge3d import pretrained
from edge3d.compiler.passes.canonical import expand_qonnx
from edge3d.compiler.pipeline import Pipeline
from edge3d.compiler.target import PORTABLE
from edge3d.errors import Error, explained
from edge3d.files import StrPath, read_bytes
from edge3d.manifest import Manifest
from edge3d.ops.schema import DOMAIN, OPSET

# What JetPack 6's ONNX Runtime reads.
IR_VERSION = 9
ONNX_OPSET = 18

_LABELS_KEY = "edge3d.labels"


@dataclass(frozen=True)
class ModelFile:
    path: Path
    shipped_name: str | None
    sha256: str
    proto: onnx.ModelProto  # With any external data read in, and QONNX written out.

    @classmethod
    def open(cls, path_or_name: StrPath) -> "ModelFile":
        path, shipped_name = pretrained.resolve(path_or_name)
        data = read_bytes(path)
        if Manifest.is_in(data):
            raise Error(f"{path} is an engine. Give the ONNX model that it was built from.")
        remedy = "`edge3d export` makes one from a checkpoint."
        with explained(f"{path} is not a whole ONNX model", remedy):
            proto = onnx.load_model_from_string(data)
            if not (proto.graph.node and proto.graph.output and proto.opset_import):
                raise ValueError("it has no graph")
        with explained(f"cannot read the weights of {path}", "Keep its data file beside it."):
            onnx.load_external_data_for_model(proto, str(path.parent))
        if any(entry.domain == DOMAIN and entry.version > OPSET for entry in proto.opset_import):
            raise Error(f"{path} was exported by a newer edge3d. Upgrade edge3d to open it.")
        if any(node.domain in expand_qonnx.DOMAINS for node in proto.graph.node):
            with explained(f"cannot read the QONNX operators of {path}"):
                proto = _without_qonnx(proto)
        return cls(path, shipped_name, hashlib.sha256(data).hexdigest(), proto)

    @property
    def labels(self) -> list[str] | None:
        for entry in self.proto.metadata_props:
            if entry.key == _LABELS_KEY:
                with explained(f"the labels in {self.path} are damaged", "Export it again."):
                    return [str(label) for label in json.loads(entry.value)]
        return None


def upgraded(proto: onnx.ModelProto) -> ir.Model:
    """A copy at no less than edge3d's opset."""
    copy = onnx.ModelProto()  # The IR edits its tensors' protos in place.
    copy.CopyFrom(proto)
    imported = {entry.domain: entry.version for entry in proto.opset_import}
    for domain in sorted({node.domain for node in proto.graph.node} - imported.keys() - {""}):
        copy.opset_import.add(domain=domain, version=1)
    if imported.get("", imported.get("ai.onnx", 0)) < ONNX_OPSET:
        copy = onnx.version_converter.convert_version(copy, ONNX_OPSET)
    model = ir.from_proto(copy)
    model.ir_version = max(model.ir_version, 8)
    return model


def _without_qonnx(proto: onnx.ModelProto) -> onnx.ModelProto:
    model = upgraded(proto)
    RemoveInitializersFromInputsPass()(model)
    Pipeline(model, PORTABLE).run(expand_qonnx.expand_qonnx)
    return ir.to_proto(model)


def set_labels(model: ir.Model, labels: list[str]) -> None:
    model.metadata_props[_LABELS_KEY] = json.dumps(labels)
