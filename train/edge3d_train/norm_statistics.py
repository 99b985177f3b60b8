"""Estimates batch-norm statistics afresh, for the weights as they now are.

Running statistics lag behind binary weights as they flip. Averaging each batch's own is not enough
either: empty space gives every cell the same sum, which one batch puts above a threshold and the
next below, so later layers' averages describe a network that never runs. A binary model's norms are
therefore estimated one at a time, each behind the earlier ones' final statistics.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn

from edge3d.nn import BinaryLayer


class _SeenEnough(Exception):
    pass


@torch.no_grad()
def estimate_statistics(model: nn.Module, batches: Sequence[Tensor | Sequence[Tensor]]) -> None:
    """Each batch is the model's input, or a list of them. Leaves the model in evaluation mode."""
    inputs = [[batch] if isinstance(batch, Tensor) else batch for batch in batches]
    norms = _norms_in_order(model.eval(), inputs[0][0][:2])
    is_binary = any(isinstance(module, BinaryLayer) for module in model.modules())
    for group in [[norm] for norm in norms] if is_binary else [norms]:
        momenta = [norm.momentum for norm in group]
        for norm in group:
            norm.reset_running_stats()
            norm.train().momentum = None
        with group[-1].register_forward_hook(_stop):
            for batch in inputs:
                with suppress(_SeenEnough):
                    model(*batch)
        for norm, momentum in zip(group, momenta, strict=True):
            norm.eval().momentum = momentum


def _stop(*_: object) -> None:
    raise _SeenEnough


def _norms_in_order(model: nn.Module, x: Tensor) -> list[Any]:
    called: list[nn.Module] = []
    norms = [m for m in model.modules() if isinstance(m, nn.modules.batchnorm._BatchNorm)]
    hooks = [norm.register_forward_pre_hook(lambda norm, _: called.append(norm)) for norm in norms]
    model(x)
    for hook in hooks:
        hook.remove()
    return called
