"""Stand-ins for the compiled extensions that research code imports, on edge3d's operators.

They cover inference, so the extensions' gradient functions are missing. Their searches have the
same three corners as `pointnet2_ops`.
"""

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from torch import Tensor

from edge3d import ops
from edge3d_export import pointnet2_ops


def install() -> None:
    """Makes these names, and `pointnet2_ops`, import as edge3d's. Call it before your imports."""
    pointnet2_ops.install()
    for name, functions in _EXTENSIONS.items():
        sys.modules[name] = ModuleType(name)
        vars(sys.modules[name]).update(functions)


def _ball_query(queries: Tensor, points: Tensor, radius: float, k: int) -> Tensor:
    return pointnet2_ops.ball_query(radius, k, points, queries)


def _three_nn(queries: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
    indices, squared = ops.knn(points, queries, 3)
    return squared.to(queries.dtype), indices.int()


def _knn(pos_support: Tensor, pos: Tensor, k: int) -> tuple[Tensor, Tensor]:
    indices, squared = ops.knn(pos_support, pos, k)
    return indices, squared.to(pos.dtype)


def _in_place(function: Callable[..., Any], *places: int) -> Callable[..., None]:
    """Calls `function` with the arguments at `places`, and fills the last ones with its results."""

    def fill(*arguments: Any) -> None:
        found = function(*(arguments[place] for place in places))
        results = found if isinstance(found, tuple) else (found,)
        for target, result in zip(arguments[-len(results) :], results, strict=True):
            target.copy_(result)

    return fill


_EXTENSIONS: dict[str, dict[str, Callable[..., Any]]] = {
    # VoteNet and its descendants.
    "pointnet2._ext": {
        "furthest_point_sampling": pointnet2_ops.furthest_point_sample,
        "gather_points": pointnet2_ops.gather_operation,
        "group_points": pointnet2_ops.grouping_operation,
        "ball_query": _ball_query,
        "three_nn": _three_nn,
        "three_interpolate": pointnet2_ops.three_interpolate,
    },
    # PointNeXt. Each takes the sizes first, and its outputs last.
    "pointnet2_batch_cuda": {
        "furthest_point_sampling_wrapper": _in_place(pointnet2_ops.furthest_point_sample, 3, 2),
        "gather_points_wrapper": _in_place(pointnet2_ops.gather_operation, 4, 5),
        "group_points_wrapper": _in_place(pointnet2_ops.grouping_operation, 5, 6),
        "ball_query_wrapper": _in_place(_ball_query, 5, 6, 3, 4),
        "three_nn_wrapper": _in_place(_three_nn, 3, 4),
        "three_interpolate_wrapper": _in_place(pointnet2_ops.three_interpolate, 4, 5, 6),
    },
    # RandLA-Net.
    "torch_points_kernels": {"knn": _knn},
}
