"""As much of TensorRT as runs without a GPU: its registry, its parser and its builder."""

import functools
import os
import pickle
import subprocess
import sys
import tempfile
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
import pytest

import edge3d
from edge3d import pretrained
from edge3d.graph.functions import functions_for
from edge3d.graph.nodes import serialize
from edge3d.manifest import Manifest
from edge3d.ops import native
from support import devices, graphs, native_builds, networks, residual_graphs
from support.graphs import lower, lower_baseline

pytestmark = pytest.mark.xdist_group("tensorrt")

BINARY = ["voxnet-binary", "lightnet-binary", "voxnetplus-binary", "fastpointnn-binary"]
NETWORKS = [*BINARY, "fastpointnn", "fastpointnn-seg"]


def in_worker(function, request, *, sanitized=False):
    if not (find_spec("tensorrt_lean") and find_spec("tensorrt_rtx")):
        pytest.skip("needs tensorrt-lean-cu13 and tensorrt-rtx-cu13")
    environment = dict(os.environ)
    if sanitized:
        find = [["g++", f"-print-file-name={name}"] for name in ("libasan.so", "libstdc++.so")]
        preload = " ".join(subprocess.check_output(x, text=True).strip() for x in find)
        environment |= {"LD_PRELOAD": preload, "ASAN_OPTIONS": "detect_leaks=0"}
    with tempfile.TemporaryDirectory() as folder:
        files = Path(folder, "request"), Path(folder, "reply")
        files[0].write_bytes(pickle.dumps(request))
        command = [sys.executable, Path(__file__).with_name("tensorrt_worker.py"), function, *files]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-4000:]
        return pickle.loads(files[1].read_bytes())


def shim_libraries():
    if not native_builds.tensorrt_headers():
        pytest.skip("needs TensorRT's headers under TensorRT_ROOT or /opt/tensorrt")
    count = len(native_builds.tensorrt_headers())
    return [str(native_builds.sanitized() / f"libtensorrt_{index}.so") for index in range(count)]


@functools.cache
def cases():
    """Lowered graphs that use every plugin, with an input and the CPU engine's outputs."""
    sources = {name: (networks.exported(name), networks.objects(300)) for name in NETWORKS}
    for seed in (0, 2, 3, 5):
        x = networks.binary_inputs(networks.random_binary_network(seed)[1], 2, seed)
        sources[f"random{seed}"] = (networks.exported_random(seed), x)
    sources["voxnet-fp16"] = (networks.exported("voxnet"), networks.objects(300))
    protos = {name: (onnx.load(path), x) for name, (path, x) in sources.items()}
    sweeps, masked = (
        residual_graphs.sweeps(),
        residual_graphs.GRID + residual_graphs.SPARSE["masked"],
    )
    protos["masked"] = residual_graphs.model_of(masked, sweeps), sweeps
    found = {}
    for name, (proto, x) in protos.items():
        options = {"int1": name in (*BINARY, "masked") or "random" in name, "fp16": "fp16" in name}
        engine = graphs.engine_of(proto, **options)
        feeds = {engine.manifest.inputs[0].name: x}
        # For MaxOverAxis, and for the kernels that a GPU would merge.
        backend = "onnxruntime" if name in ("fastpointnn-seg", "lightnet-binary") else "tensorrt"
        model = lower(proto, backend=backend, **options).model
        found[name] = serialize(model), feeds, [*engine.run(feeds).values()]

    cloud, features = networks.objects(50, 40), np.eye(9, dtype=np.float32)[None]
    boxes = [np.random.default_rng(0).random((2, 9, width), np.float32) for width in (7, 2)]
    grid = {"corner": [-1.0] * 3, "shape": [9, 7, 5], "cell": 0.2, "slice_height": 0.4, "margin": 1}
    mlp = {"channels": 3, "widths": [5], "slopes": [1.0, 0.0]}
    int8_layer = [np.ones(32 * 9, np.int32), np.ones(32 * 6, np.float32)]
    rows = {"input_widths": [7], "output_widths": [0], "constants": [2.0]}
    rows |= {"steps": [0, 0, 2, 0, 2, 0, 0, 0, 13, 0, 1, 0, 1, 0, 0, 2]}
    attended = [cloud, cloud, np.ones((2, 50, 3), np.int64), cloud, cloud[0, 0]]
    attended += [np.ones((2, 3, 16), np.float32), np.ones(32, np.float32)]
    sampled = boxes[0][..., :3].take(np.arange(9) % 5, 1)  # As from FPS, its copies come last.
    for name, attributes, inputs in [
        ("BallQuery", {"radius": 0.3, "k": 4}, [cloud, cloud]),
        ("NearestFeatures", {"k": 2}, [features, features]),
        ("RowArithmetic", rows, [boxes[0]]),
        ("BirdsEye", grid, [cloud]),
        ("AttentivePool", {"channels": 3, "slope": 0.0}, attended),
        ("StridedSample", {"stride": 8}, [cloud]),
        ("RepeatFirst", {}, [np.arange(18).reshape(2, 9), sampled]),
        ("BlendRows", {}, [boxes[0], np.ones((2, 9, 2), np.int64), boxes[1]]),
        ("Int8Mlp", mlp | {"rank": 3, "pools": 1}, [cloud, *int8_layer]),
        ("Int8EdgeConv", mlp, [cloud, cloud, np.ones((2, 50, 2), np.int64), *int8_layer]),
        ("FindPeaks", {"heat_maps": 1, "radius": 1, "k": 2, "floor": 0.0}, [boxes[0][None]]),
        ("PointsInBoxes", {"k": 4, "margin": 0.5}, [cloud, *boxes]),
        ("DistinctBoxes", {"k": 4, "margin": 0.0}, [*boxes, boxes[1][..., 0].copy()]),
    ]:
        model = devices.one_node_model(name, attributes, inputs)
        model.graph[0].name = name
        expected = native.kernel(name, attributes).run_numpy(*inputs)
        found[name] = serialize(model), {f"x{i}": x for i, x in enumerate(inputs)}, expected
    return found


