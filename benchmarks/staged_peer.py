"""A point network as a careful user would run it without edge3d: fpsample and a k-d tree for its
searches, and the layers between them in another runtime, at fixed shapes and a batch of one."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fpsample
import numpy as np
import onnx_ir as ir
from onnx_ir.passes import common
from pykdtree.kdtree import KDTree

import peers
from edge3d.backends.onnxruntime.cpu import open_session, stock_session
from edge3d.checking.int8_error import output_error
from edge3d.compiler.editor import Editor, replace
from edge3d.compiler.model_file import ModelFile, upgraded
from edge3d.compiler.passes.canonical.drop_plain_views import drop_plain_views
from edge3d.compiler.passes.canonical.simplify import simplify
from edge3d.compiler.passes.points.find_gathers import find_gathers
from edge3d.compiler.passes.points.find_knn import find_knn
from edge3d.compiler.passes.points.gather_whole_rows import gather_whole_rows
from edge3d.compiler.pipeline import Pipeline
from edge3d.compiler.target import PORTABLE
from edge3d.graph.edges import gathered_rows
from edge3d.graph.nodes import attribute, attributes, is_used, nodes, operand, serialize
from edge3d.ops import native
from edge3d.ops.schema import DOMAIN
from harness import scratch_path

Feeds = Mapping[str, np.ndarray]
StageRuntime = Callable[[list[np.ndarray]], Sequence[np.ndarray]]


def _sample(points: np.ndarray, samples: int = 0, stride: int = 0) -> list[np.ndarray]:
    count = points.shape[1]
    height = max(round(np.log2(count / 64)), 1)
    taken = fpsample.bucket_fps_kdline_sampling(points[0], samples or count // stride, height)
    return [taken.astype(np.int64)[None], points[:, taken]]


def _nearest(points: np.ndarray, queries: np.ndarray, k: int) -> list[np.ndarray]:
    squared, indices = KDTree(points[0]).query(queries[0], k, sqr_dists=True)
    return [indices.astype(np.int64).reshape(1, -1, k), squared.reshape(1, -1, k)]


def _ball(points: np.ndarray, queries: np.ndarray, radius: float, k: int) -> list[np.ndarray]:
    """The nearest k in the ball, which a tree finds sooner than the first k."""
    _, found = KDTree(points[0]).query(queries[0], k, distance_upper_bound=radius, sqr_dists=True)
    found = np.where(found < points.shape[1], found, found[:, :1] % points.shape[1])
    return [found.astype(np.int64)[None]]


_LIBRARY_SEARCHES: dict[str, Callable[..., list[np.ndarray]]] = {
    "FarthestPointSample": _sample,
    "StridedSample": _sample,
    "NearestNeighbors": _nearest,
    "BallQuery": _ball,
}


def _in_standard_operators(edit: Editor) -> None:
    for node in nodes(edit.model, "RepeatFirst", domain=DOMAIN):
        replace(node.outputs[0], operand(node))
        edit.changed(node, "is left to fpsample")
    for node in nodes(edit.model, "NearestFeatures", domain=DOMAIN):  # No tree helps with these.
        columns = edit.transpose(operand(node), [0, 2, 1])
        halves = edit.op("Mul", edit.op("ReduceSumSquare", columns, [1]), np.array(0.5))
        closeness = edit.op("Sub", edit.op("MatMul", operand(node, 1), columns), halves)
        results = [(ir.DataType.FLOAT, None), (ir.DataType.INT64, None)]
        replace(node.outputs[0], edit.node("TopK", [closeness, [attribute(node, "k")]], results)[1])
        edit.changed(node, "is a matrix product")


def _quickest_gathers(edit: Editor) -> None:
    for node in nodes(edit.model, "GatherND"):
        if found := gathered_rows(node.outputs[0]):
            replace(node.outputs[0], edit.op("Gather", edit.op("Squeeze", found[0], [0]), found[1]))
            edit.changed(node, "takes rows of the one cloud")


@dataclass(frozen=True)
class _Stage:
    path: Path | None  # None where its searches read only what is there already.
    inputs: list[str]
    outputs: list[str]
    searches: list[ir.Node]


class StagedNetwork:
    """Each stage computes what the next searches need, and the last all the rest."""

    def __init__(self, path: Path, example: Feeds) -> None:
        pipeline = Pipeline(upgraded(ModelFile.open(path).proto), PORTABLE)
        pipeline.run(simplify, drop_plain_views, find_knn, find_gathers, gather_whole_rows)
        pipeline.run(_quickest_gathers, _in_standard_operators)
        self._model = model = pipeline.model
        for node in model.graph:
            for value in node.outputs:
                value.shape = None
        self._shapes = self._shapes_on(example)

        self._stages: list[_Stage] = []
        there, searches = set(model.graph.inputs), [x for x in model.graph if x.domain == DOMAIN]
        while searches:
            ready = [x for x in searches if not self._ancestors(x.inputs, there) & set(searches)]
            wanted = [x for node in ready for x in node.inputs]
            self._stages.append(self._stage(path, wanted, there, ready))
            searches = [x for x in searches if x not in ready]
        self._stages.append(self._stage(path, list(model.graph.outputs), there, []))

    def _shapes_on(self, example: Feeds) -> dict[str, list[int]]:
        probe = self._model.clone()
        values = [x for node in probe.graph for x in node.outputs if is_used(x)]
        shapes = [ir.node("Shape", [x], outputs=[ir.val(f"{x.name}:shape")]) for x in values]
        probe.graph.extend(shapes)
        probe.graph.outputs[:] = [x.outputs[0] for x in shapes]
        found = open_session(serialize(probe), 1, ["CPUExecutionProvider"]).run(None, dict(example))
        sizes = {x.name: shape.tolist() for x, shape in zip(values, found, strict=True)}
        return sizes | {name: list(x.shape) for name, x in example.items()}

    def _ancestors(self, values: Sequence[Any], there: set[ir.Value]) -> set[ir.Node]:
        found, waiting = set(), list(values)
        while waiting:
            value = waiting.pop()
            if value is not None and value not in there and (node := value.producer()):
                waiting += [] if node in found else node.inputs
                found.add(node)
        return found

    def _stage(
        self, path: Path, wanted: list[Any], there: set[ir.Value], searches: list[ir.Node]
    ) -> _Stage:
        """Adds to `there` what it and its searches leave for later stages."""
        own, saved = self._ancestors(wanted, there), None
        inputs = list(
            dict.fromkeys(x for n in self._model.graph if n in own for x in n.inputs if x in there)
        )
        outputs = [
            x
            for node in self._model.graph
            if node in own
            for x in node.outputs
            if x in wanted or (x.dtype == ir.DataType.FLOAT and not own.issuperset(x.consumers()))
        ]
        if own:
            for value in (*inputs, *outputs):
                value.shape = ir.Shape(self._shapes[value.name])
            graph = ir.convenience.extract(self._model.graph, inputs, outputs)
            piece = ir.Model(graph, ir_version=self._model.ir_version)
            common.RemoveUnusedOpsetsPass()(piece)
            saved = scratch_path(f"{path.stem}.stage{len(self._stages)}.onnx")
            ir.save(piece, saved)
        there.update(outputs, (x for node in searches for x in node.outputs))
        return _Stage(saved, [x.name for x in inputs], [x.name for x in outputs], searches)

    def run(
        self, runtimes: Sequence[StageRuntime | None], feeds: Feeds, *, exact: bool = False
    ) -> dict[str, np.ndarray]:
        """Every stage's outputs. `exact` takes edge3d's searches, to check the rest by."""
        values = dict(feeds)
        for stage, runtime in zip(self._stages, runtimes, strict=True):
            if runtime:
                values.update(
                    zip(stage.outputs, runtime([values[x] for x in stage.inputs]), strict=True)
                )
            for node in stage.searches:
                inputs, settings = [values[x.name] for x in node.inputs], attributes(node)
                if exact:
                    found = native.kernel(node.op_type, settings).run_numpy(*inputs)
                else:
                    found = _LIBRARY_SEARCHES[node.op_type](*inputs, **settings)
                values.update(zip((x.name for x in node.outputs), found, strict=False))
        return values

    def runtimes(
        self, case: str, samples: Sequence[Feeds], checked: str | None
    ) -> dict[str, peers.Runtime]:
        """Calibrated on all of `samples` but the last, on which the output `checked` is."""
        checked = checked or self._model.graph.outputs[0].name
        plain = self._each_stage(_onnx_runtime)
        *seen, expected = (self.run(plain, feeds, exact=True) for feeds in samples)

        def int8(stage: _Stage) -> StageRuntime:
            if stage.path.stat().st_size < _NO_LAYERS_BYTES:
                return _open_vino(stage)
            inputs = [[values[x] for x in stage.inputs] for values in seen]
            return _open_vino(stage, model=peers.nncf_int8(stage.path, inputs, _ON_COORDINATES))

        makers = {
            "ONNX Runtime fp32": _onnx_runtime,
            "OpenVINO fp32": _open_vino,
            "OpenVINO NNCF int8": int8,
        }
        if peers.has_bf16():
            makers["OpenVINO bf16"] = functools.partial(_open_vino, precision="bf16")

        def whole(make: Callable[[_Stage], StageRuntime]) -> peers.Runtime:
            return functools.partial(self.run, self._each_stage(make))

        def check(run: peers.Runtime) -> float:
            actual = run(samples[-1], exact=True)
            return output_error([[actual[checked]]], [[expected[checked]]])

        return peers.working(
            {x: functools.partial(whole, y) for x, y in makers.items()}, case, check
        )

    def _each_stage(self, make: Callable[[_Stage], StageRuntime]) -> list[StageRuntime | None]:
        return [make(stage) if stage.path else None for stage in self._stages]


_NO_LAYERS_BYTES = 20_000
_ON_COORDINATES = ("Subtract", "Divide", "Multiply", "Power", "Sqrt", "ReduceSum", "Concat")


def _onnx_runtime(stage: _Stage) -> StageRuntime:
    session = stock_session(stage.path.read_bytes())
    return lambda inputs: session.run(None, dict(zip(stage.inputs, inputs, strict=True)))


def _open_vino(stage: _Stage, precision: str = "f32", model: Any = None) -> StageRuntime:
    request = peers.vino_request(model or stage.path, precision)
    return lambda inputs: request.infer(inputs, share_inputs=True, share_outputs=True).to_tuple()
