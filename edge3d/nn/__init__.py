"""Torch layers that edge3d exports to its own operators."""

from edge3d.errors import import_extra

import_extra("torch", "train")

from edge3d.nn.binarize import binarize  # noqa: E402
from edge3d.nn.binary import (  # noqa: E402
    BinaryConv1d,
    BinaryConv2d,
    BinaryConv3d,
    BinaryLayer,
    BinaryLinear,
    Bipolar,
    Sign,
)
from edge3d.nn.edge_conv import EdgeConv, FeatureNorm  # noqa: E402

__all__ = [
    "BinaryConv1d",
    "BinaryConv2d",
    "BinaryConv3d",
    "BinaryLayer",
    "BinaryLinear",
    "Bipolar",
    "EdgeConv",
    "FeatureNorm",
    "Sign",
    "binarize",
]
