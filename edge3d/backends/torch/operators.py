"""The standard operators that the torch back end runs. It refuses a graph with any other.

Each takes a node's attributes and then its inputs. Inputs listed in HOST_INPUTS arrive as Python
values, since reading them from the GPU would stall it and break graph capture.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import onnx_ir as ir
import torch
from torch import Tensor
from torch.nn import functional

from edge3d.errors import Error

Attributes = dict[str, Any]

HOST_INPUTS = {
    **dict.fromkeys(("Reshape", "Expand", "Squeeze", "Unsqueeze", "ReduceMax", "ReduceMean"), (1,)),
    "Slice": (1, 2, 3, 4),
    "Split": (1,),
}

_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


def channels_last(weights: Tensor) -> Tensor:
    """The layout in which cuDNN uses tensor cores."""
    return weights.contiguous(
        memory_format=_CHANNELS_LAST.get(weights.ndim, torch.contiguous_format)
    )


def _padding(attributes: Attributes, rank: int) -> list[int]:
    pads = attributes.get("pads", [0] * 2 * rank)
    if (
        attributes.get("auto_pad", "NOTSET") not in ("NOTSET", "VALID")
        or pads[:rank] != pads[rank:]
    ):
        raise Error(
            "the torch back end needs equal padding on both sides. Choose another --backend."
        )
    return pads[:rank]


def _conv(attributes: Attributes, x: Tensor, weights: Tensor, bias: Tensor | None = None) -> Tensor:
    rank = x.ndim - 2
    strides, dilations = attributes.get("strides", 1), attributes.get("dilations", 1)
    convolve = getattr(functional, f"conv{rank}d")
    return convolve(
        x, weights, bias, strides, _padding(attributes, rank), dilations, attributes.get("group", 1)
    )


def _max_pool(attributes: Attributes, x: Tensor) -> Tensor:
    rank = x.ndim - 2
    return getattr(functional, f"max_pool{rank}d")(
        x,
        attributes["kernel_shape"],
        attributes.get("strides", 1),
        _padding(attributes, rank),
        attributes.get("dilations", 1),
        bool(attributes.get("ceil_mode")),
    )


def _gemm(attributes: Attributes, a: Tensor, b: Tensor, c: Tensor | None = None) -> Tensor:
    a, b = (x.T if attributes.get(key) else x for x, key in ((a, "transA"), (b, "transB")))
    alpha, beta = attributes.get("alpha", 1.0), attributes.get("beta", 1.0)
    return (a @ b) * alpha if c is None else torch.addmm(c, a, b, alpha=alpha, beta=beta)


def _reshape(attributes: Attributes, x: Tensor, shape: list[int]) -> Tensor:
    copies_zeros = not attributes.get("allowzero")
    return x.reshape(
        [x.shape[i] if size == 0 and copies_zeros else size for i, size in enumerate(shape)]
    )


def _unsqueeze(_: Attributes, x: Tensor, axes: list[int]) -> Tensor:
    for axis in sorted(axis % (x.ndim + len(axes)) for axis in axes):
        x = x.unsqueeze(axis)
    return x


def _slice(
    _: Attributes,
    x: Tensor,
    starts: list[int],
    ends: list[int],
    axes: Sequence[int] | None = None,
    steps: list[int] | None = None,
) -> Tensor:
    cuts = [slice(None)] * x.ndim
    for i, axis in enumerate(axes or range(len(starts))):
        cuts[axis] = slice(starts[i], ends[i], steps[i] if steps else 1)
    return x[tuple(cuts)]


def _split(attributes: Attributes, x: Tensor, sizes: list[int] | None = None) -> list[Tensor]:
    axis = attributes.get("axis", 0)
    return list(x.split(sizes, axis) if sizes else x.chunk(attributes["num_outputs"], axis))


def _gather_nd(attributes: Attributes, x: Tensor, indices: Tensor) -> Tensor:
    batch_axes = [
        torch.arange(size, device=x.device).reshape(-1, *[1] * (indices.ndim - 2 - axis))
        for axis, size in enumerate(x.shape[: attributes.get("batch_dims", 0)])
    ]
    return x[(*batch_axes, *indices.unbind(-1))]


def _gather(attributes: Attributes, x: Tensor, indices: Tensor) -> Tensor:
    axis = attributes.get("axis", 0) % x.ndim
    picked = x.index_select(axis, indices.reshape(-1) % x.shape[axis])
    return picked.reshape((*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))


def _reduce(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def run(attributes: Attributes, x: Tensor, axes: list[int] | None = None) -> Tensor:
        return function(x, axes or list(range(x.ndim)), bool(attributes.get("keepdims", 1)))

    return run


def _plain(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda _, *inputs: function(*inputs)


OPERATORS: dict[str, Callable[..., Tensor | list[Tensor]]] = {
    "Abs": _plain(torch.abs),
    "Add": _plain(torch.add),
    "And": _plain(torch.logical_and),
    "ArgMax": lambda a, x: x.argmax(a.get("axis", 0), bool(a.get("keepdims", 1))),
    "Atan": _plain(torch.atan),
    "BatchNormalization": lambda a, x, gamma, beta, mean, variance: functional.batch_norm(
        x, mean, variance, gamma, beta, eps=a.get("epsilon", 1e-5)
    ),
    "Cast": lambda a, x: x.to(getattr(torch, ir.DataType(a["to"]).numpy().name)),
    "Concat": lambda a, *inputs: torch.cat(inputs, a["axis"]),
    "Conv": _conv,
    "Cos": _plain(torch.cos),
    "Div": lambda _, a, b: torch.div(
        a, b, rounding_mode=None if a.is_floating_point() else "trunc"
    ),
    "Equal": _plain(torch.eq),
    "Exp": _plain(torch.exp),
    "Expand": lambda _, x, shape: x.expand(torch.broadcast_shapes(x.shape, tuple(shape))),
    "Flatten": lambda a, x: x.reshape(x.shape[: a.get("axis", 1)].numel(), -1),
    "Floor": _plain(torch.floor),
    "Gather": _gather,
    "GatherElements": lambda a, x, i: x.gather(a.get("axis", 0), i % x.shape[a.get("axis", 0)]),
    "GatherND": _gather_nd,
    "Gemm": _gemm,
    "GlobalAveragePool": lambda _, x: x.mean(list(range(2, x.ndim)), keepdim=True),
    "Greater": _plain(torch.gt),
    "GreaterOrEqual": _plain(torch.ge),
    "Identity": lambda _, x: x,
    "IsInf": lambda a, x: (
        x.isinf()
        & torch.where(x > 0, bool(a.get("detect_positive", 1)), bool(a.get("detect_negative", 1)))
    ),
    "IsNaN": _plain(torch.isnan),
    "LeakyRelu": lambda a, x: functional.leaky_relu(x, a.get("alpha", 0.01)),
    "Less": _plain(torch.lt),
    "Log": _plain(torch.log),
    "LogSoftmax": lambda a, x: x.log_softmax(a.get("axis", -1)),
    "MatMul": _plain(torch.matmul),
    "Max": lambda _, *inputs: functools.reduce(torch.maximum, inputs),
    "MaxPool": _max_pool,
    "Min": lambda _, *inputs: functools.reduce(torch.minimum, inputs),
    "Mul": _plain(torch.mul),
    "Neg": _plain(torch.neg),
    "Not": _plain(torch.logical_not),
    "Or": _plain(torch.logical_or),
    "PRelu": lambda _, x, slopes: torch.where(x < 0, x * slopes, x),
    "ReduceMax": _reduce(torch.amax),
    "ReduceMean": _reduce(torch.mean),
    "Relu": _plain(torch.relu),
    "Reshape": _reshape,
    "Shape": lambda a, x: torch.tensor(x.shape[a.get("start") : a.get("end")], dtype=torch.int64),
    "Sigmoid": _plain(torch.sigmoid),
    "Sin": _plain(torch.sin),
    "Slice": _slice,
    "Softmax": lambda a, x: x.softmax(a.get("axis", -1)),
    "Split": _split,
    "Sqrt": _plain(torch.sqrt),
    "Squeeze": lambda _, x, axes=None: x.squeeze() if axes is None else x.squeeze(axes),
    "Sub": _plain(torch.sub),
    "Transpose": lambda a, x: x.permute(a.get("perm") or list(range(x.ndim))[::-1]),
    "Unsqueeze": _unsqueeze,
    "Where": _plain(torch.where),
}
