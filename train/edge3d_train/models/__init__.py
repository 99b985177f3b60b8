"""The networks, and the preprocessing that turns each into a model of raw points."""

import torch
from torch import Tensor, nn

from edge3d import ops
from edge3d.errors import Error
from edge3d.nn.binary import Scale
from edge3d_train.models import fastpointnn, voxel
from edge3d_train.models.bevnet import Detector
from edge3d_train.models.fastpointnn import CLASSIFIER_POINTS, SEGMENTERS
from edge3d_train.models.proposals import Area
from edge3d_train.recipe import ModelSettings

DETECTOR = "bevnet"
NETWORKS = (*voxel.LAYOUTS, "fastpointnn", *SEGMENTERS)


def create(
    network: str, classes: int, binary: bool = False, scale: Scale = "channel", width: float = 1.0
) -> nn.Module:
    """An untrained network, on a 0/1 grid [B, 1, 32, 32, 32] or on normalised points [B, N, 3].

    Args:
        classes: or parts, for a segmenter.
        scale: of a voxel network's binary layers. See `edge3d.nn.BinaryLayer`.
        width: multiplies the channels of a point network.
    """
    if network not in NETWORKS:
        raise Error(
            f"there is no network {network!r}. Choose one of: {', '.join(NETWORKS)}; or, in a "
            f"recipe, the detector {DETECTOR}."
        )
    if network in voxel.LAYOUTS:
        if width != 1:
            raise Error(f"{network} has one width. Leave `width` out.")
        return voxel.voxel_network(voxel.LAYOUTS[network], classes, binary, scale)
    if network not in SEGMENTERS:
        return fastpointnn.Classifier(classes, width, binary)
    if binary:
        raise Error(f"{network} has no binary form. Leave `binary` out.")
    return fastpointnn.Segmenter(SEGMENTERS[network], classes, width)


class Recognizer(nn.Module):
    """A network behind its preprocessing. It takes raw points [B, N, 3], z up.

    A classifier gives scores [B, classes]. A segmenter gives each point's label [B, N], which is
    -1 if it is absent or a stray, the part scores of the points that it keeps [B, kept, parts],
    and each point's nearest among those [B, N].
    """

    def __init__(self, settings: ModelSettings, classes: int) -> None:
        super().__init__()
        self.settings = settings
        self.network = create(
            settings.network, classes, settings.binary, settings.scale, settings.width
        )
        self.segments = settings.network in SEGMENTERS
        self.output_names = ["labels", "scores", "nearest"] if self.segments else ["scores"]

    def forward(self, points: Tensor) -> Tensor | tuple[Tensor, Tensor, Tensor]:
        dtype = points.dtype
        points = ops.drop_strays(points) if self.settings.drop_strays else points
        points = ops.align_heading(points) if self.settings.align_heading else points
        if self.settings.network in voxel.LAYOUTS:
            grid = ops.voxelize(points, voxel.GRID_SIZE, self.settings.cell or 0.0)
            return self.network(grid.to(dtype))
        normalized = ops.normalize(points)
        limit = SEGMENTERS[self.settings.network].points if self.segments else CLASSIFIER_POINTS
        kept = ops.downsample(normalized, limit)
        scores = self.network(kept.to(dtype))
        if not self.segments:
            return scores
        nearest, distances = (x.squeeze(2) for x in ops.knn(kept, normalized, 1))
        labels = torch.where(distances.isinf(), -1, scores.argmax(2).gather(1, nearest))
        return labels, scores, nearest


Model = Recognizer | Detector


def model_from(settings: ModelSettings, classes: int) -> Model:
    if settings.network == DETECTOR:
        return Detector(classes, settings.binary, settings.width, Area(settings.sensor_height))
    return Recognizer(settings, classes)
