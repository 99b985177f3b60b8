"""Settings that get the most from the machine that trains."""

import ctypes
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

_EAGER_STEPS = 3  # In which cuDNN picks its kernels, and the optimiser makes its state.


def mixed_precision(device: torch.device) -> torch.autocast:
    """bfloat16, where the hardware has it. Emulating it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=native)


def keep_freed_memory() -> None:
    """Stops glibc returning large activations to the operating system. Faulting their pages in
    again takes a quarter of a training step on a CPU."""
    trim_threshold, mmap_threshold = -1, -3  # M_TRIM_THRESHOLD and M_MMAP_THRESHOLD of malloc.h.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(trim_threshold, 2**31 - 1)
        mallopt(mmap_threshold, 2**30)


def sent(values: Any, device: torch.device, dtype: torch.dtype | None = None) -> Tensor:
    """As a tensor on `device`, without waiting for the work that is queued there."""
    return torch.asarray(values, dtype=dtype).to(device, non_blocking=True)


class Replayed:
    """A training step as one CUDA graph. A small network's step is otherwise all launches.

    Every call's tensors must have the same shapes, and the step may read nothing back.
    """

    def __init__(self, step: Callable[..., Tensor]) -> None:
        self._step, self._calls = step, 0
        self._graph, self._stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()

    def __call__(self, *inputs: Tensor) -> Tensor:
        self._calls += 1
        if self._calls <= _EAGER_STEPS:
            return self._on_own_stream(inputs)
        if self._calls == _EAGER_STEPS + 1:
            self._inputs = [x.clone() for x in inputs]
            with torch.cuda.graph(self._graph, stream=self._stream):
                self._output = self._step(*self._inputs)
        for kept, given in zip(self._inputs, inputs, strict=True):
            kept.copy_(given)
        self._graph.replay()
        return self._output

    def _on_own_stream(self, inputs: tuple[Tensor, ...]) -> Tensor:
        """Autograd remembers each weight's stream, and the default one cannot be captured."""
        torch.cuda.synchronize()
        with torch.cuda.stream(self._stream):
            output = self._step(*inputs)
        torch.cuda.synchronize()
        return output
