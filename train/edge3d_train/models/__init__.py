"""The networks, and the preprocessing that turns each into a model of raw points."""

from torch import Tensor, nn

from edge3d import ops
from edge3d.errors import Error
from edge3d.nn.binary import Scale
from edge3d_train.models import voxel
from edge3d_train.recipe import ModelSettings

NETWORKS = tuple(voxel.LAYOUTS)


def create(network: str, classes: int, binary: bool = False, scale: Scale = "channel") -> nn.Module:
    """An untrained network that takes a 0/1 grid [B, 1, 32, 32, 32] and gives class scores."""
    if network not in NETWORKS:
        raise Error(f"there is no network {network!r}. Choose one of: {', '.join(NETWORKS)}.")
    return voxel.voxel_network(voxel.LAYOUTS[network], classes, binary, scale)


class Recognizer(nn.Module):
    """A network behind its preprocessing. It takes raw points [B, N, 3], z up."""

    def __init__(self, settings: ModelSettings, classes: int) -> None:
        super().__init__()
        self.cell = settings.cell
        self.output_names = ["scores"]
        self.network = create(settings.network, classes, settings.binary, settings.scale)

    def forward(self, points: Tensor) -> Tensor:
        grid = ops.voxelize(points, voxel.GRID_SIZE, self.cell)
        return self.network(grid.to(points.dtype))
