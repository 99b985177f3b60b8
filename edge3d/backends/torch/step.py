"""One torch call of a program."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import onnx_ir as ir
from torch import Tensor


@dataclass
class Step:
    node: ir.Node
    function: Callable[..., Any]
    arguments: list[Any]  # An ir.Value for each that changes from run to run.
    outputs: Sequence[ir.Value]
    last_uses: Sequence[ir.Value] = ()

    def run(self, values: dict[ir.Value, Tensor]) -> None:
        result = self.function(
            *(values[x] if isinstance(x, ir.Value) else x for x in self.arguments)
        )
        values.update(
            zip(self.outputs, result if isinstance(result, list) else [result], strict=True)
        )
