"""Runtimes that a user could pick instead, each at its best."""

import contextlib
import functools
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
from edge3d.checking.int8_error import output_error
from edge3d.profiling.hardware import Hardware
from harness import scratch_path
from report import last_line, note

os.environ["NNCF_CI"] = "1"
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # Both would report each run.
import openvino  # noqa: E402

Runtime = Callable[..., Any]
Samples = Sequence[Sequence[np.ndarray]]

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
    return any("vnni" in name for name in Hardware.here().features)


def nncf_int8(path: Path, samples: Samples, spared: Sequence[str] = ()) -> openvino.Model:
    """Without VNNI its 8-bit weights would saturate, so there it gets its own fix for that.

    `spared` are the types of operator that it must leave in float.
    """
    import nncf  # It takes seconds.

    nncf.set_log_level(logging.ERROR)
    fix = nncf.OverflowFix.DISABLE if has_vnni() else nncf.OverflowFix.ENABLE
    with contextlib.redirect_stdout(io.StringIO()):
        return nncf.quantize(
            openvino.Core().read_model(path),
            nncf.Dataset([list(x) for x in samples]),
            ignored_scope=nncf.Scope(types=list(spared), validate=False),
            subset_size=len(samples),
            advanced_parameters=nncf.AdvancedQuantizationParameters(overflow_fix=fix),
        )


def onnx_runtime_int8(path: Path, samples: Samples) -> Path:
    """Without VNNI its weights have 7 bits, so that they cannot saturate."""
    names = [port.name for port in stock_session(path.read_bytes()).get_inputs()]
    feeds = (dict(zip(names, x, strict=True)) for x in samples)

    class Calibration(quantization.CalibrationDataReader):
        def get_next(self) -> Any:
            return next(feeds, None)

    logging.getLogger().setLevel(logging.ERROR)
    quantization.quantize_static(
        path,
        quantised := path.with_suffix(".int8.onnx"),
        Calibration(),
        activation_type=quantization.QuantType.QUInt8,
        per_channel=True,
        reduce_range=not has_vnni(),
    )
    return quantised


def working(
    makers: Mapping[str, Callable[[], Runtime]], case: str, check: Callable[[Runtime], float]
) -> dict[str, Runtime]:
    """Those that build and run. One that is far off by `check` is still timed, and named so: with
    more care, its user might mend that."""
    found, errors = {}, []
    for name, make in makers.items():
        try:
            error = check(runtime := make())
        except Exception as failure:  # A peer's failure is a result too.
            note(case, name, f"failed: {last_line(failure)}")
            continue
        found[name if error < _MOST_ERROR else f"{name}, off by {error:.0%}"] = runtime
        errors.append(f"{name} {error:.1%}")
    note(case, "the peers' errors", ", ".join(errors))
    return found


def runtimes(
    path: Path, samples: Sequence[np.ndarray | Sequence[np.ndarray]], kinds: Sequence[str] = ("",)
) -> dict[str, Runtime]:
    """Each runtime in each precision, or those whose names hold one of `kinds`.

    They are checked on the last of `samples`, and calibrated on the others if there are any.
    """
    *seen, checked = ([x] if isinstance(x, np.ndarray) else x for x in samples)
    seen, plain = seen or [checked], onnx_runtime(path)
    by_nncf = functools.cache(lambda: nncf_int8(path, seen))
    makers = {
        "ONNX Runtime fp32": lambda: plain,
        "OpenVINO fp32": lambda: open_vino(path),
        "int8 ONNX Runtime": lambda: onnx_runtime(onnx_runtime_int8(path, seen)),
        "int8 OpenVINO": lambda: open_vino(by_nncf()),
    }
    if has_bf16():
        makers["OpenVINO bf16"] = lambda: open_vino(path, "bf16")
        makers["int8 OpenVINO, the rest in bf16"] = lambda: open_vino(by_nncf(), "bf16")
    expected = plain(*checked)
    return working(
        {name: make for name, make in makers.items() if any(x in name for x in kinds)},
        path.stem.removesuffix("-plain"),
        lambda run: output_error([[run(*checked)]], [[expected]]),
    )
