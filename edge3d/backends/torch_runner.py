"""Runs a program with torch, on a GPU as one CUDA graph."""

import statistics
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
import torch
from torch import Tensor

from edge3d.backends.base import TIMED_RUNS, DeviceTimes, Feeds, LayerTime, Runner
from edge3d.backends.torch_program import Network, Program, Step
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
        with self._lock, _without_tf32():
            program = Program(self._network, inputs)
            for _ in range(TIMED_RUNS // 10):
                program(inputs, timed)
        return [
            LayerTime(node.name or "", node.op_type, statistics.median(x))
            for node, x in seconds.items()
        ]


@contextmanager
def _without_tf32() -> Iterator[None]:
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


def _event_seconds(work: Callable[[], object]) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    work()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / 1e3


class TorchCudaRunner(TorchRunner):
    _REPEATS = 10

    def __init__(self, plan: bytes, manifest: Manifest) -> None:
        super().__init__(plan, manifest, f"cuda:{torch.cuda.current_device()}")
        self.device_name = torch.cuda.get_device_name()
        self._finished = torch.cuda.Event()  # The last call's work, on whichever stream it ran.
        self._staged: list[Tensor] = []  # Host inputs land here.
        self._pinned: list[Tensor] = []
        self._addresses: list[int] = []
        self._graph: torch.cuda.CUDAGraph | None = None
        self._outputs: list[Tensor] = []

    def _enqueue(self, inputs: list[Tensor]) -> list[Tensor]:
        """Capturing takes longer than a run, so it waits for a second call like the first."""
        addresses = [x.data_ptr() for x in inputs]
        if (
            self._graph is None
            or addresses != self._addresses
            or [x.shape for x in inputs] != self._shapes
        ):
            self._finished.synchronize()
            self._graph = None
            with _without_tf32():
                if self._prepare(inputs) or addresses != self._addresses:
                    self._addresses = addresses
                    return self._program(inputs)
                graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(graph, capture_error_mode="thread_local"):
                    self._outputs = self._program(inputs)
            self._graph = graph
        self._graph.replay()
        return self._outputs

    @contextmanager
    def _turn(self) -> Iterator[None]:
        with self._lock, torch.cuda.device(self._device):
            self._finished.wait()
            yield
            self._finished.record()

    def _upload(self, feeds: Feeds) -> list[Tensor]:
        arrays = [feeds[port.name] for port in self._manifest.inputs]
        if [x.shape for x in arrays] != [x.shape for x in self._staged]:
            self._staged = self._tensors(feeds)
            self._pinned = [
                torch.empty_like(x, device="cpu", pin_memory=True) for x in self._staged
            ]
        for array, pinned, staged in zip(arrays, self._pinned, self._staged, strict=True):
            pinned.numpy()[...] = array
            staged.copy_(pinned, non_blocking=True)
        return self._staged

    def run(self, feeds: Feeds) -> list[np.ndarray]:
        with self._turn():
            return [output.cpu().numpy() for output in self._enqueue(self._upload(feeds))]

    def run_on_device(self, feeds: Mapping[str, Any], stream: int | None) -> list[Any]:
        chosen = torch.cuda.current_stream(self._device)
        if stream is not None:
            chosen = torch.cuda.ExternalStream(stream) if stream else torch.cuda.default_stream()
        are_tensors = all(isinstance(value, Tensor) for value in feeds.values())
        with torch.cuda.stream(chosen), self._turn():
            inputs = []
            for port in self._manifest.inputs:
                tensor = torch.as_tensor(feeds[port.name], device=self._device).detach()
                port.check_device_input(
                    str(tensor.dtype).removeprefix("torch."), tuple(tensor.shape)
                )
                inputs.append(tensor.contiguous())
            outputs = [output.clone() for output in self._enqueue(inputs)]
        if stream is None and not are_tensors:
            chosen.synchronize()
        return outputs

    def _seconds(self, work: Callable[[], object]) -> float:
        """As a graph of several runs: launching from Python takes longer than most layers."""
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):
            for _ in range(self._REPEATS):
                work()
        graph.replay()
        return _event_seconds(graph.replay) / self._REPEATS

    def device_times(self, feeds: Feeds) -> DeviceTimes:
        samples = []
        with self._turn():
            for _ in range(TIMED_RUNS):
                h2d = _event_seconds(lambda: self._upload(feeds))
                enqueue = super()._seconds(lambda: self._enqueue(self._staged))
                compute = _event_seconds(lambda: self._enqueue(self._staged))
                d2h = _event_seconds(lambda: [output.cpu() for output in self._outputs])
                samples.append((enqueue, h2d, compute, d2h))
        enqueue, h2d, compute, d2h = map(statistics.median, zip(*samples, strict=True))
        return DeviceTimes(enqueue, h2d, compute, d2h, uses_cuda_graph=True)
