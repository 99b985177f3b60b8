"""BEVNet's second stage: a point network that corrects each box, and says how good it then is."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from edge3d import ops
from edge3d_train.hardware import sent

POINTS = 64
MARGIN = 0.5
CORRECTION = 7  # A shift, the logarithms of three stretches, and a turn.
_CONTEXT = 9


@dataclass(frozen=True)
class Refinement:
    """Each box is looked at from behind, and mirrored so that the sensor is on its right.

    The network so meets one case instead of four, and mirroring a sweep mirrors its corrections.
    """

    proposals: Tensor  # [B, K, 7], heading away from the sensor.
    handedness: Tensor  # [B, K, 1]: -1 where the box's frame is mirrored, or else 1.
    corrections: Tensor  # [B, K, CORRECTION]
    reversal: Tensor  # [B, K, 1]: the logit that the object faces the other way.
    quality: Tensor  # [B, K, classes]: logits that grow with the corrected box's overlap.

    def boxes(self) -> Tensor:
        x, y, z, sizes, yaw = self.proposals.split([1, 1, 1, 3, 1], 2)
        along, across, up, stretches, turn = self.corrections.split([1, 1, 1, 3, 1], 2)
        cos, sin, across = yaw.cos(), yaw.sin(), across * self.handedness
        yaw = yaw + turn * self.handedness + torch.where(self.reversal > 0, math.pi, 0.0)
        centre = x + cos * along - sin * across, y + sin * along + cos * across, z + up
        return torch.cat([*centre, sizes * stretches.exp(), wrapped(yaw, 2 * math.pi)], 2)

    def corrections_to(self, boxes: Tensor) -> tuple[Tensor, Tensor]:
        """The corrections and reversals that would give `boxes`."""
        yaw, offsets = self.proposals[..., 6:], boxes[..., :3] - self.proposals[..., :3]
        along, across = _in_frame(offsets, yaw)
        stretches = (boxes[..., 3:6] / self.proposals[..., 3:6]).log()
        turn = boxes[..., 6:] - yaw
        shift = along, across * self.handedness, offsets[..., 2:]
        corrections = torch.cat([*shift, stretches, wrapped(turn, math.pi) * self.handedness], 2)
        return corrections, turn.cos() < 0


class Refiner(nn.Module):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.lift = nn.Linear(3, 32, bias=False)
        self.lift_context = nn.Linear(_CONTEXT, 32)
        self.per_point = nn.Sequential(
            nn.ReLU(True), nn.Linear(32, 64), nn.ReLU(True), nn.Linear(64, 128, bias=False)
        )
        self.per_box = nn.Sequential(
            nn.Linear(128 + _CONTEXT, 256), nn.ReLU(), nn.Linear(256, 192), nn.ReLU()
        )
        self.correct = nn.Linear(192, CORRECTION + 1)
        self.score = nn.Linear(192, classes)
        for layer in (*self.per_point, *self.per_box):
            if isinstance(layer, nn.Linear):
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")

    def forward(self, points: Tensor, boxes: Tensor) -> Refinement:
        centres, sizes, yaw = boxes.split([3, 3, 1], 2)
        along, across = _in_frame(centres, yaw)
        proposals = torch.cat([centres, sizes, torch.where(along < 0, yaw + math.pi, yaw)], 2)
        handedness = torch.where(along * across < 0, -1.0, 1.0).to(boxes.dtype)
        local, counts = ops.points_in_boxes(points, proposals, POINTS, MARGIN)
        mirror = handedness * _row(boxes, 0, 1, 0) + _row(boxes, 1, 0, 1)
        lifted = local.to(boxes.dtype) @ (mirror[..., None] * self.lift.weight.T)

        distance = (along * along + across * across + 1).sqrt()
        bearing = torch.cat([along, across], 2).abs() / distance
        crowding = (counts[..., None].to(boxes.dtype) + 1).log() / 2 - 2
        heading = (2 * yaw).cos(), (2 * yaw).sin() * handedness
        shape = sizes - _row(boxes, 3, 1, 1)
        context = torch.cat([shape, *heading, bearing, distance / 20 - 1, crowding], 2)
        each = self.per_point(lifted + self.lift_context(context)[:, :, None])
        # `max` has the cheaper gradient, and `amax` the simpler graph.
        pooled = each.max(2).values if self.training else each.amax(2)
        features = self.per_box(torch.cat([pooled, context], 2))
        corrections, reversal = self.correct(features).split([CORRECTION, 1], 2)
        return Refinement(proposals, handedness, corrections * 0.1, reversal, self.score(features))


def wrapped(angles: Tensor, period: float) -> Tensor:
    """To within half a period of zero."""
    return angles - period * (angles / period + 0.5).floor()


def _in_frame(vectors: Tensor, yaw: Tensor) -> tuple[Tensor, Tensor]:
    x, y, cos, sin = vectors[..., :1], vectors[..., 1:2], yaw.cos(), yaw.sin()
    return cos * x + sin * y, cos * y - sin * x


def _row(like: Tensor, *values: float) -> Tensor:
    return sent(values, like.device, like.dtype)
