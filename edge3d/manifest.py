"""What an engine says about itself. It travels inside the plan as JSON behind a marker, so it can
be read without the plan's back end."""

import dataclasses
import json
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from edge3d.errors import Error, explained

FORMAT_VERSION = 3
_MARKER = b"edge3d-engine:"

# The outputs that each task decodes. A classifier's scores are its first output, of any name, and
# so may a segmenter's be: see `gives_point_scores`.
TASK_OUTPUTS = {
    "classify": (),
    "segment": ("labels", "scores", "nearest"),
    "detect": ("boxes", "scores", "labels"),
}

# Layouts name their axes: batch, points, channels, and a grid's sides.
POINTS_FIRST, CHANNELS_FIRST, GRID = "BNC", "BCN", "BCXYZ"
XYZ = ["x", "y", "z"]

UNKNOWN_BELOW = "unknown_below"  # The setting: a classifier's least probability for an answer.
USUAL_POINTS = 2048
USUAL_SWEEP = 120_000
_USUAL_SIZE = 64  # Of any other free axis.


@dataclass(frozen=True)
class Port:
    """An input or an output. An axis of any size is given by its name."""

    name: str
    dtype: str
    shape: list[int | str]
    layout: str | None = None  # None for any other tensor.
    is_cloud: bool = field(init=False)
    # A cloud's channels, as `read_points` names them.
    fields: list[str] = field(default_factory=list)
    units: str | None = None  # "m" where the preprocessing depends on them.
    # The whole graph ignores rows that are not finite, so a cloud may be padded with them.
    absent_rows_safe: bool = False
    is_centred: bool = False  # The graph starts by centring it, so moving it changes nothing.
    grid_side: float | None = None  # In metres, of a fixed grid about the cloud's centre.
    preprocessing: list[str] = field(default_factory=list)  # Operators, with their attributes.
    # Only for a sweep: the least and the greatest x, y and z that the graph looks at.
    bounds: list[list[float]] | None = None
    # Only for an input that picks one of these, by its index or by a one-hot row.
    categories: list[str] = field(default_factory=list)
    default: int | None = None  # The index where a caller leaves the input out. -1 picks none.

    def __post_init__(self) -> None:
        object.__setattr__(self, "is_cloud", self.layout in (POINTS_FIRST, CHANNELS_FIRST))

    def __str__(self) -> str:
        return f"{self.name}: {self.dtype} [{', '.join(map(str, self.shape))}]"

    @property
    def point_axis(self) -> int:
        """Of a cloud."""
        return 1 if self.layout == POINTS_FIRST else 2

    @property
    def has_coordinates(self) -> bool:
        return self.fields[:3] == XYZ

    @property
    def is_one_hot(self) -> bool:
        """Of a category."""
        return any(size != 1 for size in self.shape[1:])

    @property
    def has_free_batch(self) -> bool:
        return bool(self.shape) and isinstance(self.shape[0], str)

    @property
    def is_dynamic(self) -> bool:
        return any(isinstance(size, str) for size in self.shape)

    def usual_shape(self, batch: int = 1) -> list[int]:
        free = USUAL_SWEEP if self.bounds else USUAL_POINTS if self.is_cloud else _USUAL_SIZE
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


def with_meanings(
    ports: Sequence[Port],
    fields: Mapping[str, Sequence[str]] | None = None,
    categories: Mapping[str, Sequence[str]] | None = None,
    defaults: Mapping[str, int] | None = None,
) -> list[Port]:
    """The inputs, with what a graph cannot show of them. Each mapping is by input name."""
    stated = {port.name: port for port in ports}
    for name in {**(fields or {}), **(categories or {}), **(defaults or {})}.keys() - stated:
        raise Error(f"the model has no input {name!r}. Name one of: {', '.join(stated)}.")
    for name, names in (fields or {}).items():
        stated[name] = _with_fields(stated[name], list(names))
    for name, names in (categories or {}).items():
        stated[name] = _with_categories(stated[name], list(names))
    for name, index in (defaults or {}).items():
        if not stated[name].categories or not -1 <= index < len(stated[name].categories):
            raise Error(f"the default of {name} must be the index of one of its categories, or -1.")
        stated[name] = dataclasses.replace(stated[name], default=index)
    return list(stated.values())


