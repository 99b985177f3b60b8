"""FastPointNN (Chen et al., "Fast Hierarchical Neural Network for Feature Learning on Point
Cloud"), on normalised points [B, N, 3 + fields]."""

from collections import OrderedDict
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from edge3d import ops
from edge3d.nn import BinaryLinear, EdgeConv, FeatureNorm
from edge3d.nn.edge_conv import gather_rows, max_over

CLASSIFIER_POINTS = 1024
ANY_CATEGORY = -1
_UNTOLD_SHARE = 0.1  # Of the training shapes, so that a segmenter also learns to do without.


class SegmenterLayout(NamedTuple):
    points: int  # A larger cloud is sampled down to this.
    encoder_width: float
    middle: tuple[int, ...]
    full: tuple[int, ...]
    head: tuple[int, ...]
    dropout: float


SEGMENTERS = {
    "fastpointnn-seg": SegmenterLayout(2048, 1, (256, 256), (512, 512, 1024), (256, 256, 128), 0.4),
    # Narrowest where there are most edges, so that a CPU can train it.
    "fastpointnn-seg-narrow": SegmenterLayout(1024, 0.5, (64, 64), (32, 32, 128), (128, 64, 64), 0),
}


def _scaled(width: float, *channels: int) -> list[int]:
    return [max(round(count * width / 8), 1) * 8 for count in channels]


def _mlp(channels: int, widths: Sequence[int], binary: bool, dropout: float = 0.0) -> nn.Sequential:
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    for index, width in enumerate(widths, 1):
        layers[f"fc{index}"] = (BinaryLinear if binary else nn.Linear)(channels, width, bias=False)
        layers[f"norm{index}"] = FeatureNorm(width)
        if not binary:
            layers[f"relu{index}"] = nn.ReLU()
            layers[f"dropout{index}"] = nn.Dropout(dropout)
        channels = width
    return nn.Sequential(layers)


class Level(NamedTuple):
    """A sampled cloud. Where FPS ran out of points, `centres` repeats them and `distinct` is
    absent, so that a repeat is never a neighbour and changes no maximum."""

    centres: Tensor
    distinct: Tensor
    features: Tensor


class Encoder(nn.Module):
    """512 and then 128 samples, each with neighbours from the points before its sampling."""

    def __init__(self, width: float, binary: bool, fields: int = 0) -> None:
        super().__init__()
        self.fine_widths, self.coarse_widths = _scaled(width, 64, 64), _scaled(width, 128, 128)
        self.fine = EdgeConv(3 + fields, self.fine_widths, binary, real_first=True)
        self.coarse = EdgeConv(self.fine_widths[-1], self.coarse_widths, binary)

    def forward(self, points: Tensor, values: Tensor) -> tuple[Level, Level]:
        """`values` are the points with their fields, and with zeros for what is absent."""
        indices, centres, distinct = ops.sample(points, 512)
        own = centres.to(points.dtype) if values.shape[2] == 3 else gather_rows(values, indices)
        features = self.fine(values, ops.knn(points, centres, 20)[0], own)
        fine = Level(centres, distinct, features)
        # FPS of an FPS sample gives its first points in order, so the second level is a slice.
        first = Level(*(x.narrow(1, 0, 128) for x in fine))
        features = self.coarse(features, ops.knn(distinct, first.centres, 15)[0], first.features)
        return fine, first._replace(features=features)


def coordinates_of(points: Tensor) -> Tensor:
    return points if points.shape[2] == 3 else points.narrow(2, 0, 3)


def _zero_absent(points: Tensor) -> Tensor:
    """No absent point is ever gathered, but its NaN would still reach a layer's gradient."""
    return torch.where(points.isnan() | points.isinf(), 0, points)


