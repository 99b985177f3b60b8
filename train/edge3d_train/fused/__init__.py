"""The networks' costly layers on edge3d's training kernels, for a CPU.

Each class here is one of the plain modules with another `forward`, on the same parameters.
Checkpoints and exports know only the plain ones. In evaluation mode the two compute the same
function, up to rounding. In training they differ in two ways:

- A batch norm over edges takes its statistics from 2048 edges drawn at random, and a float
  classifier's last one before the global pool from 512 points. That adds noise of about
  1 / sqrt(2048) or 1 / sqrt(512) of a standard deviation to each channel's mean.
- A binary linear layer's alpha has no gradient, and its weights' gradient is not clipped.

A recipe's `fused = false` trains the plain modules instead.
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
