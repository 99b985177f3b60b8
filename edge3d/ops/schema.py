"""The one declaration of each operator of the portable format: its meaning and its traits.

Its output shapes are stated in its operator.cpp, and read through `native.Kernel.output_rules`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

DOMAIN = "edge3d"
OPSET = 1  # The version of edge3d's ONNX format.


@dataclass(frozen=True)
class Schema:
    name: str
    # The ONNX function, in text form, that defines the operator in standard operators.
    body: str
    # As torch.library writes it: tensors, then attributes. None where the compiler lowers the
    # operator to others, so that it has no kernel of its own name.
    signature: str | None = None
    # For an operator with a gradient: its inputs' gradients, from its output's and the inputs.
    gradients: Callable[..., tuple[Any, ...]] | None = None

    # The inputs that are clouds, [B, N, C]. An absent row in one changes no other row's result.
    clouds: tuple[int, ...] = ()
    # Moving the first cloud changes nothing.
    centres: bool = False
    # It gives some of the cloud's own points, and the same ones wherever the cloud lies.
    selects_points: bool = False
    # Its float outputs are coordinates, which must stay float32. Absent rows stay absent.
    gives_coordinates: bool = False
    # Its first output is a grid of 0 and 1.
    gives_occupancy: bool = False
    # Its first output is the indices of each query's neighbours, [B, Q, k].
    gives_neighbours: bool = False
    # Its first output is the indices of some of the cloud's points, [B, samples].
    gives_samples: bool = False
    # The kernel may round differently from the body, which can flip a near tie.
    rounds: bool = False
    # From its attributes, the side in metres of its grid about the cloud's centre, or zero.
    grid_side: Callable[..., float] | None = None
    # An attribute that is a length in metres unless it is zero, so that the input's units matter.
    metric_attribute: str | None = None
    # From its attributes, the opposite corners of the fixed region that it reads of a sweep.
    bounds: Callable[..., list[list[float]]] | None = None


SCHEMAS: dict[str, Schema] = {}


def declare(*schemas: Schema) -> None:
    SCHEMAS.update((schema.name, schema) for schema in schemas)
