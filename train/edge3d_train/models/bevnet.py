"""BEVNet: from a whole sweep to boxes."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from edge3d import ops
from edge3d_train.models.proposals import BOX_CODE, CELL, PRIOR, STRIDE, Area, Proposals, decode
from edge3d_train.models.refiner import Refinement, Refiner

CAPACITY = 64
_PEAKS_PER_BOX = 4
MOST_BOXES = 3840 // _PEAKS_PER_BOX  # TensorRT sorts no more values than that.
_LEAST_LOGIT = -2.5  # Of a proposal: a score of 0.08.
_LOOKS = 3  # Each has the points of a better box.
_LEAST_SCORE = 0.05  # Of a refined box.
_ELBOW_ROOM = 0.1  # Metres by which a box may miss its duplicate's centre.


@dataclass(frozen=True)
class CellOutputs:
    """The first stage's outputs, with a row for each occupied cell of a batch."""

    clouds: Tensor  # [N]: which cloud the cell is in.
    anchors: Tensor  # [N, 3]
    logits: Tensor  # [N, classes]
    codes: Tensor  # [N, BOX_CODE]


class Detector(nn.Module):
    """Takes sweeps [B, N, 3], in metres from the sensor, z up.

    It gives `boxes` [B, capacity, 7], their falling `scores`, which are 0 in unused rows, their
    `labels`, and `overflow` [B]: the score of the best proposal that found no room, or 0.
    """

    output_names = ("boxes", "scores", "labels", "overflow")

    def __init__(self, classes: int, binary: bool, width: float, area: Area) -> None:
        super().__init__()
        self.classes, self.area, self.capacity = classes, area, CAPACITY
        self.proposals = Proposals(classes, binary, width)
        self.refiner = Refiner(classes)

    def forward(
        self, points: Tensor, choose: Callable[[CellOutputs], Tensor] | None = None
    ) -> tuple[Tensor, ...] | tuple[CellOutputs, Refinement]:
        """To train, `choose` gives the boxes to refine, and both stages' raw outputs come back."""
        if choose is None:
            return self._detect(points)
        outputs, cells = self.proposals.sparse(points, self.area)
        logits, codes = outputs.split([self.classes, BOX_CODE], 1)
        anchors = self.area.anchors(cells.places[:, 1:].to(outputs.dtype))
        first = CellOutputs(cells.places[:, 0], anchors, logits + PRIOR, codes)
        return first, self.refiner(points, choose(first))

    def _detect(self, points: Tensor) -> tuple[Tensor, ...]:
        boxes, logits, is_used, overflow = self._propose(points)
        for _ in range(_LOOKS):
            refined = self.refiner(points, boxes)
            boxes = refined.boxes()
        by_class = (logits.sigmoid() * refined.quality.sigmoid()).sqrt()
        scores = by_class.amax(2)
        scores = torch.where(is_used & (scores > _LEAST_SCORE), scores, 0.0)
        rows, scores = ops.distinct_boxes(boxes, scores, self.capacity, _ELBOW_ROOM)
        labels = torch.where(scores > 0, by_class.argmax(2).gather(1, rows), 0)
        return _take(boxes, rows, scores > 0), scores, labels, overflow

    def _propose(self, points: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        peaks = _PEAKS_PER_BOX * self.capacity
        heights, places, features = ops.find_peaks(
            self._maps(points), self.classes, peaks, _LEAST_LOGIT - PRIOR, radius=0
        )
        logits, codes = features.to(points.dtype).split([self.classes, BOX_CODE], 2)
        boxes = decode(codes, self.area.anchors(places[..., 1:].to(points.dtype)))
        scores = torch.where(heights > 0, (heights + PRIOR).sigmoid(), 0.0)
        rows, kept = ops.distinct_boxes(boxes, scores, self.capacity + 1, _ELBOW_ROOM)
        overflow = torch.cat([kept[:, -1:], scores[:, -1:]], 1).amax(1)
        rows, is_used = rows[:, :-1], kept[:, :-1] > 0
        return _take(boxes, rows, is_used), _take(logits + PRIOR, rows, is_used), is_used, overflow

    def _maps(self, points: Tensor) -> Tensor:
        area = self.area
        if torch.compiler.is_exporting():
            return self.proposals(ops.birds_eye(points, area.low, area.size, *CELL[1:], STRIDE))
        outputs, cells = self.proposals.sparse(points, area)
        xs, ys, _ = area.size
        maps = outputs.new_zeros(len(points), xs // STRIDE, ys // STRIDE, outputs.shape[1])
        return maps.index_put_(tuple(cells.places.T), outputs).permute(0, 3, 1, 2)


def _take(x: Tensor, rows: Tensor, is_used: Tensor) -> Tensor:
    taken = x.gather(1, rows[..., None].expand(-1, -1, x.shape[2]))
    return torch.where(is_used[..., None], taken, 0.0)
