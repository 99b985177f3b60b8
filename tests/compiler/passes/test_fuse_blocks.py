"""Residual blocks, against the same graphs in stock ONNX Runtime."""

import numpy as np
import pytest

from support import graphs
from support.residual_graphs import GRID, HALVING, SPARSE, images, layer, model_of, sweeps


def lowered(body, x, on_torch=False):
    """Checks the engine's result. Gives its operators, and what the pass said it did not do."""
    proto = model_of(body, x)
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
