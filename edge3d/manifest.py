"""What an engine says about itself. It travels inside the plan as JSON behind a marker, so it can
be read without the plan's back end."""

import dataclasses
import json
import shlex
from dataclasses import dataclass

from edge3d.errors import Error, explained

FORMAT_VERSION = 1
_MARKER = b"edge3d-engine:"

USUAL_POINTS = 2048
_USUAL_SIZE = 64  # Of any other free axis.


@dataclass(frozen=True)
class Port:
    """An input or an output. An axis of any size is given by its name."""

    name: str
    dtype: str
    shape: list[int | str]
    is_cloud: bool = False  # [batch, points, 3], where rows that are not finite are absent.
    is_centred: bool = False  # The graph starts by centring it, so moving it changes nothing.

    def __str__(self) -> str:
        return f"{self.name}: {self.dtype} [{', '.join(map(str, self.shape))}]"

    @property
    def is_dynamic(self) -> bool:
        return any(isinstance(size, str) for size in self.shape)

    def usual_shape(self, batch: int = 1) -> list[int]:
        free = USUAL_POINTS if len(self.shape) == 3 and 3 in self.shape[1:] else _USUAL_SIZE
        return [
            size if isinstance(size, int) else free if axis else batch
            for axis, size in enumerate(self.shape)
        ]

    def accepts(self, shape: tuple[int, ...]) -> bool:
        return len(shape) == len(self.shape) and all(
            isinstance(wanted, str) or wanted == size
            for wanted, size in zip(self.shape, shape, strict=True)
        )

    def check_shape(self, shape: tuple[int, ...]) -> None:
        if not self.accepts(shape):
            hint = " For one item, pass x[None]." if self.accepts((1, *shape)) else ""
            raise Error(f"the engine takes {self}, not shape {list(shape)}.{hint}")
        if 0 in shape:
            raise Error(f"{self.name} is empty: its shape is {list(shape)}. Skip this frame.")

    def check_device_input(self, dtype: str, shape: tuple[int, ...]) -> None:
        """Data in GPU memory is read as it is."""
        self.check_shape(shape)
        if dtype != self.dtype:
            raise Error(f"{self.name} must be {self.dtype} in GPU memory, not {dtype}. Cast it.")


@dataclass(frozen=True)
class Source:
    path: str  # From the engine's folder, or a shipped model's name.
    is_shipped: bool
    sha256: str


@dataclass(frozen=True)
class Manifest:
    backend: str
    int1: bool
    fp16: bool
    inputs: list[Port]
    outputs: list[Port]
    labels: list[str] | None
    source: Source
    versions: dict[str, str]
    binary_layers: int
    float_layers: int
    # Whether rounding can change no sign and no choice of neighbours.
    is_exact: bool
    weight_bytes: int
    activation_bytes: int  # The most that is alive at once, for each batch item.

    def build_command(self) -> str:
        flags = ["--int1"] * self.int1 + ["--fp16"] * self.fp16
        return shlex.join(["edge3d", "build", self.source.path, *flags])

    def to_text(self) -> str:
        fields = {"format": FORMAT_VERSION} | dataclasses.asdict(self)
        return _MARKER.decode() + json.dumps(fields, separators=(",", ":"))

    @staticmethod
    def is_in(plan: bytes) -> bool:
        return _MARKER + b'{"format":' in plan

    @classmethod
    def find(cls, plan: bytes, name: str) -> "Manifest":
        start = plan.rfind(_MARKER + b'{"format":')
        if start < 0:
            raise Error(f"{name} is not a whole edge3d engine. Make one with `edge3d build`.")
        with explained(f"{name} is damaged", "Copy or build it again."):
            text = plan[start + len(_MARKER) :].decode("latin-1")  # The JSON itself is ASCII.
            fields, _ = json.JSONDecoder().raw_decode(text)
            if fields.pop("format") > FORMAT_VERSION:
                raise Error(f"{name} was built by a newer edge3d. Upgrade edge3d, or rebuild it.")
            for key in ("inputs", "outputs"):
                fields[key] = [Port(**port) for port in fields[key]]
            return cls(**fields | {"source": Source(**fields["source"])})
