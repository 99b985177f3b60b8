"""The installed C++ library, and both engines over many frames. EDGE3D_FRAMES sets how many."""

import json
import os
import subprocess
import time
from pathlib import Path

import numpy as np
import onnx
import pytest

import edge3d
from edge3d import backends
from edge3d.ops import native
from support import networks, planted_faults
from support.native_builds import ROOT

pytestmark = pytest.mark.xdist_group("embedding")

FRAMES = int(os.environ.get("EDGE3D_FRAMES", "10000"))
FLAT_BYTES = 1 << 20


@pytest.fixture(scope="module", params=backends.CPU_NAMES)
def plan(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("plan") / "engine.plan"
    edge3d.build("voxnet-binary-modelnet10", path, int1=True, backend=request.param)
    return path


def classify(programs, plan, clouds, folder):
    files = [folder / f"{index}.bin" for index in range(len(clouds))]
    for file, cloud in zip(files, clouds, strict=True):
        np.pad(cloud, [(0, 0), (0, 1)], constant_values=np.nan).astype("<f4").tofile(file)
    return subprocess.run(
        [programs / "example/classify", plan, *files], capture_output=True, text=True
    )


@pytest.mark.parametrize("name", ["voxnet-binary", "fastpointnn-binary", "fastpointnn"])
def test_the_example_gives_pythons_labels_and_scores(programs, tmp_path, name):
    plan = tmp_path / "engine.plan"
    int1, backend = (True, "native") if "binary" in name else (False, "onnxruntime")
    edge3d.build(networks.exported(name), plan, int1=int1, backend=backend)
    clouds = [networks.objects(count, seed=count)[0] for count in (1500, 13, 700)]
    rows = [line.split() for line in classify(programs, plan, clouds, tmp_path).stdout.splitlines()]
    engine = edge3d.Engine(plan)
    expected = engine(clouds)
    assert [row[0] for row in rows] == [engine.labels[label] for label in expected.argmax(1)]
    np.testing.assert_allclose(np.array([row[1:] for row in rows], float), expected, atol=1e-4)


def test_damage_is_detected(programs, plan, tmp_path):
    data, bad, cloud = plan.read_bytes(), tmp_path / "bad.plan", np.eye(3)
    flipped = [data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :] for at in (5000, -700, -300, -2)]
    for content in (b"", b"hello", data[:5000], data[:-200], data[:-1], *flipped):
        bad.write_bytes(content)
        done = classify(programs, bad, [cloud], tmp_path)
        assert done.returncode == 1 and ("damaged" in done.stderr or "not a whole" in done.stderr)


@pytest.mark.parametrize("plan", ["native"], indirect=True)
def test_a_native_plan_loads_no_other_library(programs, plan, tmp_path, monkeypatch):
    monkeypatch.setenv("LD_DEBUG", "files")
    done = classify(programs, plan, [np.eye(3)], tmp_path)
    assert done.returncode == 0 and "libedge3d.so" in done.stderr
    assert "dynamically loaded" not in done.stderr and "file=libonnxruntime" not in done.stderr


@pytest.mark.parametrize("plan", ["native"], indirect=True)
def test_faults_are_messages(programs, plan, tmp_path):
    cloud = np.eye(3)
    metric, foreign = tmp_path / "metric.plan", tmp_path / "foreign.plan"
    edge3d.build("lightnet-binary-sydney", metric, int1=True, backend="onnxruntime")
    onnx.save(planted_faults.smooth_model(), tmp_path / "foreign.onnx")
    edge3d.build(tmp_path / "foreign.onnx", foreign, backend="onnxruntime")
    for path, clouds, message in [
        (tmp_path / "gone.plan", [cloud], "Check the path"),
        (plan, [cloud, cloud * np.nan], "cloud 1 has no finite point"),
        (plan, [cloud[:0]], "a cloud is empty"),
        (plan, [cloud + 5e6], "float32 has rounded its shape away"),
        (metric, [cloud * 1000], "millimetres"),
        (foreign, [cloud, cloud[:2]], "must be of one size"),
        (foreign, [cloud * [[1], [1], [np.nan]]], "which this model does not ignore"),
    ]:
        done = classify(programs, path, clouds, tmp_path)
        assert done.returncode == 1 and message in done.stderr


def test_a_plan_of_the_first_format_runs_and_nothing_is_stored(programs, tmp_path, monkeypatch):
    plan, home = ROOT / "tests/formats/v1/lightnet-binary.plan", tmp_path / "home"
    clouds = [networks.objects(count)[0] for count in (500, 40)]
    expected = edge3d.Engine(plan)(clouds)
    home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    for name in ("ORT_DISABLE_TELEMETRY", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name)
    rows = [line.split() for line in classify(programs, plan, clouds, tmp_path).stdout.splitlines()]
    np.testing.assert_allclose(np.array([row[1:] for row in rows], float), expected, atol=1e-4)
    assert not list(home.iterdir())


def test_a_gpu_plan_goes_to_the_module_beside_the_library(programs, tmp_path, monkeypatch):
    plan = ROOT / "tests/formats/v3/lightnet-binary.plan"
    content = plan.read_bytes().replace(b'"backend":"onnxruntime"', b'"backend":"tensorrt"')
    (tmp_path / "gpu.plan").write_bytes(content)
    monkeypatch.setenv("LD_DEBUG", "files")
    done = classify(programs, tmp_path / "gpu.plan", [np.eye(3)], tmp_path)
    assert done.returncode == 1 and "libedge3d_gpu.so" in done.stderr
    assert ("cannot load /" in done.stderr) != native.has_cuda()


def test_the_cpp_engine_endures(programs, plan):
    report = json.loads(subprocess.check_output([programs / "endure", plan, str(FRAMES)]))
    print(f"\nC++, {FRAMES} frames: {report}")
    assert report["cold_allocations"] > 0 == report["warm_allocations"]
    assert report["growth_bytes"] < FLAT_BYTES and report["wrong"] == 0


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def test_the_python_engine_endures(plan):
    engine, rng = edge3d.Engine(plan), np.random.default_rng(0)
    points = rng.standard_normal((1, 3064, 3), np.float32)
    counts, microseconds = rng.integers(1, 3001, FRAMES), np.ones(FRAMES)
    for frame, count in enumerate(counts):
        if frame == FRAMES // 4:
            settled = resident_bytes()
        cloud, start = points[:, frame % 64 :][:, :count], time.perf_counter()
        engine(cloud)
        microseconds[frame] = (time.perf_counter() - start) * 1e6
    growth, tail = (
        resident_bytes() - settled,
        np.percentile(microseconds, [50, 99, 99.9, 100]).round(),
    )
    print(f"\nPython, {FRAMES} frames: growth {growth} bytes; p50, p99, p99.9, max {tail} µs")
    assert growth < FLAT_BYTES
