"""What the exporter and the builder need to know about each operator of the portable format."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from edge3d.native import Spec


@dataclass(frozen=True)
class Schema:
    name: str
    # The ONNX function, in text form, that defines the operator in standard operators.
    body: str
    # As torch.library writes it: tensors, then attributes.
    signature: str
    # The outputs, from the inputs' shapes and the attributes. Tracers pass symbolic sizes, which
    # the compiled operator cannot take.
    outputs: Callable[..., list[Spec]]
    # For an operator with a gradient: its inputs' gradients, from its output's and the inputs.
    gradients: Callable[..., tuple[Any, ...]] | None = None
