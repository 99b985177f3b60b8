"""The operators as `torch.ops.edge3d`, which torch.compile and torch.export can trace."""

from collections.abc import Sequence
from typing import Any

import torch

from edge3d.ops import native
from edge3d.ops.schema import DOMAIN, OPSET, SCHEMAS, Schema


def _output_specs(
    name: str, inputs: Sequence[torch.Tensor], attributes: dict[str, Any]
) -> list[native.Spec]:
    shapes = [x.shape for x in inputs]
    return [rule.spec(shapes) for rule in native.kernel(name, attributes).output_rules]


def _register(schema: Schema) -> Any:
    def run(*inputs: torch.Tensor, **attributes: Any) -> list[torch.Tensor]:
        return native.kernel(schema.name, attributes).run_torch(*inputs)

    def trace(*inputs: torch.Tensor, **attributes: Any) -> list[torch.Tensor]:
        specs = _output_specs(schema.name, inputs, attributes)
        return [inputs[0].new_empty(shape, dtype=getattr(torch, dtype)) for dtype, shape in specs]

    name = schema.name.lower()
    torch.library.define(f"{DOMAIN}::{name}", f"({schema.signature}) -> Tensor[]")
    torch.library.impl(f"{DOMAIN}::{name}", ["cpu", "cuda"], run)
    torch.library.register_fake(f"{DOMAIN}::{name}", trace)
    if gradients := schema.gradients:
        torch.library.register_autograd(
            f"{DOMAIN}::{name}",
            lambda context, outputs: gradients(outputs[0], *context.saved_tensors),
            setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
        )
    return getattr(torch.ops.edge3d, name).default


_OPERATORS = {name: _register(schema) for name, schema in SCHEMAS.items() if schema.signature}


def onnx_node(
    name: str,
    inputs: Sequence[torch.Tensor],
    attributes: dict[str, Any],
    outputs: list[native.Spec],
) -> list[torch.Tensor]:
    """Leaves a bare edge3d node in the graph that is being exported."""
    return list(
        torch.onnx.ops.symbolic_multi_out(
            f"{DOMAIN}::{name}",
            inputs,
            attributes,
            dtypes=[getattr(torch, dtype) for dtype, _ in outputs],
            shapes=[shape for _, shape in outputs],
            version=OPSET,
        )
    )


def call(name: str, inputs: Sequence[torch.Tensor], attributes: dict[str, Any]) -> list[Any]:
    if not SCHEMAS[name].gradients:
        inputs = [tensor.detach() for tensor in inputs]
    if torch.onnx.is_in_onnx_export():
        return onnx_node(name, inputs, attributes, _output_specs(name, inputs, attributes))
    return _OPERATORS[name](*inputs, **attributes)
