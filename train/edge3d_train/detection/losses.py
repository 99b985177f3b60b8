"""What a detector is asked to predict, and what its mistakes cost.

`truth` is one scene's boxes with their labels, [M, 8].
"""

import torch
from torch import Tensor
from torch.nn import functional

from edge3d.tasks.detect.boxes import overlaps
from edge3d_train.models.bevnet import CellOutputs
from edge3d_train.models.proposals import PITCH, decode, encode
from edge3d_train.models.refiner import Refinement

_SPREAD = 0.35  # Of an object's heat, relative to the square root of its footprint's area.
_CODE_WEIGHTS = (0.6, 0.6, 0.9, 0.9, 0.9, 0.9, 0.6, 0.6)
_CORRECTION_WEIGHTS = (1.5, 2.0, 3.0, 4.0, 4.0, 4.0, 3.0)
_NOISE = (0.25, 0.25, 0.12, 0.12, 0.08, 0.08, 0.15)  # Standard deviations, as in a correction.


def proposal_loss(cells: CellOutputs, truths: list[Tensor]) -> Tensor:
    """An object's heat is 1 in the occupied cell nearest its centre, which itself is often empty,
    and falls off from there. Its warm cells share the task of predicting its box."""
    total, objects = 0 * cells.logits.sum(), 0
    for cloud, truth in enumerate(truths):
        own = cells.of(cloud)
        wanted = torch.zeros_like(own.logits)
        if len(truth) and len(wanted):
            heat, owner = _heat(own.anchors, truth).max(1)
            wanted.scatter_(1, truth[owner, 7:].long(), heat[:, None])
            warm = heat > 0.1
            heat, owner = heat[warm], owner[warm]
            heats = heat.new_zeros(len(truth)).index_add_(0, owner, heat)
            errors = (own.codes[warm] - encode(truth[owner], own.anchors[warm])).abs()
            total = total + (errors @ errors.new_tensor(_CODE_WEIGHTS)) @ (heat / heats[owner])
            objects += int((heats > 0).sum())
        total = total + _focal(own.logits, wanted)
    return total / max(objects, 1)


@torch.no_grad()
def boxes_to_refine(cells: CellOutputs, truths: list[Tensor], count: int) -> Tensor:
    """[B, count, 7]: the first stage's own boxes, and for a quarter the true ones, all disturbed.

    The first stage is surer of the objects that it trains on than it will be of others.
    """
    boxes = cells.codes.new_ones(len(truths), count, 7)
    for cloud, truth in enumerate(truths):
        own = cells.of(cloud)
        if len(own.codes):
            rows = torch.multinomial(own.logits.amax(1).sigmoid() + 1e-6, count, replacement=True)
            boxes[cloud] = decode(own.codes[rows], own.anchors[rows])
        if len(truth):
            boxes[cloud, : count // 4] = truth[torch.randint(len(truth), (count // 4,)), :7]
    noise = torch.randn_like(boxes) * boxes.new_tensor(_NOISE) * torch.rand_like(boxes[..., :1])
    noise[:, : count // 4] *= 1.5
    sizes = (boxes[..., 3:6] * noise[..., 3:6].exp()).clamp(0.1, 30)
    boxes += noise
    boxes[..., 3:6] = sizes
    return boxes


def refinement_loss(refined: Refinement, truths: list[Tensor]) -> Tensor:
    """Each box is drawn to the nearest object, and scored by how well it fits once corrected."""
    nearest = torch.stack([_nearest(*pair) for pair in zip(refined.proposals, truths, strict=True)])
    boxes, labels = nearest[..., :7], nearest[..., 7:].long()
    distances = (boxes - refined.proposals)[..., :2].norm(dim=2)
    is_near = distances < 0.5 + 0.25 * boxes[..., 3]
    corrections, reversed_ = (x[is_near] for x in refined.corrections_to(boxes))
    errors = functional.smooth_l1_loss(
        refined.corrections[is_near], corrections, reduction="none", beta=0.02
    )
    direction = functional.binary_cross_entropy_with_logits(
        refined.reversal[is_near], reversed_.float(), reduction="sum"
    )
    misfit = (errors @ errors.new_tensor(_CORRECTION_WEIGHTS)).sum() + 0.3 * direction

    _, shared = overlaps(refined.boxes().numpy(force=True), boxes.numpy(force=True))
    quality = (2 * boxes.new_tensor(shared) - 0.5).clamp(0, 1)
    wanted = torch.zeros_like(refined.quality).scatter_(2, labels, quality[..., None])
    entropy = functional.binary_cross_entropy_with_logits(refined.quality, wanted, reduction="none")
    return misfit / is_near.sum().clamp(1) + 3 * entropy.sum(2).mean()


def _nearest(boxes: Tensor, truth: Tensor) -> Tensor:
    far_away = boxes.new_tensor([[1e4, 1e4, 0, 1, 1, 1, 0, 0]])  # For a scene with no objects.
    truth = torch.cat([truth, far_away])
    return truth[(boxes[:, None, :2] - truth[:, :2]).norm(dim=2).argmin(1)]


def _heat(anchors: Tensor, boxes: Tensor) -> Tensor:
    """[cells, boxes]"""
    x, y = (anchors[:, None, :2] - boxes[:, :2]).unbind(2)
    cos, sin = boxes[:, 6].cos(), boxes[:, 6].sin()
    along, across = (cos * x + sin * y).abs(), (cos * y - sin * x).abs()
    touches = (along < (boxes[:, 3] + 1.2 * PITCH) / 2) & (across < (boxes[:, 4] + 1.2 * PITCH) / 2)
    squares = torch.where(touches, x * x + y * y, 1e6)
    variance = _SPREAD**2 * boxes[:, 3] * boxes[:, 4]
    return touches * ((squares.amin(0) - squares) / (2 * variance)).exp()


def _focal(logits: Tensor, wanted: Tensor) -> Tensor:
    """Li et al., "Generalized Focal Loss" (2020), which takes targets between 0 and 1."""
    entropy = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
    return (entropy * (logits.sigmoid() - wanted).square()).sum()
