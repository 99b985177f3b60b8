"""Muon, after Jordan et al. (2024): momentum, with each matrix's step made orthogonal.

Torch's own takes no convolutions, and works in bfloat16, which most CPUs only emulate.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.9
_LEAST_SIDE = 16  # A narrower matrix is a network's first or last, which AdamW suits better.


class Muon(torch.optim.AdamW):
    """Steps have the size of AdamW's, so the same rates serve. All but hidden layers use AdamW."""

    def __init__(self, groups: Iterable[dict[str, Any]], rate: float) -> None:
        super().__init__(groups, rate, fused=True)

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in filter(_is_hidden, group["params"]):
                state = self.state[weight]
                if not state:  # AdamW loads no state that lacks a step.
                    state.update(step=weight.new_zeros(()), momentum=torch.zeros_like(weight))
                momentum = state["momentum"]
                momentum.lerp_(weight.grad, 1 - _MOMENTUM)
                step = _orthogonalised(weight.grad.lerp(momentum, _MOMENTUM).flatten(1))
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(step.view_as(weight) * (group["lr"] * (0.2 * max(step.shape) ** 0.5)))
                weight.grad = None  # So that AdamW passes over it.
        super().step()


def _is_hidden(weight: Tensor) -> bool:
    return weight.grad is not None and weight.ndim > 1 and min(weight.shape[:2]) >= _LEAST_SIDE


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Five Newton-Schulz steps bring the singular values near 1. They run on the Gram matrix, which
    for a convolution is a ninth of the size."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-12)
    gram = matrix @ matrix.T
    identity = total = torch.eye(len(gram), device=gram.device)
    for _ in range(5):
        factor = 3.4445 * identity - 4.7750 * gram + 2.0315 * gram @ gram
        total, gram = factor @ total, factor @ gram @ factor
    return total @ matrix