@functools.cache
def parsed_fields():
    creators = in_worker("list_creators", shim_libraries()[0], sanitized=True)
    models = {name: data for name, (data, _, _) in cases().items()}
    used = {node.op_type for x in models.values() for node in onnx.load_from_string(x).graph.node}
    assert used >= creators.keys()
    return in_worker("parse_plugin_nodes", (models, creators))


@pytest.mark.parametrize("headers", range(2), ids=["first headers", "last headers"])
def test_plugins_made_from_the_parsers_fields_give_the_networks_outputs(headers):
    libraries = shim_libraries()
    if headers and len(libraries) == 1:
        pytest.skip("only one version of TensorRT's headers is installed")
    # The point networks are slow on the shim, and the adapter is the same for all.
    names = [name for name in cases() if not (headers and "fastpointnn" in name)]
    jobs = {name: (cases()[name][0], parsed_fields()[name], cases()[name][1]) for name in names}
    results = in_worker("run_networks", (libraries[-headers], jobs), sanitized=True)
    for name in names:
        for actual, expected in zip(results[name], cases()[name][2], strict=True):
            largest = np.abs(expected[np.isfinite(expected)]).max()
            tolerance = (2e-2 if "fp16" in name else 1e-4) * largest
            np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance, err_msg=name)


def test_the_lean_runtime_loads_the_real_library_without_a_driver():
    try:
        library = edge3d.library_path("tensorrt")
    except edge3d.Error as error:
        pytest.skip(str(error))
    assert in_worker("list_creators", library)["Voxelize"] == ["size", "cell"]


def test_the_real_builder_makes_a_plan_of_every_portable_model_and_float_baseline():
    paths = {name: networks.exported(name) for name in NETWORKS}
    paths["shipped"] = pretrained.path_of("voxnet-binary-modelnet10")
    paths["detector"] = pretrained.path_of("bevnet-binary-kitti")
    jobs = {}
    for name, path in paths.items():
        proto = onnx.load(path)
        text = graphs.engine_of(proto).manifest.to_text()
        jobs[name] = proto.SerializeToString(), text
        for fp16 in (False, True) if name in BINARY else ():
            # This builder has no plugin layers, so kernels run as their function bodies.
            baseline = lower_baseline(proto, fp16=fp16, backend=None).model
            baseline.functions.update(functions_for(baseline))
            jobs[f"{name} baseline {fp16=}"] = ir.to_proto(baseline).SerializeToString(), text
    data, text = jobs["shipped"]
    labels = [f"class number {index} of many" for index in range(1000)]
    jobs["long labels"] = data, replace(Manifest.find(text.encode(), ""), labels=labels).to_text()
    for name, plan in in_worker("build_plans", jobs).items():
        assert Manifest.find(plan, name).to_text() == jobs[name][1]
