"""ONNX Runtime with edge3d's custom operators, on its CPU provider."""

import json
import os
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as errors

from edge3d.backends.base import TIMED_RUNS, Feeds, LayerTime, Runner
from edge3d.backends.onnx_plan import OnnxPlanBackend
from edge3d.manifest import Manifest
from edge3d.ops import native

Session: TypeAlias = onnxruntime.InferenceSession

# What a valid graph raises on inputs that do not suit it.
RUN_FAILURES = (errors.Fail, errors.InvalidArgument, errors.RuntimeException)

_CPU = ["CPUExecutionProvider"]
_FATAL_ONLY = 4  # Failures arrive as exceptions, and the log would print each a second time.
# ONNX Runtime 1.30 writes names into its profile unescaped, so private-use characters stand in.
_UNSAFE, _STAND_INS = '"\\', "\ue000\ue001"


def _options(threads: int) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = _FATAL_ONLY
    return options


def stock_session(model: bytes, threads: int = 0) -> Session:
    """Runs function bodies, not kernels: an independent check on them."""
    # Left to itself, ONNX Runtime counts every core and pins threads to ones that we may not use.
    options = _options(threads or len(os.sched_getaffinity(0)))
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return Session(model, options, _CPU, enable_fallback=False)


def open_session(
    plan: bytes,
    threads: int,
    providers: list[Any],
    profile_prefix: Path | None = None,
    *,
    simulates_int8: bool = False,
) -> Session:
    """`simulates_int8` runs quantised layers in float, where full 8-bit weights cannot saturate."""
    options = _options(threads)
    options.add_session_config_entry("session.disable_quant_qdq", str(int(simulates_int8)))
    options.register_custom_ops_library(native.library_path("onnxruntime"))
    if profile_prefix:
        options.enable_profiling, options.profile_file_prefix = True, str(profile_prefix)
    return Session(plan, options, providers, enable_fallback=False)


def _with_safe_names(plan: bytes) -> bytes:
    """A fused node is named after a node or after its output."""
    import onnx
    import onnx_ir as ir

    model = ir.from_proto(onnx.load_from_string(plan))
    nodes = list(model.graph.all_nodes())
    parts: list[ir.Node | ir.Value] = [*nodes, *(x for node in nodes for x in node.outputs)]
    for part in parts:
        part.name = part.name and part.name.translate(str.maketrans(_UNSAFE, _STAND_INS))
    return ir.to_proto(model).SerializeToString()


def _profile_layers(plan: bytes, threads: int, feeds: Feeds) -> list[LayerTime]:
    """From ONNX Runtime's profiler, which counts whole microseconds and adds a few to each."""
    with tempfile.TemporaryDirectory() as folder:
        session = open_session(_with_safe_names(plan), threads, _CPU, Path(folder, "profile"))
        deadline = time.perf_counter() + 1
        for _ in range(TIMED_RUNS):
            session.run(None, feeds)
            if time.perf_counter() > deadline:
                break
        events = json.loads(Path(session.end_profiling()).read_bytes(), strict=False)
    microseconds = defaultdict(list)
    for event in events:
        if event["name"].endswith("_kernel_time"):
            name = event["name"].translate(str.maketrans(_STAND_INS, _UNSAFE))
            key = (name.removesuffix("_kernel_time"), event["args"]["op_name"])
            microseconds[key].append(event["dur"])
    return [LayerTime(*key, statistics.median(us) / 1e6) for key, us in microseconds.items()]


class OnnxRuntimeRunner(Runner):
    def __init__(self, plan: bytes, manifest: Manifest, threads: int) -> None:
        self._settings = (plan, threads)
        self._output_names = [port.name for port in manifest.outputs]
        self._session = open_session(plan, threads, _CPU)
        # Its Python wrapper spends 3 µs on checks that Engine has already made.
        self._run = self._session._sess.run

    def run(self, feeds: Feeds) -> list[np.ndarray]:
        return self._run(self._output_names, feeds, None)

    def layer_times(self, feeds: Feeds) -> list[LayerTime]:
        return _profile_layers(*self._settings, feeds)


class OnnxRuntimeCpu(OnnxPlanBackend):
    name = "onnxruntime"

    def obstacle(self) -> str | None:
        return None

    def versions(self) -> dict[str, str]:
        return {"onnxruntime": onnxruntime.__version__}

    def load(self, plan: bytes, manifest: Manifest, threads: int) -> Runner:
        native.active_isa()  # Reports a bad EDGE3D_ISA now, not at the first frame.
        return OnnxRuntimeRunner(plan, manifest, threads)


BACKEND = OnnxRuntimeCpu()
