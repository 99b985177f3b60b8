"""Whole networks, from torch to an engine, on every back end that this machine has."""

import functools

import numpy as np
import onnx
import pytest
import torch

from edge3d import backends
from edge3d.io.clouds import pad_clouds
from edge3d_train import models
from support import graphs, networks
from support.clouds import HARD_CLOUDS
from support.graphs import lower, lower_baseline

BACKENDS = [x for x in backends.NAMES if x != "native" and not backends.named(x).obstacle()]
NETWORKS = [
    "voxnet",
    "voxnet-binary",
    "voxnetplus-binary",
    "fastpointnn",
    "fastpointnn-binary",
    "fastpointnn-seg",
]


@functools.cache
def engine_for(name, backend, **options):
    proto = onnx.load(networks.exported(name))
    return graphs.engine_of(proto, backend, int1=name.endswith("binary"), **options)


def scores_of(engine, x):
    return engine.run({"points": x})["scores"]


@torch.no_grad()
def torch_scores(name, x):
    outputs = networks.recognizer(name)(torch.from_numpy(x))
    return (outputs[1] if isinstance(outputs, tuple) else outputs).numpy()


def assert_close(actual, expected, tolerance=1e-4):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", NETWORKS)
class TestOnEveryBackend:
    def test_any_point_count_in_any_order(self, name, backend):
        engine, seen = engine_for(name, backend), {}
        for count in (4096, 13, 1024, 4096, 13):
            scores = scores_of(engine, networks.objects(count))
            if count in seen:
                np.testing.assert_array_equal(scores, seen[count])
            else:
                assert_close(scores, torch_scores(name, networks.objects(count)))
            seen[count] = scores

    def test_hard_clouds_in_a_batch_equal_each_alone(self, name, backend):
        engine, clouds = engine_for(name, backend), list(HARD_CLOUDS.values())[:11]
        together = scores_of(engine, pad_clouds(clouds))
        assert np.isfinite(together).all()
        for cloud, scores in zip(clouds, together, strict=True):
            assert_close(scores, scores_of(engine, cloud[None])[0])

    def test_fp16_leaves_coordinates_in_float32(self, name, backend):
        x = networks.objects(900, 900) + np.array([[[-128]], [[128]]], np.float32)
        assert_close(
            scores_of(engine_for(name, backend, fp16=True), x), torch_scores(name, x), 2e-2
        )


@pytest.mark.parametrize("name", [x for x in NETWORKS if x.endswith("binary")])
def test_the_native_back_end_matches_on_hard_clouds(name):
    x = pad_clouds(list(HARD_CLOUDS.values())[:11])
    assert_close(*(scores_of(engine_for(name, backend), x) for backend in backends.CPU_NAMES))


@pytest.mark.parametrize("name", NETWORKS)
def test_stock_onnx_runtime_matches_on_hard_clouds(name):
    x = pad_clouds(
        [
            HARD_CLOUDS[key]
            for key in ("3 points", "NaN in row 0", "lattice of ties", "offset by 1000")
        ]
    )
    outputs = graphs.run_stock(onnx.load(networks.exported(name)), x)
    assert_close(outputs[-2 if "seg" in name else 0], torch_scores(name, x))


@pytest.mark.parametrize("backend", BACKENDS)
def test_every_point_gets_its_nearest_kept_points_part(backend):
    x = networks.objects(5000, 40)
    outputs = engine_for("fastpointnn-seg", backend).run({"points": x})
    assert outputs["nearest"][1, :40].tolist() == list(range(40))
    assert (outputs["labels"][1, 40:] == -1).all()
    assert len(np.unique(outputs["nearest"][0])) == 2048
    np.testing.assert_array_equal(
        outputs["labels"][0], outputs["scores"][0].argmax(1)[outputs["nearest"][0]]
    )


@pytest.mark.parametrize("name", ["voxnet-binary", "fastpointnn", "fastpointnn-seg"])
def test_five_million_points(name):
    cloud = networks.objects(1000)
    engine = engine_for(name, "onnxruntime")
    huge = np.concatenate(
        [np.full((1, 4_000_000, 3), np.nan, np.float32), np.repeat(cloud, 1000, 1)], 1
    )
    assert_close(scores_of(engine, huge), torch_scores(name, huge))


def test_voxnet_lowers_to_seven_kernels_on_packed_bits_and_to_three_for_a_gpu():
    def kernels(backend):
        proto = onnx.load(networks.exported("voxnet-binary"))
        return graphs.operators(lower(proto, backend=backend, int1=True).model)

    assert kernels("onnxruntime") == [
        *("DropStrays", "AlignHeading"),
        *("VoxelizeBits", "PackedConv", "PackedConv", "PackedLinear", "PackedLinearFloat"),
    ]
    assert kernels("tensorrt") == ["ConvolveObject", "PackedConv", "PackedHead"]


@pytest.mark.parametrize(
    ("name", "kernel"), [("fastpointnn", "FusedEdgeConv"), ("fastpointnn-binary", "PackEdges")]
)
def test_fastpointnn_samples_once_and_writes_no_float_edges(name, kernel):
    operators = graphs.operators(
        lower(onnx.load(networks.exported(name)), int1="binary" in name).model
    )
    assert [operators.count(x) for x in ("FarthestPointSample", kernel, "GatherND")] == [1, 2, 0]


def test_the_baseline_is_the_network_that_a_float_user_would_ship():
    baseline = lower_baseline(onnx.load(networks.exported("voxnet-binary"))).model
    assert graphs.operators(baseline) == [
        *("DropStrays", "AlignHeading"),
        *("Voxelize", "Conv", "Relu", "Conv", "Relu", "MaxPool", "Flatten", "Gemm", "Relu", "Gemm"),
    ]
    points = graphs.operators(
        lower_baseline(onnx.load(networks.exported("fastpointnn-binary"))).model
    )
    assert points.count("FusedEdgeConv") == 2
    assert "GreaterOrEqual" not in points


@pytest.mark.parametrize(
    ("name", "megabytes"), [("voxnet", 3.6), ("lightnet", 1.15), ("voxnetplus", 9)]
)
def test_networks_have_the_papers_sizes_and_pack_27_times_smaller(name, megabytes):
    def float_bytes(classes):
        return 4 * sum(p.numel() for p in models.create(name, classes).parameters() if p.ndim > 1)

    assert float_bytes(40) == pytest.approx(megabytes * 1e6, rel=0.05)
    assert engine_for(f"{name}-binary", "onnxruntime").manifest.weight_bytes * 27 < float_bytes(7)
