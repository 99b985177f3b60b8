import numpy as np
import onnx
import pytest

import edge3d
from edge3d.checking.int8_error import output_error
from edge3d.compiler import lowering
from edge3d.compiler.passes.precision.int8.calibration import Record, outputs_on
from edge3d.compiler.passes.precision.int8.quantize import Quantizer
from edge3d.compiler.passes.precision.int8.rounding import round_layer
from edge3d.compiler.passes.precision.int8.units import Linear
from edge3d.ops.int8_mlp import BUDGET, budget_groups
from support import graphs, networks


def weights(*shape):
    return np.random.default_rng(shape).normal(size=shape) / np.sqrt(max(shape[:2]))


def built(tmp_path, model, items, **options):
    onnx.save(model, tmp_path / "model.onnx")
    np.save(tmp_path / "items.npy", items.astype(np.float32))
    report = edge3d.build(
        tmp_path / "model.onnx",
        tmp_path / "engine.plan",
        int8=True,
        inputs=tmp_path / "items.npy",
        backend="onnxruntime",
        **options,
    )
    return report, {layer.name: layer for layer in report.layers}


def moved(tmp_path, model, x):
    actual = edge3d.Engine(tmp_path / "engine.plan")(x.astype(np.float32))
    return output_error([[actual]], [graphs.run_stock(model, x.astype(np.float32))])


def test_a_point_network_runs_in_int8_but_for_its_coordinates(tmp_path):
    model = onnx.load(networks.exported("fastpointnn"))
    clouds = networks.objects(*[200] * 10)
    report, layers = built(tmp_path, model, clouds[:8], int8_error=0.2)
    floats = {name: x.reason for name, x in layers.items() if not x.is_int8}
    assert floats["encoder.fine.neighbour"] == "it reads coordinates"
    assert layers["widen"].is_int8 and layers["encoder.coarse.layers.0"].is_int8
    assert (
        report.check.items == 2 and 0 < moved(tmp_path, model, clouds[8:]) < report.check.tolerance
    )
    kinds = [node.op_type for node in onnx.load(tmp_path / "engine.plan", "protobuf").graph.node]
    assert "Int8EdgeConv" in kinds and "MaxOverAxis" not in kinds


def cancelling_model():
    """`fragile` takes small differences of large values, which eight bits cannot hold."""
    pairs = np.kron(np.eye(16), [[1], [-1]])
    return graphs.from_text(
        """g (float[B, 32] x) => (float[B, 8] y) {
            [fragile] a = MatMul (x, pairs)
            [sound] b = MatMul (a, w)
            c = LeakyRelu <alpha = 0.1> (b)
            [last] y = MatMul (c, v)
        }""",
        pairs=pairs,
        w=weights(16, 24),
        v=weights(24, 8),
    )


def near_pairs(count):
    rng = np.random.default_rng(count)
    return rng.normal(size=(count, 16)).repeat(2, 1) * 100 + rng.normal(size=(count, 32))


def test_the_layer_that_hurts_stays_float_with_the_reason(tmp_path):
    _, layers = built(tmp_path, cancelling_model(), near_pairs(64))
    assert [x.is_int8 for x in layers.values()] == [False, True, True]
    assert "it alone moves the outputs by" in layers["fragile"].reason
    assert moved(tmp_path, cancelling_model(), near_pairs(50)) < 0.05


def test_the_check_is_on_inputs_that_were_not_calibrated_on(tmp_path):
    items = near_pairs(16)
    items[1::4] *= 30
    with pytest.raises(edge3d.Error, match="found no layer to run in 8 bits"):
        built(tmp_path, cancelling_model(), items)
    assert not (tmp_path / "engine.plan").exists()


def test_it_needs_real_inputs_and_more_than_one(tmp_path):
    with pytest.raises(edge3d.Error, match="there is only one"):
        built(tmp_path, cancelling_model(), near_pairs(1))
    with pytest.raises(edge3d.Error, match="must see real data"):
        edge3d.build(tmp_path / "model.onnx", tmp_path / "engine.plan", int8=True)


