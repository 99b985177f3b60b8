"""One call into the library for each frame."""

import ctypes
import itertools
import struct
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edge3d.backends.base import TIMED_RUNS, Feeds, LayerTime, Runner
from edge3d.errors import Error
from edge3d.manifest import Manifest
from edge3d.ops import native
from edge3d.ops.native import Spec, addresses_of


class _Outputs(NamedTuple):
    shapes: list[tuple[int, ...]]
    dtypes: list[np.dtype]
    sizes: list[int]  # Of every axis of each.

    @classmethod
    def of(cls, specs: Sequence[Spec]) -> "_Outputs":
        shapes = [spec.shape for spec in specs]
        return cls(shapes, [np.dtype(spec.dtype) for spec in specs], [*itertools.chain(*shapes)])


class NativeRunner(Runner):
    def __init__(self, plan: bytes, manifest: Manifest, threads: int) -> None:
        native.active_isa()  # Reports a bad EDGE3D_ISA now, not at the first frame.
        self._library, self._handle = native.engine_library(), ctypes.c_void_p()
        handle = ctypes.byref(self._handle)
        native.check(self._library.edge3d_open_program(plan, len(plan), threads, handle))
        self._run = self._library.edge3d_run_program
        self._inputs = [(x.name, np.dtype(x.dtype), len(x.shape)) for x in manifest.inputs]
        ports = [*manifest.inputs, *manifest.outputs]
        self._pack = struct.Struct(f"{sum(1 + len(x.shape) for x in ports)}q").pack
        # Those of the last frame, which the next one's usually are too.
        self._outputs = _Outputs.of([Spec(x.dtype, (0,) * len(x.shape)) for x in manifest.outputs])

    def __del__(self) -> None:
        if handle := getattr(self, "_handle", None):
            self._library.edge3d_close_program(handle)

    def run(self, feeds: Feeds, seconds: int | None = None) -> list[np.ndarray]:
        """`seconds` is the address of a float64 for each step, to add its time to."""
        inputs: list[np.ndarray] = []
        sizes: tuple[int, ...] = ()
        for name, dtype, rank in self._inputs:
            inputs.append(x := np.ascontiguousarray(feeds[name]))
            if x.dtype != dtype or x.ndim != rank:
                raise Error(f"{name} must be {dtype}, with {rank} axes.")
            sizes += x.shape
        shapes, dtypes, output_sizes = self._outputs
        while True:
            outputs = [*map(np.empty, shapes, dtypes)]
            call = self._pack(*addresses_of(inputs + outputs), *sizes, *output_sizes)
            if (message := self._run(self._handle, call, seconds)) is None:
                return outputs
            if message:
                native.check(message, "the engine cannot run on this input")
            found = native.room_for_tensors(len(outputs))
            native.check(
                self._library.edge3d_infer_program(self._handle, call, found, len(outputs))
            )
            shapes, dtypes, output_sizes = self._outputs = _Outputs.of(
                native.unpack_tensors(found.raw)
            )

    def layer_times(self, feeds: Feeds) -> list[LayerTime]:
        steps, kind = [], ctypes.c_char_p()
        for index in itertools.count():
            name = self._library.edge3d_program_step(self._handle, index, ctypes.byref(kind))
            if name is None:
                break
            steps.append((name.decode(), (kind.value or b"").decode()))
        runs: list[np.ndarray] = []
        deadline = time.perf_counter() + 1
        while not runs or (len(runs) < TIMED_RUNS and time.perf_counter() < deadline):
            runs.append(np.zeros(len(steps)))
            self.run(feeds, runs[-1].ctypes.data)
        medians = np.median(runs, axis=0).tolist()
        return [LayerTime(*step, seconds) for step, seconds in zip(steps, medians, strict=True)]
