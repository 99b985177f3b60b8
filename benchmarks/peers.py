"""Runtimes that a user could pick instead, each at its best."""

import contextlib
import io
import logging
import os
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from onnxruntime import quantization

from edge3d.backends.onnxruntime.cpu import stock_session
from harness import scratch_path
from report import Report

os.environ["NNCF_CI"] = "1"
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # Both would report each run.
import nncf  # noqa: E402
import openvino  # noqa: E402

Runtime = Callable[..., object]

_MOST_ERROR = 0.5  # Beside the outputs' spread. Far more than edge3d allows itself.
_THREADS = len(os.sched_getaffinity(0))


def plain_export(model: torch.nn.Module, inputs: Sequence[np.ndarray], name: str) -> Path:
    """With fixed shapes, which is when these runtimes are fastest, and by torch's older exporter,
    which unrolls an FPS loop in seconds where the newer one takes minutes."""
    path = scratch_path(f"{name}-plain.onnx")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tensors = tuple(map(torch.from_numpy, inputs))
        torch.onnx.export(model.eval(), tensors, path, dynamo=False, opset_version=18)
    return path


def onnx_runtime(path: Path) -> Runtime:
    session = stock_session(path.read_bytes(), _THREADS)
    names = [port.name for port in session.get_inputs()]
    return lambda *inputs: session.run(None, dict(zip(names, inputs, strict=True)))[0]


def vino_request(model: Path | openvino.Model, precision: str = "f32") -> Any:
    settings = {
        "INFERENCE_NUM_THREADS": _THREADS,
        "INFERENCE_PRECISION_HINT": precision,
        "PERFORMANCE_HINT": "LATENCY",
    }
    return openvino.Core().compile_model(model, "CPU", settings).create_infer_request()


def open_vino(model: Path | openvino.Model, precision: str = "f32") -> Runtime:
    request = vino_request(model, precision)
    return lambda *inputs: request.infer(list(inputs), share_inputs=True, share_outputs=True)[0]


def has_bf16() -> bool:
    return "BF16" in openvino.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def has_vnni() -> bool:
    return "vnni" in Path("/proc/cpuinfo").read_text()


def nncf_int8(path: Path, samples: Sequence[Sequence[np.ndarray]], spared: Sequence[str] = ()) -> openvino.Model:
    """Without VNNI its 8-bit weights would saturate, so there it gets its own fix for that.

    `spared` are the types of operator that it must leave in float.
    """
    nncf.set_log_level(logging.ERROR)
    fix = nncf.OverflowFix.DISABLE if has_vnni() else nncf.OverflowFix.ENABLE
    with contextlib.redirect_stdout(io.StringIO()):
        return nncf.quantize(
            openvino.Core().read_model(path),
            nncf.Dataset([list(x) for x in samples]),
            ignored_scope=nncf.IgnoredScope(types=list(spared), validate=False),
            subset_size=len(samples),
            advanced_parameters=nncf.AdvancedQuantizationParameters(overflow_fix=fix),
        )


def working(
    makers: Mapping[str, Callable[[], Runtime]],
    report: Report,
    case: str,
    check: Callable[[Runtime], float],
) -> dict[str, Runtime]:
    """Those that build, and whose error by `check` shows that they compute the network."""
    found = {}
    for name, make in makers.items():
        try:
            error = check(runtime := make())
        except Exception as failure:  # A peer's failure is a result too.
            report.note(case, name, f"failed: {str(failure).strip().splitlines()[-1][:80]}")
            continue
        is_right = error < _MOST_ERROR
        report.note(case, name, f"{'' if is_right else 'left out: '}off by {error:.1%}")
        found |= {name: runtime} if is_right else {}
    return found


def float_runtimes(path: Path, *, with_bf16: bool) -> dict[str, Runtime]:
    runtimes = {"ONNX Runtime fp32": onnx_runtime(path), "OpenVINO fp32": open_vino(path)}
    if with_bf16 and has_bf16():
        runtimes["OpenVINO bf16"] = open_vino(path, "bf16")
    return runtimes


def int8_runtimes(path: Path, samples: Sequence[np.ndarray]) -> dict[str, Runtime]:
    name = stock_session(path.read_bytes()).get_inputs()[0].name
    feeds = iter([{name: x} for x in samples])

    class Calibration(quantization.CalibrationDataReader):
        def get_next(self) -> Any:
            return next(feeds, None)

    quantised = path.with_suffix(".int8.onnx")
    logging.getLogger().setLevel(logging.ERROR)
    quantization.quantize_static(
        path, quantised, Calibration(), activation_type=quantization.QuantType.QUInt8
    )
    return {"int8 ONNX Runtime": onnx_runtime(quantised), "int8 OpenVINO": open_vino(quantised)}