class Classifier(nn.Module):
    """The binary form keeps its first edge layer and its last layer real."""

    def __init__(self, classes: int, width: float, binary: bool, fields: int = 0) -> None:
        super().__init__()
        self.encoder = Encoder(width, binary, fields)
        *hidden, pooled = _scaled(width, 256, 512, 1024)
        head = _scaled(width, 512, 256)
        self.binary = binary
        self.mlp = _mlp(self.encoder.coarse_widths[-1], hidden, binary)
        self.widen = (BinaryLinear if binary else nn.Linear)(hidden[-1], pooled, bias=False)
        self.widen_norm = FeatureNorm(pooled)
        self.head = _mlp(pooled, head, binary, dropout=0.5)
        self.scores = nn.Linear(head[-1], classes)

    def forward(self, points: Tensor) -> Tensor:
        _, coarse = self.encoder(coordinates_of(points), _zero_absent(points))
        x = self.head(self.global_features(self.mlp(coarse.features)))
        return self.scores(x.relu() if self.binary else x)

    def global_features(self, x: Tensor) -> Tensor:
        if self.binary:
            return self.widen_norm(max_over(self.widen(x), 1))
        return max_over(self.widen_norm(self.widen(x)), 1).relu()


class Segmenter(nn.Module):
    """Gives part scores [B, N, parts]. Those of an absent point mean nothing.

    The paper leaves the head's input open. Here it is each point's own features beside the global
    ones: the global ones alone would give every point the same part. With `categories`, it is also
    told each shape's category [B], as PointNet's segmenter is.
    """

    def __init__(
        self,
        layout: SegmenterLayout,
        parts: int,
        width: float,
        categories: int = 0,
        fields: int = 0,
    ) -> None:
        super().__init__()
        self.encoder = Encoder(width * layout.encoder_width, binary=False, fields=fields)
        middle, full = _scaled(width, *layout.middle), _scaled(width, *layout.full)
        first, *head = _scaled(width, *layout.head)
        self.middle = EdgeConv(
            self.encoder.fine_widths[-1] + self.encoder.coarse_widths[-1], middle
        )
        self.full = EdgeConv(middle[-1] + 3 + fields, full)
        # One layer on the two side by side, without copying the global features to every point.
        self.own = nn.Linear(full[-1], first, bias=False)
        self.shared = nn.Linear(full[-1], first, bias=False)
        # Row 0 is for any category.
        self.category = nn.Embedding(1 + categories, first) if categories else None
        if self.category:  # Random rows would swamp the points' own features in the norm.
            nn.init.zeros_(self.category.weight)
        self.norm = FeatureNorm(first)
        self.head = _mlp(first, head, binary=False, dropout=layout.dropout)
        self.scores = nn.Linear(head[-1], parts)

    def forward(self, points: Tensor, category: Tensor | None = None) -> Tensor:
        points, values = coordinates_of(points), _zero_absent(points)
        fine, coarse = self.encoder(points, values)
        x = ops.interpolate(coarse.distinct, coarse.features, fine.centres).to(points.dtype)
        x = self.middle(
            torch.cat([x, fine.features], 2), ops.knn(fine.distinct, fine.centres, 15)[0]
        )

        x = ops.interpolate(fine.distinct, x, points).to(points.dtype)
        neighbours, distances = ops.knn(points, points, 20)
        x = self.full(torch.cat([x, values], 2), neighbours)
        # After a ReLU, zero is the least that a feature can be.
        pooled = max_over(torch.where(distances.narrow(2, 0, 1).isinf(), 0, x), 1)
        shared = self.shared(pooled)
        if self.category is not None:
            if category is None:
                category = torch.full_like(shared[:, 0], ANY_CATEGORY, dtype=torch.int64)
            if self.training:
                is_untold = torch.rand(category.shape, device=category.device) < _UNTOLD_SHARE
                category = torch.where(is_untold, ANY_CATEGORY, category)
            shared = shared + self.category(category - ANY_CATEGORY).to(shared.dtype)
        x = self.norm(self.own(x) + shared.unsqueeze(1)).relu()
        return self.scores(self.head(x))
