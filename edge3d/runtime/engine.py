"""Running a built engine."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from edge3d import backends
from edge3d.backends.base import Runner
from edge3d.errors import Error, explained
from edge3d.files import StrPath
from edge3d.io.clouds import pad_clouds, recentred
from edge3d.manifest import Manifest, Port
from edge3d.runtime.plan_file import read_plan


class Engine:
    """An engine from `edge3d build`, ready to run. Threads may share one.

    Args:
        path: the plan.
        threads: CPU threads for one call.
    """

    def __init__(self, path: StrPath, threads: int = 1) -> None:
        self._open(read_plan(path), threads, str(path))

    @classmethod
    def from_plan(cls, plan: bytes, threads: int = 1) -> "Engine":
        """Opens a plan that was built in this process and never saved."""
        engine = cls.__new__(cls)
        engine._open(plan, threads, "the engine")
        return engine

    def _open(self, plan: bytes, threads: int, name: str) -> None:
        if not isinstance(threads, int) or not 1 <= threads <= 1024:
            raise Error(f"threads must be a whole number from 1 to 1024, not {threads!r}.")
        self.manifest = manifest = Manifest.find(plan, name)
        backend = backends.named(manifest.backend)
        if obstacle := backend.obstacle():
            raise Error(
                f"{name} needs the {backend.name} back end, but {obstacle.rstrip('.')}. "
                f"To rebuild it for this machine: {manifest.build_command()}"
            )
        with explained(f"cannot load {name}", f"Rebuild it here: {manifest.build_command()}"):
            self.runner: Runner = backend.load(plan, manifest, threads)
        self._inputs = {port.name: _Input(port) for port in manifest.inputs}
        self._only_input = next(iter(self._inputs.values())) if len(self._inputs) == 1 else None

    @property
    def labels(self) -> list[str] | None:
        """The class names, where the model has them."""
        return self.manifest.labels

    def largest_batch(self, wanted: int) -> int:
        """`wanted`, or as much of it as one call takes."""
        port = self.manifest.inputs[0]
        shape = [size if isinstance(size, int) else wanted for size in port.shape]
        return min(self.runner.nearest_shape(port.name, shape)[0], wanted)

    def __call__(self, value: Any, stream: int | None = None) -> Any:
        """Runs an engine of one input, and returns its first output."""
        only = self._only_input
        if only is None:
            raise Error(f"this engine has inputs {', '.join(self._inputs)}. Use run({{name: x}}).")
        if type(value) is not np.ndarray and _is_on_device(value):
            return self._run_on_device({only.port.name: value}, stream)[0]
        return self._run({only.port.name: only.prepare(value)})[0]

    def run(self, feeds: Mapping[str, Any], stream: int | None = None) -> dict[str, Any]:
        """Runs on inputs by name. A cloud input also takes a list of clouds of any sizes.

        Inputs in GPU memory are read where they are, on the CUDA stream with the handle `stream`,
        and give outputs in GPU memory.
        """
        if not isinstance(feeds, Mapping) or feeds.keys() != self._inputs.keys():
            raise Error(f"run() takes a dict of exactly these inputs: {', '.join(self._inputs)}.")
        if any(map(_is_on_device, feeds.values())):
            outputs = self._run_on_device(feeds, stream)
        else:
            outputs = self._run({name: self._inputs[name].prepare(x) for name, x in feeds.items()})
        return {port.name: x for port, x in zip(self.manifest.outputs, outputs, strict=True)}

    def _run(self, feeds: dict[str, np.ndarray]) -> list[np.ndarray]:
        try:
            return self.runner.run(feeds)
        except Exception:
            with explained("the engine cannot run on this input"):
                raise

    def _run_on_device(self, feeds: Mapping[str, Any], stream: int | None) -> list[Any]:
        with explained("the engine cannot run on this input"):
            return self.runner.run_on_device(feeds, stream)


def _is_on_device(value: Any) -> bool:
    return getattr(value, "is_cuda", False) or hasattr(value, "__cuda_array_interface__")


class _Input:
    """Checks and converts what a caller passes. A frame like the last one costs almost nothing."""

    def __init__(self, port: Port) -> None:
        self.port = port
        self._dtype = np.dtype(port.dtype)
        self._accepted_shape: tuple[int, ...] | None = None

    def prepare(self, value: Any) -> np.ndarray:
        if type(value) is not np.ndarray or value.dtype != self._dtype:
            value = self._convert(value)
        if value.shape != self._accepted_shape:
            self.port.check_shape(value.shape)
            self._accepted_shape = value.shape
        if self.port.is_cloud and not (
            len(value) == 1 and math.isfinite(value.item(0) + value.item(1) + value.item(2))
        ):
            _refuse_empty_clouds(value)
        return value

    def _convert(self, value: Any) -> np.ndarray:
        with explained(f"{self.port.name} must be an array of numbers"):
            if self.port.is_cloud and isinstance(value, Sequence) and np.ndim(value[0]) == 2:
                return pad_clouds([self._convert(np.asarray(cloud)[None])[0] for cloud in value])
            array = np.asarray(value.detach() if hasattr(value, "detach") else value)
            if array.dtype == self._dtype and not self.port.is_cloud:
                return array
            if not np.can_cast(array.dtype, self._dtype, "same_kind"):
                raise Error(f"{self.port.name} must be {self._dtype}, not {array.dtype}.")
        self.port.check_shape(array.shape)
        if self.port.is_centred and not np.can_cast(array.dtype, np.float32):
            array = recentred(array)
        with np.errstate(over="ignore"):
            return array.astype(self._dtype, copy=False)


def _refuse_empty_clouds(clouds: np.ndarray) -> None:
    for index in np.flatnonzero(~np.isfinite(clouds[:, 0]).all(axis=1)):
        if not np.isfinite(clouds[index]).all(axis=1).any():
            raise Error(f"cloud {index} has no finite point. Leave it out of the batch.")
