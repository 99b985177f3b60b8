"""The optimisers and learning-rate schedules that a recipe can choose."""

import math
from typing import Any

import torch

from edge3d.nn import BinaryLayer
from edge3d_train.muon import Muon
from edge3d_train.recipe import OptimizerSettings, Recipe

_WARM_UP = 0.02  # Of a cosine schedule.


def optimizer_for(settings: OptimizerSettings, model: torch.nn.Module) -> torch.optim.Optimizer:
    binary = [x.weight for x in model.modules() if isinstance(x, BinaryLayer)]
    scaled = binary if settings.glorot_rates else []
    others = [p for p in model.parameters() if all(p is not weight for weight in scaled)]
    groups: list[dict[str, Any]] = [
        {
            "params": [p for p in others if (p.ndim > 1) == is_weight],
            "weight_decay": settings.weight_decay if is_weight else 0.0,
        }
        for is_weight in (True, False)
    ]
    # Scaling a weight scales its gradient too, which only Adam and Muon divide out again.
    power = 2 if settings.method == "nesterov" else 1
    groups += [
        {"params": [weight], "weight_decay": 0.0, "rate_scale": _glorot(weight) ** -power}
        for weight in scaled
    ]
    if settings.method == "nesterov":
        return torch.optim.SGD(groups, settings.rate, momentum=0.9, nesterov=True, fused=True)
    if settings.method == "muon":
        return Muon(groups, settings.rate)
    return torch.optim.AdamW(groups, settings.rate, fused=True)


def _glorot(weight: torch.Tensor) -> float:
    """As BinaryConnect has it, which is half of Glorot's own bound."""
    return math.sqrt(1.5 / (sum(weight.shape[:2]) * weight[0, 0].numel()))


def keep_rates_on(device: torch.device, optimizer: torch.optim.Optimizer) -> None:
    """As tensors, so that a replayed step sees them change."""
    for group in optimizer.param_groups:
        group.update(lr=torch.zeros((), device=device), capturable=device.type == "cuda")


def set_rate(optimizer: torch.optim.Optimizer, rate: float) -> None:
    for group in optimizer.param_groups:
        group["lr"].fill_(rate * group.get("rate_scale", 1))


def learning_rate(recipe: Recipe, epochs_done: float) -> float:
    settings, progress = recipe.optimizer, epochs_done / recipe.epochs
    if settings.schedule == "halving":
        return max(settings.rate / 2 ** (epochs_done // settings.halve_every), settings.final_rate)
    if settings.schedule == "exponential":
        return settings.rate * (settings.final_rate / settings.rate) ** progress
    left = min(progress / _WARM_UP, (1 + math.cos(math.pi * progress)) / 2)
    return settings.final_rate + (settings.rate - settings.final_rate) * left
