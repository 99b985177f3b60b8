"""model.onnx: the portable format, which any ONNX Runtime runs without edge3d's library."""

import functools
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import onnx
import onnx_ir as ir
from onnx import external_data_helper as external_data
from onnx_ir.passes.common import RemoveInitializersFromInputsPass

from edge3d import pretrained
from edge3d.checking.reference import Reference
from edge3d.compiler.passes.canonical import expand_qonnx
from edge3d.compiler.pipeline import Pipeline
from edge3d.compiler.target import PORTABLE
from edge3d.errors import Error, explained
from edge3d.files import StrPath, read_bytes
from edge3d.manifest import TASK_OUTPUTS, Manifest, Port, gives_point_scores, with_meanings
from edge3d.ops.schema import DOMAIN, OPSET

# What JetPack 6's ONNX Runtime reads.
IR_VERSION = 9
ONNX_OPSET = 18


@dataclass(frozen=True)
class Description:
    """What a model says of itself, as JSON in its metadata under `edge3d.<field>`."""

    task: str | None = None
    labels: list[str] | None = None
    training_splits: list[str] = field(default_factory=list)
    settings: dict[str, float] = field(default_factory=dict)  # That its task needs to know.
    # By input name. See `manifest.with_meanings`.
    fields: dict[str, list[str]] = field(default_factory=dict)
    categories: dict[str, list[str]] = field(default_factory=dict)
    defaults: dict[str, int] = field(default_factory=dict)

    def explain(self, inputs: Sequence[Port]) -> list[Port]:
        return with_meanings(inputs, self.fields, self.categories, self.defaults)

    def write_to(self, model: ir.Model) -> None:
        for name in _DESCRIPTION_FIELDS:
            model.metadata_props[f"{DOMAIN}.{name}"] = json.dumps(getattr(self, name))


_DESCRIPTION_FIELDS = [x.name for x in fields(Description)]


def task_for(stated: str | None, outputs: Sequence[Port]) -> str | None:
    """Checks a stated task. With none, a row of scores for each item is a classification."""
    gives_scores = len(outputs[0].shape) == 2 and outputs[0].dtype.startswith("float")
    if stated is None:
        return "classify" if gives_scores else None
    if stated not in TASK_OUTPUTS:
        raise Error(f"there is no task {stated!r}. Choose one of: {', '.join(TASK_OUTPUTS)}.")
    if stated == "segment" and gives_point_scores(outputs):
        return stated
    wanted = TASK_OUTPUTS[stated]
    if not ({port.name for port in outputs} >= set(wanted) if wanted else gives_scores):
        raise Error(
            f"to {stated}, a model must give {', '.join(wanted) or 'scores [batch, classes]'}, "
            f"not {'; '.join(map(str, outputs))}. Change its outputs or its task."
        )
    return stated


@dataclass(frozen=True)
class ModelFile:
    path: Path
    shipped_name: str | None
    sha256: str
    proto: onnx.ModelProto  # With any external data read in, and QONNX written out.
    data_files: Sequence[Path] = ()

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
        data_files = _data_files(proto, path.parent)
        with explained(f"cannot read the weights of {path}", "Keep its data file beside it."):
            onnx.load_external_data_for_model(proto, str(path.parent))
        if any(entry.domain == DOMAIN and entry.version > OPSET for entry in proto.opset_import):
            raise Error(f"{path} was exported by a newer edge3d. Upgrade edge3d to open it.")
        if any(node.domain in expand_qonnx.DOMAINS for node in proto.graph.node):
            with explained(f"cannot read the QONNX operators of {path}"):
                proto = _without_qonnx(proto)
        return cls(path, shipped_name, hashlib.sha256(data).hexdigest(), proto, data_files)

    @property
    def files(self) -> list[Path]:
        return [self.path, *self.data_files]

    @functools.cached_property
    def reference(self) -> Reference:
        with explained(f"ONNX Runtime cannot open {self.path}", "Export the model again."):
            return Reference(self.proto)

    @property
    def is_quantized(self) -> bool:
        """Whether its layers run on 8-bit integers."""
        kinds = {node.op_type for node in self.proto.graph.node}
        return any(
            "Quantize" in x or x.startswith("QLinear") or x.endswith("Integer") for x in kinds
        )

    def validated(self) -> "ModelFile":
        """Raises unless stock ONNX Runtime opens it. After that, a failing pass is our fault."""
        _ = self.reference
        return self

    @functools.cached_property
    def description(self) -> Description:
        stated: dict[str, Any] = {}
        with explained(f"the labels and task in {self.path} are damaged", "Export it again."):
            entries = {entry.key: entry.value for entry in self.proto.metadata_props}
            for name in _DESCRIPTION_FIELDS:
                if (text := entries.get(f"{DOMAIN}.{name}")) is not None:
                    stated[name] = json.loads(text)
            if stated.get("labels") is not None:
                stated["labels"] = [str(label) for label in stated["labels"]]
        if "task" not in stated and self.proto.producer_name == "edge3d":
            # Up to 0.2.0, a segmenter was marked by its outputs alone.
            names = tuple(value.name for value in self.proto.graph.output)
            stated["task"] = "segment" if names == TASK_OUTPUTS["segment"] else None
        return Description(**stated)

    def restate(self, **by_input: Mapping[str, Sequence[str]] | None) -> None:
        """Adds to the description's fields or categories, in memory."""
        for key, stated in by_input.items():
            getattr(self.description, key).update({x: [*y] for x, y in (stated or {}).items()})


def _data_files(proto: onnx.ModelProto, folder: Path) -> list[Path]:
    tensors = filter(external_data.uses_external_data, external_data._get_all_tensors(proto))
    return sorted({folder / external_data.ExternalDataInfo(x).location for x in tensors})


def upgraded(proto: onnx.ModelProto) -> ir.Model:
    """A copy at no less than edge3d's opset."""
    copy = onnx.ModelProto()  # The IR edits its tensors' protos in place.
    copy.CopyFrom(proto)
    imported = {entry.domain: entry.version for entry in proto.opset_import}
    for domain in sorted({node.domain for node in proto.graph.node} - imported.keys() - {""}):
        copy.opset_import.add(domain=domain, version=1)
    if imported.get("", imported.get("ai.onnx", 0)) < ONNX_OPSET:
        remedy = f"Export it again at opset {ONNX_OPSET}."
        with explained("cannot upgrade the model's opset", remedy):
            copy = onnx.version_converter.convert_version(copy, ONNX_OPSET)
    model = ir.from_proto(copy)
    model.ir_version = max(model.ir_version, 8)
    return model


def _without_qonnx(proto: onnx.ModelProto) -> onnx.ModelProto:
    model = upgraded(proto)
    RemoveInitializersFromInputsPass()(model)
    Pipeline(model, PORTABLE).run(expand_qonnx.expand_qonnx)
    return ir.to_proto(model)
