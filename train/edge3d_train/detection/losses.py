"""What a detector is asked to predict, and what its mistakes cost.

`truths` are each scene's boxes with their labels, [B, M, 8]. Unused rows come last, and have a
negative label. Nothing here is read back from the device, so a GPU never waits.
"""

import torch
from torch import Tensor
from torch.nn import functional

from edge3d_train.hardware import sent
from edge3d_train.models.bevnet import CellOutputs
from edge3d_train.models.proposals import PITCH, decode, encode
from edge3d_train.models.refiner import Refinement

_SPREAD = 0.35  # Of an object's heat, relative to the square root of its footprint's area.
_CODE_WEIGHTS = (0.6, 0.6, 0.9, 0.9, 0.9, 0.9, 0.6, 0.6)
_CORRECTION_WEIGHTS = (1.5, 2.0, 3.0, 4.0, 4.0, 4.0, 3.0)
_NOISE = (0.25, 0.25, 0.12, 0.12, 0.08, 0.08, 0.15)  # Standard deviations, as in a correction.
_SAMPLES = 16  # Along each side of a box, to estimate an overlap.


def proposal_loss(cells: CellOutputs, truths: Tensor) -> Tensor:
    """An object's heat is 1 in the occupied cell nearest its centre, which itself is often empty,
    and falls off from there. Its warm cells share the task of predicting its box."""
    heat, owner = _heat(cells, truths).max(1)
    owner += cells.clouds * truths.shape[1]
    truth = truths.flatten(0, 1)[owner]
    labels = truth[:, 7:].long().clamp(min=0)
    wanted = torch.zeros_like(cells.logits).scatter_(1, labels, heat[:, None])
    warmth = torch.where(heat > 0.1, heat, 0)
    totals = heat.new_zeros(truths.shape[:2].numel()).index_add_(0, owner, warmth)
    errors = (cells.codes - encode(truth, cells.anchors)).abs() @ sent(_CODE_WEIGHTS, heat.device)
    misfit = errors @ (warmth / totals[owner].clamp(min=0.1))
    return (misfit + _focal(cells.logits, wanted)) / (totals > 0).sum().clamp(min=1)


@torch.no_grad()
def boxes_to_refine(cells: CellOutputs, truths: Tensor, count: int) -> Tensor:
    """[B, count, 7]: the first stage's own boxes, and for a quarter the true ones, all disturbed.

    The first stage is surer of the objects that it trains on than it will be of others.
    """
    device, true_count = truths.device, count // 4
    boxes = truths.new_ones(len(truths), count, 7)
    if len(cells.codes):
        is_own = cells.clouds == torch.arange(len(truths), device=device)[:, None]
        chances = (cells.logits.amax(1).sigmoid() + 1e-6) * is_own + 1e-20
        rows = torch.multinomial(chances, count, replacement=True)
        boxes = decode(cells.codes[rows], cells.anchors[rows])
    objects = (truths[..., 7:] >= 0).sum(1, keepdim=True)
    rows = (torch.rand_like(boxes[:, :true_count, :1]) * objects).long()
    boxes[:, :true_count] = truths[..., :7].take_along_dim(rows, 1)
    noise = torch.randn_like(boxes) * sent(_NOISE, device) * torch.rand_like(boxes[..., :1])
    noise[:, :true_count] *= 1.5
    sizes = (boxes[..., 3:6] * noise[..., 3:6].exp()).clamp(0.1, 30)
    boxes += noise
    boxes[..., 3:6] = sizes
    return boxes


def refinement_loss(refined: Refinement, truths: Tensor) -> Tensor:
    """Each box is drawn to the nearest object, and scored by how well it fits once corrected."""
    distances = (refined.proposals[:, :, None, :2] - truths[:, None, :, :2]).norm(dim=3)
    distances, rows = torch.where(truths[:, None, :, 7] >= 0, distances, 1e4).min(2)
    boxes, labels = truths.take_along_dim(rows[..., None], 1).split([7, 1], 2)
    is_near = distances < 0.5 + 0.25 * boxes[..., 3]
    corrections, reversed_ = refined.corrections_to(boxes)
    errors = functional.smooth_l1_loss(
        refined.corrections, corrections, reduction="none", beta=0.02
    )
    direction = functional.binary_cross_entropy_with_logits(
        refined.reversal, reversed_.float(), reduction="none"
    )
    misfits = errors @ sent(_CORRECTION_WEIGHTS, errors.device) + 0.3 * direction[..., 0]

    overlap = estimated_overlap(refined.boxes().detach(), boxes)[..., None] * (labels >= 0)
    quality = (2 * overlap - 0.5).clamp(0, 1)
    wanted = torch.zeros_like(refined.quality).scatter_(2, labels.long().clamp(min=0), quality)
    entropy = functional.binary_cross_entropy_with_logits(refined.quality, wanted, reduction="none")
    return (misfits * is_near).sum() / is_near.sum().clamp(1) + 3 * entropy.sum(2).mean()


def estimated_overlap(first: Tensor, second: Tensor) -> Tensor:
    """Intersection over union in 3D, to about 0.01, from a grid of patches on the first box."""
    steps = (torch.arange(_SAMPLES, device=first.device) + 0.5) / _SAMPLES - 0.5
    grid = torch.cartesian_prod(steps, steps)
    ours, theirs = first[..., None, :], second[..., None, :]
    places = _turned(grid * ours[..., 3:5], ours[..., 6]) + ours[..., :2] - theirs[..., :2]
    depths = theirs[..., 3:5] / 2 - _turned(places, -theirs[..., 6]).abs()
    turn = ours[..., 6:] - theirs[..., 6:]
    patch = (ours[..., 3:5] * turn.cos()).hypot(ours[..., 3:5].flip(-1) * turn.sin()) / _SAMPLES
    area = (depths / patch + 0.5).clamp(0, 1).prod(-1).mean(-1) * first[..., 3:5].prod(-1)
    top = torch.minimum(*(x[..., 2] + x[..., 5] / 2 for x in (first, second)))
    bottom = torch.maximum(*(x[..., 2] - x[..., 5] / 2 for x in (first, second)))
    shared = area * (top - bottom).clamp(min=0)
    return shared / (first[..., 3:6].prod(-1) + second[..., 3:6].prod(-1) - shared)


def _turned(points: Tensor, angles: Tensor) -> Tensor:
    (x, y), cos, sin = points.unbind(-1), angles.cos(), angles.sin()
    return torch.stack([cos * x - sin * y, sin * x + cos * y], -1)


def _heat(cells: CellOutputs, truths: Tensor) -> Tensor:
    """[cells, M]: from each box of a cell's own scene."""
    boxes = truths[cells.clouds]
    offsets = _turned(cells.anchors[:, None, :2] - boxes[..., :2], -boxes[..., 6])
    touches = (offsets.abs() < (boxes[..., 3:5] + 1.2 * PITCH) / 2).all(2) & (boxes[..., 7] >= 0)
    squares = torch.where(touches, offsets.square().sum(2), 1e6)
    scenes = cells.clouds[:, None].expand_as(squares)
    least = squares.new_full(truths.shape[:2], 1e6).scatter_reduce(0, scenes, squares, "amin")
    variance = _SPREAD**2 * boxes[..., 3] * boxes[..., 4]
    return touches * ((least[cells.clouds] - squares) / (2 * variance)).exp()


def _focal(logits: Tensor, wanted: Tensor) -> Tensor:
    """Li et al., "Generalized Focal Loss" (2020), which takes targets between 0 and 1."""
    entropy = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
    return (entropy * (logits.sigmoid() - wanted).square()).sum()
