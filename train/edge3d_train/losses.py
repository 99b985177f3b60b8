"""The losses that a recipe can choose."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from edge3d.nn import BinaryLayer
from edge3d_train.recipe import LossSettings


def squared_hinge(scores: Tensor, labels: Tensor) -> Tensor:
    """One against the rest. The BV-CNN paper's equation 4 misprints the square as a root."""
    targets = 2.0 * functional.one_hot(labels, scores.shape[1]) - 1
    return (1 - targets * scores).clamp(min=0).square().mean(1)


def binarisation_error(model: nn.Module, over: Literal["mean", "sum"]) -> Tensor:
    """The squared distance from the weights to alpha * sign(weights), averaged over the layers."""
    errors = [
        getattr(torch, over)((layer.weight.abs().flatten(1) - layer.alpha()[:, None]).square())
        for layer in model.modules()
        if isinstance(layer, BinaryLayer)
    ]
    return torch.stack(errors).mean() if errors else torch.zeros(())


def distillation(scores: Tensor, teacher_scores: Tensor, temperature: float) -> Tensor:
    soft_labels = (teacher_scores / temperature).softmax(1)
    return (
        functional.cross_entropy(scores / temperature, soft_labels, reduction="none")
        * temperature**2
    )


def training_loss(
    settings: LossSettings,
    model: nn.Module,
    scores: Tensor,
    labels: Tensor,
    teacher_scores: Tensor | None,
) -> Tensor:
    """From scores [n, classes]. A row whose label is negative does not count."""
    counts, labels = labels >= 0, labels.clamp(min=0)
    if settings.kind == "squared_hinge":
        losses = squared_hinge(scores, labels)
    else:
        losses = functional.cross_entropy(
            scores, labels, reduction="none", label_smoothing=settings.label_smoothing
        )
    if teacher_scores is not None:
        distilled = distillation(scores, teacher_scores, settings.temperature)
        losses = torch.lerp(losses, distilled, settings.teacher_share)
    loss = (losses * counts).sum() / counts.sum()
    if settings.gamma:
        loss = loss + settings.gamma * binarisation_error(model, settings.gamma_over)
    return loss
