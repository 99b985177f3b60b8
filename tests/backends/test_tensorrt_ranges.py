import onnx_ir as ir
import pytest

import edge3d
from edge3d.backends.base import ShapeRange
from edge3d.backends.tensorrt.ranges import shape_ranges
from edge3d.manifest import Port


def shape_range(port, asked, widest=("batch", 64)):
    """For a graph whose one tensor has the shape `widest`."""
    points, made = ir.val("points", shape=port.shape), ir.val("made", shape=widest)
    graph = ir.Graph([points], [made], nodes=[ir.node("Layer", [points], outputs=[made])])
    return shape_ranges(graph, [port], asked)["points"]


CLOUD = Port("points", "float32", ["batch", "count", 3], "BNC", absent_rows_safe=True)


@pytest.mark.parametrize(
    ("port", "asked", "expected"),
    [
        (CLOUD, {}, [[1, 1, 3], [1, 2048, 3], [32, 2**18, 3]]),
        (CLOUD, {"usual": [256, 99, 3]}, [[1, 1, 3], [256, 99, 3], [256, 2**18, 3]]),
        (
            CLOUD,
            {"smallest": [4, 9, 3], "largest": [8, 99, 3]},
            [[4, 9, 3], [4, 99, 3], [8, 99, 3]],
        ),
        (
            Port("points", "float32", ["batch", 3, "side"]),
            {"largest": [2, 3, 9]},
            [[1, 3, 9], [1, 3, 9], [2, 3, 9]],
        ),
    ],
)
def test_default_shapes_give_way_to_those_asked_for(port, asked, expected):
    shapes = ShapeRange(**{bound: {"points": shape} for bound, shape in asked.items()})
    assert list(shape_range(port, shapes)) == expected


def test_shapes_out_of_order_are_refused():
    with pytest.raises(edge3d.Error, match="must grow"):
        shape_range(
            CLOUD, ShapeRange(smallest={"points": [9, 5, 3]}, largest={"points": [8, 5, 3]})
        )


@pytest.mark.parametrize(
    ("widest", "batch", "points"),
    [
        (["batch", 64, "count"], 32, 2**17),
        (["batch", 1024, "count"], 16, 2**14),
        (["batch*count", 1024], 16, 2**14),
        (["batch", "count", "unk__7"], 1, 2**14),
        (["batch", 1024, 1024, 64], 4, 2**18),
        (["batch", "count", "count", 20], 1, 2**11),
    ],
)
def test_the_default_range_shrinks_to_suit_the_widest_tensor(widest, batch, points):
    port = Port("points", "float32", ["batch", 3, "count"], "BCN")
    assert shape_range(port, ShapeRange(), widest) == ([1, 3, 1], [1, 3, 2048], [batch, 3, points])
