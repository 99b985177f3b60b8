"""Float runtimes that a user could pick instead, each at its best."""

import logging
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from onnxruntime import quantization

from edge3d.backends.onnxruntime.cpu import stock_session
from harness import scratch_path

sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # It would report each run.
import openvino  # noqa: E402

Runtime = Callable[..., object]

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


def open_vino(path: Path, precision: str = "f32") -> Runtime:
    settings = {
        "INFERENCE_NUM_THREADS": _THREADS,
        "INFERENCE_PRECISION_HINT": precision,
        "PERFORMANCE_HINT": "LATENCY",
    }
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    return lambda *inputs: request.infer(list(inputs), share_inputs=True, share_outputs=True)[0]


def float_runtimes(path: Path, *, with_bf16: bool) -> dict[str, Runtime]:
    runtimes = {"ONNX Runtime fp32": onnx_runtime(path), "OpenVINO fp32": open_vino(path)}
    if with_bf16 and "BF16" in openvino.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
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
