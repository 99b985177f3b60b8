"""A model of dicts, lists and tuples, seen as one of plain tensors."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from edge3d.errors import Error


class FlatModel(nn.Module):
    """Takes and gives tuples of tensors. Any other argument keeps the example's value."""

    def __init__(self, model: nn.Module, example: Any) -> None:
        super().__init__()
        arguments = tuple(example) if isinstance(example, tuple | list) else (example,)
        arguments = tuple(dict(x) if isinstance(x, Mapping) else x for x in arguments)
        leaves, structure = pytree.tree_flatten_with_path(arguments)
        given = {i: x for i, x in enumerate(leaves) if isinstance(x[1], Tensor | np.ndarray)}
        if not given:
            raise Error(
                "the example input holds no tensor. Give the model's arguments, as a tuple."
            )
        tensors = [torch.as_tensor(x).detach().cpu() for _, x in given.values()]

        def nested(inputs: tuple[Tensor, ...]) -> Any:
            values = dict(enumerate(x for _, x in leaves)) | dict(zip(given, inputs, strict=True))
            return pytree.tree_unflatten(values.values(), structure)

        self.model, self._nested = model, nested
        self._examples = [
            x.float().numpy() if x.is_floating_point() else x.numpy() for x in tensors
        ]
        self.input_keys = _keys([path for path, _ in given.values()])

    @property
    def examples(self) -> list[Tensor]:
        return list(map(torch.tensor, self._examples))

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(x for _, x in self._outputs(inputs))

    def output_keys(self, *inputs: Tensor) -> list[str] | None:
        return _keys([path for path, _ in self._outputs(inputs)])

    def _outputs(self, inputs: tuple[Tensor, ...]) -> list[tuple[Any, Tensor]]:
        leaves = pytree.tree_leaves_with_path(self.model(*self._nested(inputs)))
        return [(path, x) for path, x in leaves if isinstance(x, Tensor)]


def _keys(paths: list[Any]) -> list[str] | None:
    """The names that dicts give the tensors, if each has one of its own."""
    names = [".".join(str(x.key) for x in path if hasattr(x, "key")) for path in paths]
    return names if all(names) and len(set(names)) == len(names) else None
