"""ONNX Runtime with edge3d's custom operators, on its CPU provider."""

import json
import statistics
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from edge3d import native
from edge3d.backends.base import Feeds, LayerTime, Runner
from edge3d.backends.onnx_plan import OnnxPlanBackend
from edge3d.manifest import Manifest

_PROFILED_RUNS = 100
_FATAL_ONLY = 4  # Failures arrive as exceptions, and the log would print each a second time.


def session_options(threads: int, *, with_kernels: bool) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = _FATAL_ONLY
    if with_kernels:
        options.register_custom_ops_library(native.library_path("onnxruntime"))
    return options


def stock_session(model: bytes, threads: int = 0) -> onnxruntime.InferenceSession:
    """Runs function bodies, not kernels: an independent check on them."""
    options = session_options(threads, with_kernels=False)
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


class OnnxRuntimeRunner(Runner):
    def __init__(self, plan: bytes, manifest: Manifest, threads: int) -> None:
        self._plan, self._threads = plan, threads
        self._output_names = [port.name for port in manifest.outputs]
        self._session = self._open(session_options(threads, with_kernels=True))

    def _providers(self) -> list[Any]:
        return ["CPUExecutionProvider"]

    def _open(self, options: onnxruntime.SessionOptions) -> onnxruntime.InferenceSession:
        return onnxruntime.InferenceSession(
            self._plan, options, self._providers(), enable_fallback=False
        )

    def run(self, feeds: Feeds) -> list[np.ndarray]:
        return self._session.run(self._output_names, feeds)

    def layer_times(self, feeds: Feeds) -> list[LayerTime]:
        """From ONNX Runtime's profiler, which counts whole microseconds and adds a few to each."""
        options = session_options(self._threads, with_kernels=True)
        options.enable_profiling = True
        with tempfile.TemporaryDirectory() as folder:
            options.profile_file_prefix = str(Path(folder, "profile"))
            session = self._open(options)
            for _ in range(_PROFILED_RUNS):
                session.run(None, feeds)
            events = json.loads(Path(session.end_profiling()).read_bytes(), strict=False)
        microseconds = defaultdict(list)
        for event in events:
            if event["name"].endswith("_kernel_time"):
                key = (event["name"].removesuffix("_kernel_time"), event["args"]["op_name"])
                microseconds[key].append(event["dur"])
        return [LayerTime(*key, statistics.median(us) / 1e6) for key, us in microseconds.items()]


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
