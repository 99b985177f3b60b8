"""The TensorRT back end's Python, on a stand-in GPU. It says nothing about TensorRT itself."""

import dataclasses
import hashlib
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

from edge3d import Engine, Error
from edge3d.backends import cuda
from edge3d.backends.tensorrt import backend as tensorrt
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
    api = SimpleNamespace(__version__="10.7.0", Runtime=lambda _: loader, IProfiler=object)
    monkeypatch.setattr(cuda, "runtime", lambda: runtime)
    monkeypatch.setattr(cuda, "driver_obstacle", lambda: None)
    monkeypatch.setattr(tensorrt.native, "library_path", lambda host: "plugins.so")
    for name, result in (("api", api), ("logger", None), ("load_plugins", None)):
        monkeypatch.setattr(tensorrt, name, lambda *_, result=result: result)

    versions = {"tensorrt": "10.3.0", "gpu": "Orin"}
    manifest = dataclasses.replace(cpu.manifest, backend="tensorrt", versions=versions)
    path = tmp_path / "engine.plan"
    tensorrt.BACKEND.save(b"ftrt\0" + manifest.to_text().encode() + b"\0weights", path)
    return SimpleNamespace(runtime=runtime, cpu=cpu, loader=loader, path=path)


def test_repeated_shapes_replay_one_graph_and_changing_ones_do_not_capture(gpu):
    engine = Engine(gpu.path)
    sizes = [(500,), (20,), (900, 900, 5), (500,), (500,), (500,), (999,) * 4, (500,), (500,)]
    inputs = [networks.objects(*counts, seed=seed) for seed, counts in enumerate(sizes)]
    outputs = [engine(x) for x in inputs]
    for x, scores in zip(inputs, outputs, strict=True):
        np.testing.assert_array_equal(scores, gpu.cpu(x))
    assert (gpu.runtime.calls["cudaStreamBeginCapture"], gpu.runtime.calls["cudaGraphLaunch"]) == (
        2,
        3,
    )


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
