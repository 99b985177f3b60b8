"""What every back end provides."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from edge3d.errors import Error
from edge3d.files import write_bytes
from edge3d.manifest import Manifest

if TYPE_CHECKING:
    import onnx_ir as ir

Feeds = Mapping[str, np.ndarray]
Shapes = Mapping[str, Sequence[int]]

TIMED_RUNS = 100


def release(version: str) -> tuple[int, ...]:
    """A version's major and minor numbers."""
    return tuple(map(int, version.split(".")[:2]))


@dataclass(frozen=True)
class ShapeRange:
    """The input shapes that a TensorRT plan takes, and the ones it is tuned for, by input name."""

    smallest: Shapes = field(default_factory=dict)
    usual: Shapes = field(default_factory=dict)
    largest: Shapes = field(default_factory=dict)


@dataclass(frozen=True)
class LayerTime:
    name: str
    kind: str
    seconds: float


@dataclass(frozen=True)
class DeviceTimes:
    """Median seconds. The copies and the compute are timed by CUDA events."""

    enqueue: float
    h2d: float
    compute: float
    d2h: float
    uses_cuda_graph: bool


class Runner(ABC):
    """A loaded engine. Any number of threads may share it."""

    device_name: str | None = None  # The GPU that it runs on.

    @abstractmethod
    def run(self, feeds: Feeds) -> list[np.ndarray]:
        """The outputs, in the manifest's order."""

    def nearest_shape(self, name: str, shape: Sequence[int]) -> list[int]:
        """The closest that the plan takes for this input."""
        return list(shape)

    def run_on_device(self, feeds: Mapping[str, Any], stream: int | None) -> list[Any]:
        raise Error("this engine runs on the CPU. Pass it NumPy arrays, or build it for a GPU.")

    @abstractmethod
    def layer_times(self, feeds: Feeds) -> list[LayerTime]: ...

    def device_times(self, feeds: Feeds) -> DeviceTimes | None:
        return None


class Backend(ABC):
    name: str

    @abstractmethod
    def obstacle(self) -> str | None:
        """Why this machine cannot use the back end, with the remedy."""

    def obstacle_to_auto(self) -> str | None:
        return self.obstacle()

    def device_bytes_in_use(self) -> int | None:
        return None

    def files_of(self, path: Path) -> list[Path]:
        """The files that saving a plan at `path` writes."""
        return [path]

    def advice(self, plan: bytes, path: Path) -> str | None:
        """What to tell a user who has just saved `plan` at `path`."""
        return None

    @abstractmethod
    def versions(self) -> dict[str, str]: ...

    @abstractmethod
    def build(self, model: "ir.Model", manifest: Manifest, shapes: ShapeRange) -> bytes:
        """A plan in the back end's own format, with the manifest inside it."""

    def save(self, plan: bytes, path: Path) -> None:
        write_bytes(path, plan)

    @abstractmethod
    def check_whole(self, plan: bytes, path: Path) -> None:
        """Raises if the file has changed since it was saved."""

    @abstractmethod
    def load(self, plan: bytes, manifest: Manifest, threads: int) -> Runner: ...
