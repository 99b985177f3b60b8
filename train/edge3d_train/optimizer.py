"""The optimisers and learning-rate schedules that a recipe can choose."""

import math

import torch

from edge3d_train.muon import Muon
from edge3d_train.recipe import OptimizerSettings, Recipe

_WARM_UP = 0.02  # Of a cosine schedule.


def optimizer_for(settings: OptimizerSettings, model: torch.nn.Module) -> torch.optim.Optimizer:
    groups = [
        {
            "params": [p for p in model.parameters() if (p.ndim > 1) == is_weight],
            "weight_decay": settings.weight_decay if is_weight else 0.0,
        }
        for is_weight in (True, False)
    ]
    if settings.method == "nesterov":
        return torch.optim.SGD(groups, settings.rate, momentum=0.9, nesterov=True)
    if settings.method == "muon":
        return Muon(groups, settings.rate)
    return torch.optim.AdamW(groups, settings.rate, fused=True)


def learning_rate(recipe: Recipe, epochs_done: float) -> float:
    settings, progress = recipe.optimizer, epochs_done / recipe.epochs
    if settings.schedule == "halving":
        return max(settings.rate / 2 ** (epochs_done // settings.halve_every), settings.final_rate)
    if settings.schedule == "exponential":
        return settings.rate * (settings.final_rate / settings.rate) ** progress
    left = min(progress / _WARM_UP, (1 + math.cos(math.pi * progress)) / 2)
    return settings.final_rate + (settings.rate - settings.final_rate) * left