def _with_fields(port: Port, names: list[str]) -> Port:
    layouts = [
        layout
        for layout, axis in ((POINTS_FIRST, 2), (CHANNELS_FIRST, 1))
        if len(port.shape) == 3 and port.shape[axis] == len(names) and port.layout in (None, layout)
    ]
    if len(layouts) != 1:
        raise Error(
            f"cannot tell where {port} holds the {len(names)} fields {', '.join(names)}. Name "
            "each of its channels, x, y and z included."
        )
    return dataclasses.replace(port, layout=layouts[0], fields=names)


def _with_categories(port: Port, names: list[str]) -> Port:
    sides = [size for size in port.shape[1:] if size != 1]
    is_index = not sides and "int" in port.dtype
    if not (port.shape and (is_index or sides == [len(names)])) or len(set(names)) < len(names):
        raise Error(
            f"{port} is neither an integer index nor a one-hot row of {len(names)}. Name each of "
            "its categories once."
        )
    return Port(port.name, port.dtype, port.shape, categories=names)


def gives_point_scores(outputs: Sequence[Port]) -> bool:
    """Whether the first output could be a segmenter's plain scores, [B, N, C] or [B, C, N]."""
    return len(outputs[0].shape) == 3 and outputs[0].dtype.startswith("float")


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
    task: str | None  # A key of TASK_OUTPUTS.
    labels: list[str] | None
    training_splits: list[str]  # The splits or folds that the model has seen, where it says.
    settings: dict[str, float]  # That the task needs to know, such as a sensor's height.
    source: Source
    versions: dict[str, str]
    binary_layers: int
    float_layers: int
    # Whether rounding can change no sign and no choice of neighbours.
    is_exact: bool
    weight_bytes: int
    activation_bytes: int  # The most that is alive at once, for each batch item.
    int8: bool = False
    int8_layers: int = 0
    int8_error: float = 0.0  # How far its outputs may be from the float model's.

    def class_names(self, count: int) -> list[str]:
        """The labels, or numbers where the model has none for that many classes."""
        labels = self.labels
        return labels if labels and len(labels) == count else [*map(str, range(count))]

    def build_command(self) -> str:
        flags = ["--int1"] * self.int1 + ["--fp16"] * self.fp16
        flags += ["--int8", "--inputs", "FOLDER"] * self.int8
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
            version = fields.pop("format")
            if version > FORMAT_VERSION:
                raise Error(f"{name} was built by a newer edge3d. Upgrade edge3d, or rebuild it.")
            if version == 1:
                _upgrade_version_1(fields)
            for key in ("inputs", "outputs"):
                for port in fields[key]:
                    del port["is_cloud"]
                fields[key] = [Port(**port) for port in fields[key]]
            return cls(**fields | {"source": Source(**fields["source"])})


def _upgrade_version_1(fields: dict[str, Any]) -> None:
    """Version 1 states no task and no layout. This is how the edge3d that wrote it read it.

    plugins/runtime/plan.cpp does the same.
    """
    names = tuple(port["name"] for port in fields["outputs"])
    segments = names == TASK_OUTPUTS["segment"]
    classifies = len(fields["outputs"][0]["shape"]) == 2
    fields["task"] = "segment" if segments else "classify" if classifies else None
    fields["training_splits"], fields["settings"] = [], {}
    for port in fields["inputs"]:
        _, *item = port["shape"] or [0]
        if len(item) == 2 and 3 in item:
            port["layout"], port["fields"] = POINTS_FIRST if item[1] == 3 else CHANNELS_FIRST, XYZ
        elif len(item) == 4 and item[0] == 1:
            port["layout"] = GRID
        # Only edge3d's own networks are known to ignore absent rows throughout.
        port["absent_rows_safe"] = port["is_centred"] and (segments or names == ("scores",))
