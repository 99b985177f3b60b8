"""Other tools' spellings of a binary layer. Inputs and sums are often exactly zero."""

import numpy as np
import pytest

from edge3d import Error
from support import graphs, networks
from support.graphs import lower

RNG = np.random.default_rng(0)
IMAGES = networks.binary_inputs([4, 7, 6], 24, 0)
NUMBERS = {"zero": 0.0, "one": 1.0, "minus": -1.0, "two": 2.0, "tenth": 0.1}

# Each makes `s` from `v`.
TWO_VALUED = {
    "where": "t = GreaterOrEqual (v, zero) s = Where (t, one, minus)",
    "greater": "t = Greater (v, zero) c = Cast <to = 1> (t) d = Mul (c, two) s = Sub (d, one)",
    "less": "t = Less (v, zero) s = Where (t, minus, one)",
    "larq": "a = Sign (v) b = Add (a, tenth) s = Sign (b)",
    "scaled": "t = GreaterOrEqual (v, zero) u = Where (t, one, minus) s = Mul (u, tenth)",
    "straight through": "t = Greater (v, zero) u = Where (t, one, minus) d = Sub (u, "
    "v) s = Add (v, d)",
}
SIGN = "s = Sign (v)"


def signs(*shape):
    return RNG.choice([-1.0, 1.0], shape)


def model_of(body, outputs="float[N, ?, ?, ?] y", x="float[N, 4, 7, 6] x", **constants):
    return graphs.from_text(f"g ({x}) => ({outputs}) {{ {body} }}", **NUMBERS, **constants)


def check(proto, x=IMAGES):
    """Which layers are 1-bit, once the engine has matched ONNX Runtime."""
    actual = graphs.engine_of(proto, int1=True).run({"x": x}).values()
    for got, expected in zip(actual, graphs.run_stock(proto, x), strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-4)
    return [layer.is_packed for layer in lower(proto, int1=True).layers]


def refusal(proto):
    with pytest.raises(Error, match="no binary layer") as error:
        lower(proto, int1=True)
    return str(error.value)


@pytest.mark.parametrize("idiom", TWO_VALUED)
def test_each_idiom_keeps_its_meaning_at_zero(idiom):
    weights = signs(5, 4, 3, 3) * RNG.random((5, 1, 1, 1))
    body = f"v = Identity (x) {TWO_VALUED[idiom]} y = Conv <pads = [1, 0, 1, 2]> (s, w, bias)"
    assert check(model_of(body, w=weights, bias=RNG.random(5))) == [True]


@pytest.mark.parametrize("idiom", [SIGN, "a = Sign (v) d = Sub (a, v) s = Add (v, d)"])
@pytest.mark.parametrize(
    ("kernel", "pads", "has_zeros"),
    [(3, 0, False), (2, 0, True), (3, 1, True)],
    ids=["odd", "even", "padded"],
)
def test_onnx_sign_allows_for_zeros_only_where_a_sum_can_be_one(idiom, kernel, pads, has_zeros):
    first = TWO_VALUED["where"].replace("(v,", "(x,").replace("s =", "first =")
    body = f"{first} v = Conv <pads = {[pads] * 4}> (first, w) {idiom} y = Conv (s, w2)"
    proto = model_of(
        body, x="float[N, 3, 7, 6] x", w=signs(5, 3, kernel, kernel), w2=signs(2, 5, 1, 1)
    )
    assert check(proto, IMAGES[:, :3]) == [True, True]
    assert ("Sub" in graphs.operators(lower(proto, int1=True).model)) == has_zeros


@pytest.mark.parametrize("backend", ["onnxruntime", "torch"])
@pytest.mark.parametrize("padding", ["zero", "one"])
def test_residual_blocks_of_torchs_sign_are_exact_at_zero(backend, padding):
    body = f"""s = Sign (x) p = Pad (s, pads, {padding}) c = Conv (p, w) r = Add (c, x)
        moved = Sub (r, shift) t = Sign (moved) d = Conv <pads = [1, 1, 1, 1]> (t, w2)
        e = Add (d, r) u = Sign (e) f = Flatten (u) y = MatMul (f, w3)"""
    weights = {"w": signs(4, 4, 3, 3), "w2": signs(4, 4, 3, 3), "w3": signs(168, 5)}
    shift, pads = np.arange(4.0).reshape(4, 1, 1), [0, 0, 1, 1] * 2
    proto, x = model_of(body, "float[N, 5] y", shift=shift, pads=pads, **weights), IMAGES.round()
    lowered = lower(proto, backend=backend, int1=True)
    assert [layer.is_packed for layer in lowered.layers] == [True] * 3
    assert graphs.operators(lowered.model).count("PackedConvFloat") == 4 * (backend == "torch")
    (actual,) = graphs.run_node_by_node(lowered.model, x)
    np.testing.assert_array_equal(actual, graphs.run_stock(proto, x)[0])


