"""The networks, and the preprocessing that turns each into a model of raw points."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from edge3d import ops
from edge3d.errors import Error
from edge3d.nn.binary import Scale
from edge3d.nn.edge_conv import gather_rows
from edge3d_train.augment import quarter_turned
from edge3d_train.models import fastpointnn, voxel
from edge3d_train.models.bevnet import Detector
from edge3d_train.models.fastpointnn import ANY_CATEGORY, CLASSIFIER_POINTS, SEGMENTERS
from edge3d_train.models.proposals import Area
from edge3d_train.recipe import ModelSettings

DETECTOR = "bevnet"
NETWORKS = (*voxel.LAYOUTS, "fastpointnn", *SEGMENTERS)
VOTES = (1, 2, 4)
_RULED_OUT = 1e4  # Off the score of another category's part. It is finite in float16.
_TAKES_NO_FIELDS = "{} sees only x, y and z. Leave model.fields out, or use a point network."


def create(
    network: str,
    classes: int,
    binary: bool = False,
    scale: Scale = "channel",
    width: float = 1.0,
    categories: int = 0,
    fields: int = 0,
) -> nn.Module:
    """An untrained network, on a 0/1 grid [B, 1, 32, 32, 32] or on normalised points [B, N, 3].

    Args:
        classes: or parts, for a segmenter.
        scale: of a voxel network's binary layers. See `edge3d.nn.BinaryLayer`.
        width: multiplies the channels of a point network.
        categories: how many a segmenter can be told apart, in a second input [B].
        fields: how many values a point network takes of each point, after x, y and z.
    """
    if network not in NETWORKS:
        raise Error(
            f"there is no network {network!r}. Choose one of: {', '.join(NETWORKS)}; or, in a "
            f"recipe, the detector {DETECTOR}."
        )
    if network in voxel.LAYOUTS:
        if width != 1:
            raise Error(f"{network} has one width. Leave `width` out.")
        if fields:
            raise Error(_TAKES_NO_FIELDS.format(network))
        return voxel.voxel_network(voxel.LAYOUTS[network], classes, binary, scale)
    if network not in SEGMENTERS:
        return fastpointnn.Classifier(classes, width, binary, fields)
    if binary:
        raise Error(f"{network} has no binary form. Leave `binary` out.")
    return fastpointnn.Segmenter(SEGMENTERS[network], classes, width, categories, fields)


class Recognizer(nn.Module):
    """A network behind its preprocessing. It takes raw points [B, N, 3 + fields], z up.

    A classifier gives scores [B, classes]. A segmenter gives each point's label [B, N], which is
    -1 if it is absent or a stray, the part scores of the points that it keeps [B, kept, parts],
    and each point's nearest among those [B, N].

    A segmenter that has `categories` also takes each shape's, as an index [B] or ANY_CATEGORY, and
    then chooses its labels among that category's parts.

    Attributes:
        votes: a classifier averages its scores over this many turns of the cloud, one of VOTES.
        temperature: divides a classifier's scores. See `edge3d_train.calibration`.
    """

    def __init__(self, settings: ModelSettings, labels: Sequence[str]) -> None:
        super().__init__()
        self.settings, self.votes, self.temperature = settings, 1, 1.0
        self.segments = settings.network in SEGMENTERS
        self.output_names = ["labels", "scores", "nearest"] if self.segments else ["scores"]
        owners = [label.rpartition(" ")[0] for label in labels]  # See `Dataset.part_names`.
        is_told = self.segments and settings.takes_category and len(set(owners)) > 1
        self.categories = list(dict.fromkeys(owners)) if is_told else []
        self.network = create(
            settings.network,
            len(labels),
            settings.binary,
            settings.scale,
            settings.width,
            len(self.categories),
            len(settings.fields),
        )
        if self.categories:
            rows = [[x not in (None, owner) for owner in owners] for x in [None, *self.categories]]
            self.penalties = nn.Buffer(_RULED_OUT * torch.tensor(rows), persistent=False)

    def forward(
        self, points: Tensor, category: Tensor | None = None
    ) -> Tensor | tuple[Tensor, Tensor, Tensor]:
        """Without `categories`, `category` is ignored."""
        dtype, settings = points.dtype, self.settings
        fields = points.narrow(2, 3, len(settings.fields)) if settings.fields else None
        points = points.narrow(2, 0, 3) if settings.fields else points
        points = ops.drop_strays(points) if settings.drop_strays else points
        points = ops.align_heading(points, self.votes) if settings.align_heading else points
        if self.segments:
            return self._segment(ops.normalize(points), fields, category, dtype)
        if self.training and settings.align_heading:
            points = quarter_turned(points, settings.other_poses)
        if settings.network in voxel.LAYOUTS:
            x = ops.voxelize(points, voxel.GRID_SIZE, settings.cell or 0.0)
        else:
            points = ops.normalize(points)
            x = self._with_fields(ops.downsample(points, CLASSIFIER_POINTS), points, fields)
        scores = self.network(x.to(dtype))
        if self.votes > 1:
            scores = scores.reshape(-1, self.votes, scores.shape[1]).sum(1)
        divisor = self.votes * self.temperature
        return scores if divisor == 1 else scores * (1 / divisor)

    def _with_fields(self, kept: Tensor, points: Tensor, fields: Tensor | None) -> Tensor:
        """`points` are row for row those of `fields`, once for each vote. `kept` are some."""
        if fields is None:
            return kept
        rows, count = ops.knn(points, kept, 1)[0], kept.shape[1]
        found = gather_rows(fields, rows.reshape(-1, self.votes * count))
        return torch.cat([kept, found.reshape(-1, count, fields.shape[2]).to(kept.dtype)], 2)

    def _segment(
        self, points: Tensor, fields: Tensor | None, category: Tensor | None, dtype: torch.dtype
    ) -> tuple[Tensor, Tensor, Tensor]:
        kept = ops.downsample(points, SEGMENTERS[self.settings.network].points)
        scores = allowed = self.network(self._with_fields(kept, points, fields).to(dtype), category)
        if self.categories and category is not None:
            allowed = (
                scores - functional.embedding(category - ANY_CATEGORY, self.penalties)[:, None]
            )
        nearest, distances = (x.squeeze(2) for x in ops.knn(kept, points, 1))
        labels = torch.where(distances.isinf(), -1, allowed.argmax(2).gather(1, nearest))
        return labels, scores, nearest


Model = Recognizer | Detector


def model_from(settings: ModelSettings, labels: Sequence[str]) -> Model:
    if settings.network == DETECTOR:
        if settings.fields:
            raise Error(_TAKES_NO_FIELDS.format(DETECTOR))
        return Detector(len(labels), settings.binary, settings.width, Area(settings.sensor_height))
    return Recognizer(settings, labels)