@pytest.mark.parametrize("backend", ["onnxruntime", "tensorrt"])
def test_standard_layers_get_quantise_and_dequantise_nodes(backend):
    model = graphs.from_text(
        """g (float[B, 4, 8, 8] x) => (float[B, 8, 5] y) {
            a = Conv <pads = [1, 1, 1, 1]> (x, w, bias)
            b = Relu (a)
            c = Conv (b, v)
            d = LeakyRelu <alpha = 0.2> (c)
            e = Reshape (d, rows)
            y = MatMul (e, u)
        }""",
        w=weights(6, 4, 3, 3),
        bias=weights(6),
        v=weights(8, 6, 3, 3),
        rows=[0, 8, 36],
        u=weights(36, 5),
    )
    images = np.random.default_rng(0).normal(size=(12, 1, 4, 8, 8)).astype(np.float32)
    quantizer = Quantizer([{"x": x} for x in images], 0.1)
    lowered = lowering.lower(model, graphs.target(backend), quantizer=quantizer)
    assert [x.reason for x in lowered.layers if not x.is_int8] == []
    for node in lowered.model.graph:
        if node.op_type in ("Conv", "MatMul"):
            assert {x.producer().op_type for x in node.inputs[:2]} == {"DequantizeLinear"}
    assert ("Int8Mlp" in graphs.operators(lowered.model)) == (backend != "tensorrt")
    if backend == "tensorrt":  # It takes only signed values about zero.
        zeros = [
            x.inputs[2].const_value.numpy() for x in lowered.model.graph if "uantize" in x.op_type
        ]
        assert all(x.dtype == np.int8 and not x.any() for x in zeros)
        (actual,) = outputs_on(lowered.model, [{"x": images[0]}], 1, simulates_int8=True)
        assert output_error([actual], [graphs.run_stock(model, images[0])]) < 0.03


def stem_and_binary_layer(binary_weights):
    """One loud channel makes the steps of the stem's output coarser than all the others."""
    return graphs.from_text(
        """g (float[B, 4, 12, 12] x) => (float[B, 8, 3, 3] y) {
            a = Conv (x, w)
            b = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (a)
            c = Sign (b)
            [binary] y = Conv (c, v)
        }""",
        w=(np.eye(8, 36) * np.array([[1000]] + [[1]] * 7)).reshape(8, 4, 3, 3),
        v=binary_weights,
    )


def test_rounding_a_layers_output_changes_no_sign_after_it():
    model = stem_and_binary_layer(np.sign(weights(8, 8, 3, 3)))
    images = np.random.default_rng(0).choice([-1, -1, -1, 1], (4, 1, 4, 12, 12)).astype(np.float32)
    quantizer = Quantizer([{"x": x} for x in images], 10)
    lowered = lowering.lower(model, graphs.target("onnxruntime", int1=True), quantizer=quantizer)
    assert [x.precision for x in lowered.layers] == ["int8", "1-bit"]
    (actual,) = outputs_on(lowered.model, [{"x": images[1]}], 1)
    np.testing.assert_array_equal(actual[0], graphs.run_stock(model, images[1])[0])


def test_zeros_among_binary_weights_are_named():
    signs = np.sign(weights(8, 8, 3, 3))
    signs[0, 0, 0, :2] = 0
    with pytest.raises(edge3d.Error, match="binary: its weights are signs, but 2 are 0"):
        graphs.lower(stem_and_binary_layer(signs), int1=True)


@pytest.mark.parametrize("channels", [17, 64])
def test_weights_keep_the_budget_and_beat_plain_rounding(channels):
    rng = np.random.default_rng(0)
    rows = (rng.normal(size=(2000, 4)) @ rng.normal(size=(4, channels))).clip(0).astype(np.float32)
    exact = rng.normal(size=(40, channels)) + np.linspace(-3, 3, 40)[:, None]
    (seen := Record()).add(rows, len(rows), rng)
    layer = round_layer(Linear(exact, np.zeros(40), 1.0), seen)
    members = budget_groups(channels)[:, None] == np.arange(channels)
    for signed in (layer.weights.astype(int), -layer.weights.astype(int)):
        assert (signed.clip(0) @ members).max() <= BUDGET

    levels, wanted = rows / layer.step, rows @ exact.T
    plain = np.rint(exact * layer.step / layer.scale[:, None])
    ours = levels @ layer.weights.T * layer.scale + layer.bias
    assert (ours - wanted).std() < 0.7 * (levels @ plain.T * layer.scale - wanted).std()
