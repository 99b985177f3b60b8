"""Runs a program with torch on a GPU, as one CUDA graph."""

import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from edge3d.backends.base import TIMED_RUNS, DeviceTimes, Feeds
from edge3d.backends.cuda.padding import Padding, fill
from edge3d.backends.torch.runner import TorchRunner, without_tf32
from edge3d.manifest import Manifest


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
        self._paddings = [Padding(port, manifest) for port in manifest.inputs]
        self._staged: list[Tensor] = []  # Every input lands here, where the graph reads it.
        self._pinned: list[Tensor] = []
        self._graph: torch.cuda.CUDAGraph | None = None
        self._outputs: list[Tensor] = []

    def _enqueue(self) -> list[Tensor]:
        """Capturing takes longer than a run, so it waits for a second call like the first."""
        if self._graph is None:
            with without_tf32():
                is_new = self._prepare(self._staged)
                # Before a capture too: this thread may not have started cuBLAS yet.
                outputs = self._program(self._staged)
                if is_new:
                    return outputs
                graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(graph, capture_error_mode="thread_local"):
                    self._outputs = self._program(self._staged)
            self._graph = graph
        self._graph.replay()
        return self._outputs

    def _make_room(self, inputs: Sequence[Any]) -> None:
        shapes = [x.shape_for(tuple(y.shape)) for x, y in zip(self._paddings, inputs, strict=True)]
        if shapes != [x.shape for x in self._staged]:
            self._finished.synchronize()
            self._graph, self._pinned = None, []
            self._staged = [
                torch.empty(shape, dtype=getattr(torch, port.dtype), device=self._device)
                for shape, port in zip(shapes, self._manifest.inputs, strict=True)
            ]

    @contextmanager
    def _turn(self) -> Iterator[None]:
        with self._lock, torch.cuda.device(self._device):
            self._finished.wait()
            yield
            self._finished.record()

    def _upload(self, feeds: Feeds) -> None:
        arrays = [feeds[port.name] for port in self._manifest.inputs]
        self._make_room(arrays)
        self._pinned = self._pinned or [
            torch.empty_like(x, device="cpu", pin_memory=True) for x in self._staged
        ]
        for array, pinned, staged in zip(arrays, self._pinned, self._staged, strict=True):
            fill(pinned.numpy(), array)
            staged.copy_(pinned, non_blocking=True)

    def run(self, feeds: Feeds) -> list[np.ndarray]:
        with self._turn():
            self._upload(feeds)
            return [output.cpu().numpy() for output in self._enqueue()]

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
                inputs.append(tensor)
            self._make_room(inputs)
            for staged, tensor in zip(self._staged, inputs, strict=True):
                fill(staged, tensor)
            outputs = [output.clone() for output in self._enqueue()]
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
                enqueue = super()._seconds(self._enqueue)
                compute = _event_seconds(self._enqueue)
                d2h = _event_seconds(lambda: [output.cpu() for output in self._outputs])
                samples.append((enqueue, h2d, compute, d2h))
        enqueue, h2d, compute, d2h = map(statistics.median, zip(*samples, strict=True))
        return DeviceTimes(enqueue, h2d, compute, d2h, uses_cuda_graph=True)
