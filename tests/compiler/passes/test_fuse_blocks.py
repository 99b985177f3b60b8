"""Residual blocks as other tools write them, against the same graphs in stock ONNX Runtime.

Every constant is a small multiple of 1/8, so that no arithmetic rounds and results must be equal.
"""

import numpy as np
import onnx_ir as ir
import pytest

from edge3d.graph.functions import functions_for
from support import graphs

WIDTH = 40
GRID = """
    grid = edge3d.BirdsEye <corner = [0.0, 0.0, 0.0], shape = [24, 30, 40], cell = 1.0,
                            slice_height = 1.0, margin = 0> (x)
    doubled = Mul (grid, two)
    bipolar = Sub (doubled, one)
    occupied = ReduceMax (grid, channel_axis)
"""


def layer(source, name, window="pads = [1, 1, 1, 1]"):
    """Defines `name`: a binary convolution of `source`, with a scale and a bias."""
    return f"""
        {name}_test = GreaterOrEqual ({source}, zero)
        {name}_signs = Where ({name}_test, one, minus)
        [{name}] {name}_sums = Conv <{window}> ({name}_signs, weights)
        {name}_scaled = Mul ({name}_sums, scale)
        {name} = Add ({name}_scaled, bias)
    """


def model_of(body, input_type):
    rng = np.random.default_rng(0)

    def eighths(*shape):
        return rng.choice([-3, -2, -1, 1, 2, 3], shape) / 8

    proto = graphs.from_text(
        f"""blocks ({input_type} x) => (float[batch, channels, height, width] y)
            <float[batch, 40, 24, 30] grid> {{ {body} }}""",
        **{"zero": 0.0, "one": 1.0, "two": 2.0, "minus": -1.0, "channel_axis": [1]},
        **{name: eighths(WIDTH, 1, 1) for name in ("scale", "bias", "slopes")},
        weights=rng.choice([-1.0, 1.0], (WIDTH, WIDTH, 3, 3)),
        head=eighths(5, WIDTH, 1, 1),
        head_bias=eighths(5),
    )
    proto.opset_import.add(domain="edge3d", version=1)
    model = ir.from_proto(proto)
    model.functions.update(functions_for(model))
    return ir.to_proto(model)


def images():
    return np.random.default_rng(1).integers(-9, 9, (2, WIDTH, 6, 7)).astype(np.float32)


def sweeps():
    """Two small things, one in a corner, and a sweep with nothing in range."""
    points = np.random.default_rng(1).random((2, 40, 3), np.float32) * np.float32([3, 3, 40])
    points[0, 20:] += [11, 14, 0]
    points[1] -= 50
    return points


def lowered(body, x, on_torch=False):
    """Checks the engine's result. Gives its operators, and what the pass said it did not do."""
    proto = model_of(body, f"float[batch, {', '.join(map(str, x.shape[1:]))}]")
    (expected,) = graphs.run_stock(proto, x)
    assert len(np.unique(expected)) > 20
    np.testing.assert_array_equal(graphs.engine_of(proto, threads=2, int1=True)(x), expected)
    result = graphs.lower(proto, int1=True)
    if on_torch:
        np.testing.assert_array_equal(graphs.run_node_by_node(result.model, x)[0], expected)
    (report,) = [report for report in result.passes if report.name == "fuse_blocks"]
    return result.model, " ".join(x.text for x in report.remarks if not x.is_change)


def sparse_blocks(model):
    return [
        node.attributes["sparse"].value for node in model.graph if node.op_type == "PackedBlock"
    ]


DENSE = {
    "Bi-Real": f"{layer('x', 'a')} p = Add (a, x) {layer('p', 'b')} y = Add (p, b)",
    "ReActNet": f"""{layer("x", "a")} s = Add (a, x) t = Sub (s, bias) p = PRelu (t, slopes)
        u = Add (p, bias) {layer("u", "b")} v = Add (b, p) y = Relu (v)""",
    "clipped": f"""{layer("x", "a")} c = Clip (a, minus, two) s = Add (c, x) p = Div (s, two)
        {layer("p", "b")} n = Neg (b) v = Add (n, p) y = LeakyRelu <alpha = 0.25> (v)""",
    "a first block with no shortcut": f"{layer('x', 'a')} {layer('a', 'b')} y = Add (b, a)",
    "two branches": f"{layer('x', 'a')} n = Neg (x) {layer('n', 'b')} y = Add (a, b)",
}


