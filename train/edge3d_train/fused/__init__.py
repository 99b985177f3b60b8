"""The networks' costly layers on edge3d's training kernels, for a CPU.

Each class here is one of the plain modules with another `forward`, which computes the same function
of the same parameters. Checkpoints and exports know only the plain ones.
"""

from torch import nn

from edge3d.nn import BinaryLinear, EdgeConv
from edge3d_train.fused.edge_conv import FusedEdgeConv
from edge3d_train.fused.linear import FusedBinaryLinear, FusedClassifier
from edge3d_train.fused.voxel import FusedVoxelNetwork
from edge3d_train.models.fastpointnn import Classifier
from edge3d_train.models.voxel import VoxelNetwork

_FUSED: dict[type, type] = {
    BinaryLinear: FusedBinaryLinear,
    Classifier: FusedClassifier,
    EdgeConv: FusedEdgeConv,
    VoxelNetwork: FusedVoxelNetwork,
}


def fuse(model: nn.Module) -> None:
    """Changes a model from `edge3d_train.models` in place."""
    for module in model.modules():
        module.__class__ = _FUSED.get(type(module), type(module))
