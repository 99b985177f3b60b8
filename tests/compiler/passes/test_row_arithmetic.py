import numpy as np
import onnx
import pytest

from edge3d import pretrained
from support import graphs

X = np.random.default_rng(0).normal(size=(2, 5, 5)).astype(np.float32)
CONSTANTS = {
    **{"half": 0.5, "row": np.arange(5.0), "by_row": np.arange(5.0)[:, None], "w": X[0]},
    **{name: [number] for number, name in enumerate(("zero", "one", "two"))},
    **{"back": [-1], "far": [99], "far_back": [-99], "sizes": [2, 3]},
}


def chain(first, last, length=30):
    names = [first, *(f"{last}{i}" for i in range(length - 1)), last]
    steps = ("Mul ({}, half)", "Add ({}, row)", "Neg ({})")
    return "\n".join(f"{names[i + 1]} = {steps[i % 3].format(names[i])}" for i in range(length))


def lowered_alike(body, outputs="float[B, 5, 5] y"):
    """Its operators, once it has given stock ONNX Runtime's very floats."""
    proto = graphs.from_text(f"g (float[B, 5, 5] x) => ({outputs}) {{ {body} }}", **CONSTANTS)
    found = graphs.engine_of(proto).run({"x": X}).values()
    for actual, expected in zip(found, graphs.run_stock(proto, X), strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)
    return graphs.operators(graphs.lower(proto).model)


def test_columns_conditions_and_tables_without_a_third_axis():
    body = f"""{chain("x", "a")}
        left, right = Split <axis = -1> (a, sizes)
        last = Slice (x, back, far, two)
        flat = Squeeze (last, two)
        is_high = Greater (flat, half)
        is_low = Less (last, right)
        chosen = Where (is_low, last, right)
        y = Concat <axis = 2> (chosen, left)"""
    assert lowered_alike(body, "float[B, 5, 5] y, bool[B, 5] is_high") == ["RowArithmetic", "Cast"]


def test_columns_are_carried_past_a_node_that_needs_others():
    body = f"""{chain("x", "a")}
        kept = Abs (a)
        mixed = Softmax <axis = 1> (a)
        both = Sub (mixed, kept)
        {chain("both", "y", 6)}"""
    assert lowered_alike(body) == ["RowArithmetic", "Softmax", "RowArithmetic"]


@pytest.mark.parametrize(
    "step",
    [
        "b = Mul (a, by_row)",
        "b = Add (a, w)",
        "b = Slice (a, back, far_back, one, back)",
        "b = Slice (a, back, far_back, two, back)",
        "top = Slice (a, zero, one, one) b = Sub (a, top)",
        "p, q = Split <axis = 1> (a, sizes) b = Concat <axis = 1> (q, p)",
    ],
)
def test_a_step_that_mixes_rows_stays_between_two_kernels(step):
    operators = lowered_alike(f"{chain('x', 'a')} {step} {chain('b', 'y')}")
    assert operators.count("RowArithmetic") == 2 < len(operators)


def test_one_item_of_the_batch_is_no_table_of_every_item():
    body = f"{chain('x', 'a')} first = Slice (a, zero, one, zero) y = Sub (a, first)"
    assert lowered_alike(body) == ["RowArithmetic", "Slice", "Sub"]


@pytest.mark.parametrize("length", [6, 90])
def test_too_little_or_too_much_is_left_alone(length):
    assert "RowArithmetic" not in lowered_alike(chain("x", "y", length))


def test_the_detectors_box_arithmetic_is_fused():
    proto = onnx.load(pretrained.path_of("bevnet-binary-kitti"))
    operators = graphs.operators(graphs.lower(proto, int1=True, backend="onnxruntime").model)
    assert not {"Sin", "Cos", "Exp", "Log", "Sub", "Div", "Split"} & set(operators)