@pytest.mark.parametrize(
    ("activation", "weights", "reason"),
    [
        ("r = Relu (x) s = Sign (r)", signs(2, 4, 1, 1), "more than two values"),
        ("s = Clip (x, minus, one)", signs(2, 4, 1, 1), "more than two values"),
        ("s = Tanh (x)", signs(2, 4, 1, 1), "more than two values"),
        (
            "t = Greater (x, zero) s = Where (t, two, minus)",
            signs(2, 4, 1, 1),
            "more than two values",
        ),
        (
            "t = Greater (x, zero) s = Where (t, one, minus)",
            signs(2, 4, 1, 1) * [[[1]], [[1]], [[1]], [[1.01]]],
            "never binarises",
        ),
    ],
)
def test_near_misses_stay_float_and_say_why(activation, weights, reason):
    assert reason in refusal(model_of(f"{activation} y = Conv (s, w)", w=weights))


@pytest.mark.parametrize("value", ["one", "minus", "zero", "two"])
def test_explicit_padding(value):
    body = f"v = Identity (x) {TWO_VALUED['larq']} p = Pad (s, pads, {value}) y = Conv (p, w)"
    proto = model_of(body, pads=[0, 0, 1, 2, 0, 0, 1, 0], w=signs(5, 4, 3, 3))
    assert "padded with a value" in refusal(proto) if value == "two" else check(proto) == [True]


def test_a_channel_last_network_with_unfolded_weights_stays_packed_throughout():
    body = """
        a0 = Sign (x) b0 = Add (a0, tenth) s0 = Sign (b0)
        t0 = Transpose <perm = [0, 3, 1, 2]> (s0)
        w = Sign (latent)
        c0 = Conv <auto_pad = "SAME_UPPER"> (t0, w)
        p0 = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (c0)
        u0 = Transpose <perm = [0, 2, 3, 1]> (p0)
        m0 = Mul (u0, gamma) n0 = Add (m0, beta)
        a1 = Sign (n0) b1 = Add (a1, tenth) s1 = Sign (b1)
        f = Reshape (s1, flat)
        y = MatMul (f, dense)
    """
    constants = {"gamma": RNG.normal(size=5), "beta": RNG.normal(size=5), "flat": [-1, 30]}
    proto = model_of(
        body,
        "float[N, 3] y",
        "float[N, 4, 7, 6] x",
        latent=RNG.normal(size=(5, 6, 2, 3)),
        dense=signs(30, 3),
        **constants,
    )
    assert check(proto) == [True, True]
    assert graphs.operators(lower(proto, int1=True).model)[-2:] == [
        "PackedConv",
        "PackedLinearFloat",
    ]


def test_channel_last_padding_with_ones_between_two_layers():
    body = f"""
        f = Greater (x, zero) first = Where (f, one, minus) c = Conv (first, w)
        v = Transpose <perm = [0, 2, 3, 1]> (c) {TWO_VALUED["larq"]} p = Pad (s, pads, one)
        u = Transpose <perm = [0, 3, 1, 2]> (p) y = Conv (u, w)
    """
    proto = model_of(body, pads=[0, 1, 2, 0, 0, 0, 1, 0], w=signs(4, 4, 2, 2))
    assert check(proto) == [True, True]
    assert graphs.operators(lower(proto, int1=True).model) == [
        "PackBits",
        "PackedConv",
        "PackedConvFloat",
    ]


def test_a_sign_after_a_flatten_of_a_channel_last_tensor():
    body = f"""
        r = Transpose <perm = [0, 2, 3, 1]> (x) v = Flatten (r)
        {TWO_VALUED["greater"]} y = Gemm <transB = 1> (s, w)
    """
    assert check(model_of(body, "float[N, 3] y", w=signs(3, 168))) == [True]


def test_signs_and_sums_that_something_else_uses():
    body = f"""
        v = Identity (x) {TWO_VALUED["greater"]} z = Conv (s, w)
        e = Sub (z, tenth) r = Sign (e) q = Conv (r, w) y = Add (q, s)
    """
    proto = model_of(
        body, "float[N, 4, 7, 6] y, float[N, 4, 7, 6] z, float[N, 4, 7, 6] c", w=signs(4, 4, 1, 1)
    )
    assert check(proto) == [True, True]


def test_unknown_operators_and_old_opsets_pass_through():
    body = """
        t = Greater (x, zero) s = Where (t, one, minus)
        c = Conv (s, w) e = Erf (c) y = Softsign (e)
    """
    proto = graphs.from_text(
        f"g (float[N, 4, 9] x) => (float[N, 2, 7] y) {{ {body} }}",
        opset=9,
        w=signs(2, 4, 3),
        **NUMBERS,
    )
    assert check(proto, networks.binary_inputs([4, 9], 5, 0)) == [True]


@pytest.mark.parametrize(("level", "is_exact"), [(0.2, False), (0.25, True)])
def test_a_threshold_that_the_sources_own_rounding_decides_is_not_held_exact(level, is_exact):
    body = f"""
        v = Identity (x) {TWO_VALUED["where"]} z = Conv (s, w) e = Sub (z, level)
        p = GreaterOrEqual (e, zero) r = Where (p, one, minus) y = Conv (r, w)
    """
    proto = model_of(body, w=0.1 * signs(4, 4, 3, 3), level=level)
    assert lower(proto, int1=True).is_exact == is_exact
