"""Runs a program with torch, step by step."""

import statistics
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import onnx
import onnx_ir as ir
import torch
from torch import Tensor

from edge3d.backends.base import TIMED_RUNS, Feeds, LayerTime, Runner
from edge3d.backends.torch.program import Network, Program
from edge3d.backends.torch.step import Step
from edge3d.manifest import Manifest


class TorchRunner(Runner):
    """On CPU tensors."""

    def __init__(self, plan: bytes, manifest: Manifest, device: str = "cpu") -> None:
        self._manifest, self._device = manifest, torch.device(device)
        self._network = Network(
            ir.from_proto(onnx.load_model_from_string(plan)).graph, self._device
        )
        self._lock = threading.Lock()
        self._shapes: list[torch.Size] | None = None

    def _prepare(self, inputs: list[Tensor]) -> bool:
        """Whether the shapes are new."""
        shapes = [x.shape for x in inputs]
        if shapes == self._shapes:
            return False
        self._program = Program(self._network, inputs)
        self._shapes = shapes
        return True

    def _tensors(self, feeds: Feeds) -> list[Tensor]:
        return [
            torch.tensor(np.ascontiguousarray(feeds[port.name]), device=self._device)
            for port in self._manifest.inputs
        ]

    def run(self, feeds: Feeds) -> list[np.ndarray]:
        inputs = self._tensors(feeds)
        with self._lock:
            self._prepare(inputs)
            return [output.numpy() for output in self._program(inputs)]

    def _seconds(self, work: Callable[[], object]) -> float:
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    def layer_times(self, feeds: Feeds) -> list[LayerTime]:
        seconds = defaultdict(list)

        def timed(step: Step, values: dict[ir.Value, Tensor]) -> None:
            seconds[step.node].append(self._seconds(lambda: step.run(values)))

        inputs = self._tensors(feeds)
        with self._lock, without_tf32():
            program = Program(self._network, inputs)
            for _ in range(TIMED_RUNS // 10):
                program(inputs, timed)
        return [
            LayerTime(node.name or "", node.op_type, statistics.median(x))
            for node, x in seconds.items()
        ]


@contextmanager
def without_tf32() -> Iterator[None]:
    """cuDNN would otherwise round float32 to ten bits."""
    settings = (torch.backends.cudnn.conv, torch.backends.cuda.matmul)  # type: ignore[attr-defined]
    before = [setting.fp32_precision for setting in settings]
    try:
        for setting in settings:
            setting.fp32_precision = "ieee"
        yield
    finally:
        for setting, precision in zip(settings, before, strict=True):
            setting.fp32_precision = precision