@pytest.mark.parametrize("name", DENSE)
def test_blocks_pass_their_values_on_without_a_node_between(name):
    model, declined = lowered(DENSE[name], images(), on_torch=True)
    assert not declined
    assert sparse_blocks(model) == [0, 0]
    assert set(graphs.operators(model)) == {"PackBits", "PackedBlock", "Transpose"}
    assert graphs.operators(model).count("Transpose") <= 2


def test_a_layer_from_bits_to_bits_inside_a_block_stays_one():
    model, _ = lowered(f"{layer('x', 'a')} {layer('a', 'b')} y = Add (b, x)", images())
    assert {"PackedConv", "PackedBlock"} < set(graphs.operators(model))


HALVING = "pads = [1, 1, 1, 1], strides = [2, 2]"
SPARSE = {
    "masked": f"""mask = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (occupied)
        {layer("bipolar", "a", HALVING)} p = Mul (a, mask)
        {layer("p", "b")} r = PRelu (b, slopes) s = Add (r, p) q = Mul (mask, s)
        y = Conv (q, head, head_bias)""",
    "masked before the shortcut": f"""{layer("bipolar", "a")} m = Mul (a, occupied)
        p = Add (m, bias) {layer("p", "b")} q = Mul (b, occupied) y = Add (q, p)""",
    "unmasked": f"""{layer("bipolar", "a", HALVING)} p = PRelu (a, slopes)
        {layer("p", "b", "pads = [2, 2, 2, 2], dilations = [2, 2]")} q = Add (b, p)
        y = Conv (q, head, head_bias)""",
    "unmasked, from bits to bits": layer("bipolar", "a") + layer("a", "y", "pads = [0, 1, 2, 0]"),
}


@pytest.mark.parametrize("name", SPARSE)
def test_only_live_cells_are_computed_and_nothing_changes(name):
    model, declined = lowered(GRID + SPARSE[name], sweeps(), on_torch=True)
    assert not declined
    assert sparse_blocks(model) == [1, 1]
    assert set(graphs.operators(model)) == {
        "BirdsEyeBits",
        "LiveCells",
        "PackedBlock",
        "ScatterCells",
    }


NEAR_MATCHES = {
    "no step for Abs": f"{layer('x', 'a')} b = Abs (a) y = Add (b, x)",
    "not known to have the shape": f"{layer('x', 'a')} b = GlobalMaxPool (x) y = Add (a, b)",
    "only one shortcut": f"{layer('x', 'a')} b = Add (a, x) y = Add (b, x)",
    "not a mask": f"{layer('x', 'a')} m = ReduceMax (x, channel_axis) y = Mul (a, m)",
    "at most 16 steps": layer("x", "v0")
    + "".join(f"v{i + 1} = LeakyRelu <alpha = 0.5> (v{i}) " for i in range(14))
    + "y = Add (v14, x)",
}
SPARSE_NEAR_MATCHES = {
    "its shortcut can differ in any": f"{layer('bipolar', 'a')} y = Add (a, grid)",
    "follows a shortcut that is computed for every cell": f"""{layer("bipolar", "a")}
        b = Add (a, grid) y = Mul (b, occupied)""",
    "can differ in masked cells": f"""{layer("bipolar", "a")} {layer("a", "b")}
        m = Mul (b, occupied) y = Add (m, a)""",
    "not a mask": f"""
        m = MaxPool <kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1> (occupied)
        {layer("bipolar", "a", HALVING)} y = Mul (a, m)""",
}


@pytest.mark.parametrize("reason", NEAR_MATCHES)
def test_a_near_match_stays_right_and_gets_a_reason(reason):
    assert reason in lowered(NEAR_MATCHES[reason], images())[1]


@pytest.mark.parametrize("reason", SPARSE_NEAR_MATCHES)
def test_cells_that_may_differ_are_never_skipped(reason):
    assert reason in lowered(GRID + SPARSE_NEAR_MATCHES[reason], sweeps())[1]
