"""The TensorRT back end's Python, on a stand-in GPU. It says nothing about TensorRT itself."""

import dataclasses
import hashlib
from types import SimpleNamespace
from unittest import mock

import numpy as np
import onnx
import pytest

from edge3d import Engine, Error
from edge3d.backends import cuda
from edge3d.backends.cuda.padding import Padding
from edge3d.backends.tensorrt import backend as tensorrt
from edge3d.manifest import Port
from support import graphs, networks
from support.fake_gpu import FakeCudaRuntime, FakeDeviceArray, FakeTensorRtEngine


@pytest.fixture
def gpu(monkeypatch, tmp_path):
    if not cuda.driver_obstacle():
        pytest.skip("made-up handles must not reach a real driver")
    runtime = FakeCudaRuntime(pytest.importorskip("cuda.bindings.runtime"))
    cpu = graphs.engine_of(onnx.load(networks.exported("lightnet-binary")), int1=True)
    loader = SimpleNamespace(
        deserialize_cuda_engine=lambda _: FakeTensorRtEngine(cpu, runtime, (4, 999, 3))
    )
    api = SimpleNamespace(
        __version__="10.7.0",
        Runtime=lambda _: loader,
        IProfiler=object,
        init_libnvinfer_plugins=mock.Mock(),
    )
    monkeypatch.setattr(cuda, "runtime", lambda: runtime)
    monkeypatch.setattr(cuda, "driver_obstacle", lambda: None)
    monkeypatch.setattr(tensorrt.native, "library_path", lambda host: "plugins.so")
    for name, result in (("api", api), ("logger", None), ("load_plugins", None)):
        monkeypatch.setattr(tensorrt, name, lambda *_, result=result: result)

    versions = {"tensorrt": "10.3.0", "gpu": "Orin"}
    manifest = dataclasses.replace(cpu.manifest, backend="tensorrt", versions=versions)
    path = tmp_path / "engine.plan"
    tensorrt.BACKEND.save(b"ftrt\0" + manifest.to_text().encode() + b"\0weights", path)
    return SimpleNamespace(runtime=runtime, cpu=cpu, api=api, loader=loader, path=path)


@pytest.mark.parametrize("on_device", [False, True])
def test_a_live_sensors_frames_replay_one_graph(gpu, on_device):
    engine, calls = Engine(gpu.path), gpu.runtime.calls
    for seed, count in enumerate([500, 520, 20, 900, 499, 700]):
        x = networks.objects(count, count, seed=seed)
        scores = engine(FakeDeviceArray(gpu.runtime, x)).get() if on_device else engine(x)
        np.testing.assert_array_equal(scores, gpu.cpu(x))
    assert (calls["cudaStreamBeginCapture"], calls["cudaGraphLaunch"]) == (1, 4)


def test_changing_batches_do_not_capture(gpu):
    engine = Engine(gpu.path)
    for batch in (1, 3, 1, 4):
        x = networks.objects(*[300] * batch)
        np.testing.assert_array_equal(engine(x), gpu.cpu(x))
    assert not gpu.runtime.calls["cudaStreamBeginCapture"]


def test_padding_follows_the_count_and_ends_once_it_is_steady(gpu):
    manifest = gpu.cpu.manifest
    padding = Padding(manifest.inputs[0], manifest)
    counts = [100_000, 104_000, 99_000, 116_000, 300, *[1024] * 9]
    rows = [padding.shape_for((1, count, 3))[1] for count in counts]
    assert rows == [100_000, 117_000, 117_000, 117_000, *[2048] * 9, 1024]
    per_point = dataclasses.replace(manifest, outputs=[Port("labels", "int64", ["batch", "count"])])
    padding = Padding(manifest.inputs[0], per_point)
    assert [padding.shape_for((1, count, 3))[1] for count in counts] == counts


def test_a_build_prints_the_range_and_a_trtexec_line_with_shapes(gpu):
    advice = tensorrt.BACKEND.advice(gpu.path.read_bytes(), gpu.path)
    assert "points from 1x1x3 to 4x999x3" in advice and "--shapes=points:1x500x3" in advice
    assert gpu.api.init_libnvinfer_plugins.called


def test_an_old_driver_gets_the_packages_that_suit_it(gpu, monkeypatch):
    too_old = gpu.runtime.cudaError_t.cudaErrorInsufficientDriver
    monkeypatch.setattr(gpu.runtime, "cudaGetDeviceCount", lambda: (too_old, 0))
    assert "'cuda-bindings<13', and tensorrt-cu12" in tensorrt.BACKEND.obstacle()


@pytest.mark.parametrize(("offset", "copies"), [(0, 1), (12, 2)])
def test_device_inputs_are_copied_only_when_misaligned(gpu, offset, copies):
    engine, x = Engine(gpu.path), networks.objects(300, 300)
    first = engine(FakeDeviceArray(gpu.runtime, x, offset, stream=1), stream=77)
    assert gpu.runtime.calls["cudaMemcpyAsync"] == copies
    assert not gpu.runtime.calls["cudaStreamSynchronize"]
    engine(FakeDeviceArray(gpu.runtime, x[::-1]))
    np.testing.assert_array_equal(first.get(), gpu.cpu(x))


def test_inputs_that_the_plan_cannot_take(gpu):
    engine, x = Engine(gpu.path), networks.objects(300)
    for value, message in [
        (networks.objects(1000), "from 1x1x3 to 4x999x3.*--max-shapes"),
        (FakeDeviceArray(gpu.runtime, x.astype(float)), "must be float32 in GPU memory"),
        (FakeDeviceArray(gpu.runtime, x, strides=(4800, 16, 4)), "must be contiguous"),
    ]:
        with pytest.raises(Error, match=message):
            engine(value)
    np.testing.assert_array_equal(engine(x), gpu.cpu(x))
    assert engine.largest_batch(8) == 4


def test_timings_are_in_seconds(gpu):
    runner, feeds = Engine(gpu.path).runner, {"points": networks.objects(99)}
    times = runner.device_times(feeds)
    assert (times.h2d, times.compute, times.d2h, times.uses_cuda_graph) == (2e-3, 2e-3, 2e-3, True)
    assert [(x.name, x.seconds) for x in runner.layer_times(feeds)] == [("everything", 3e-3)]
    np.testing.assert_array_equal(runner.run(feeds)[0], gpu.cpu(feeds["points"]))


def test_a_plan_from_another_machine_says_how_to_rebuild(gpu):
    gpu.loader.deserialize_cuda_engine = lambda _: None
    with pytest.raises(
        Error, match=r"10.7.0 on Fake GPU.*10.3.0 on Orin.*edge3d build model.onnx --int1"
    ):
        Engine(gpu.path)


def test_the_checksum_beside_a_plan_is_checked_when_present(gpu):
    checksum, plan = gpu.path.with_suffix(".plan.sha256"), gpu.path.read_bytes()
    assert checksum.read_text() == f"{hashlib.sha256(plan).hexdigest()}  engine.plan\n"
    gpu.path.write_bytes(plan[:-1] + b"!")
    with pytest.raises(Error, match="does not match"):
        Engine(gpu.path)
    checksum.unlink()
    assert Engine(gpu.path).labels == gpu.cpu.labels


def test_a_plan_on_a_machine_with_no_gpu_says_how_to_rebuild(gpu, monkeypatch):
    monkeypatch.setattr(cuda, "driver_obstacle", lambda: "there is no NVIDIA driver")
    with pytest.raises(Error, match=r"no NVIDIA driver.*edge3d build model.onnx --int1"):
        Engine(gpu.path)
