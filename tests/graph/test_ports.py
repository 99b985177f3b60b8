"""What a manifest says of an input, from what the graph does with it."""

import numpy as np
import onnx
import pytest

from edge3d import Error, pretrained
from edge3d.compiler import lowering
from support import graphs, planted_faults


def port_of(signature, body, layouts=None, **constants):
    proto = graphs.from_text(f"g {signature} {{ {body} }}", rows=[1], last=[2], **constants)
    proto.opset_import.add(domain="edge3d", version=1)
    return lowering.lower(proto, graphs.target(), layouts=layouts).inputs[0]


@pytest.mark.parametrize(
    ("shape", "body", "weights", "layout", "fields"),
    [
        ("B, N, 3", "y = MatMul (x, w)", (3, 5), "BNC", 3),
        ("B, 9, N", "y = Conv (x, w)", (5, 9, 1), "BCN", 9),
        ("B, 3, 3", "y = Conv (x, w)", (5, 3, 1), "BCN", 3),
        ("B, 3, 3", "t = Transpose <perm = [0, 2, 1]> (x) y = Conv (t, w)", (5, 3, 1), "BNC", 3),
        ("B, 3, N", "y = Conv (x, w)", (5, 3, 4), None, 0),  # A signal, whose order matters.
        ("B, N, 3", "y = Relu (x)", (1,), None, 0),
    ],
)
def test_the_layout_follows_from_how_the_graph_reads_it(shape, body, weights, layout, fields):
    port = port_of(f"(float[{shape}] x) => (float[B, P, Q] y)", body, w=np.ones(weights))
    assert (port.layout, len(port.fields)) == (layout, fields)


def test_a_quantized_model_still_takes_a_cloud():
    (port,) = graphs.lower(planted_faults.quantized(planted_faults.smooth_model())).inputs
    assert port.layout == "BNC"


def test_a_stated_layout_is_checked():
    model = "(float[B, N, 3] x) => (float[B, N, 3] y)", "y = Relu (x)"
    assert port_of(*model, {"x": "BNC"}).is_cloud
    with pytest.raises(Error, match="needs x, y and z"):
        port_of(*model, {"x": "BCN"})
    with pytest.raises(Error, match="no cloud layout"):
        port_of(*model, {"points": "BNC"})


_SEARCH = "i, d = edge3d.NearestNeighbors <k = 3> (few, x)"


@pytest.mark.parametrize(
    ("body", "is_safe"),
    [
        ("y = ReduceMax (few, rows)", True),
        (f"{_SEARCH} y = Sqrt (d)", True),
        (f"{_SEARCH} y = ReduceMax (d, rows)", False),
        (f"{_SEARCH} r = Sqrt (d) y = edge3d.Downsample <samples = 8> (r)", False),
        ("mean = ReduceMean (x, rows) y = Sub (few, mean)", False),
        ("n = Shape <start = 1, end = 2> (x) m = Cast <to = 1> (n) y = Div (few, m)", False),
        ("n = Shape <end = 1> (x) m = Cast <to = 1> (n) y = Div (few, m)", True),
    ],
)
def test_absent_rows_are_safe_only_if_the_whole_graph_ignores_them(body, is_safe):
    port = port_of(
        "(float[B, N, 3] x) => (float[B, P, 3] y) <float[B, 8, 3] few, float[B, N, 3] d>",
        f"few = edge3d.Downsample <samples = 8> (x) {body}",
    )
    assert port.absent_rows_safe == is_safe


def test_units_matter_only_with_a_fixed_cell():
    metric, fitted = (
        graphs.lower(onnx.load(pretrained.path_of(f"voxnet-binary-{name}"))).inputs[0]
        for name in ("sydney", "modelnet10")
    )
    assert (metric.units, metric.preprocessing) == (
        "m",
        ["DropStrays most=16", "Voxelize size=32 cell=0.2"],
    )
    assert fitted.units is None and metric.absent_rows_safe and fitted.absent_rows_safe
