"""What only a real GPU can show. tests/ops and tests/runtime also run on one when it is there."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import edge3d
from edge3d import backends, ops
from support import networks

GPU_BACKENDS = [x for x in backends.GPU_NAMES if not backends.named(x).obstacle_to_auto()]
pytestmark = pytest.mark.skipif(
    not torch.cuda.is_available(), reason="needs a GPU and a CUDA torch"
)


@pytest.fixture(params=GPU_BACKENDS)
def engines(request, tmp_path):
    """On the GPU, and on the CPU."""
    plans = {backend: tmp_path / f"{backend}.plan" for backend in (request.param, "onnxruntime")}
    for backend, plan in plans.items():
        edge3d.build(networks.exported("voxnet-binary"), plan, int1=True, backend=backend)
    return [edge3d.Engine(plan) for plan in plans.values()]


def test_tensors_stay_on_the_device_and_on_the_callers_stream(engines):
    engine, reference = engines
    frames = [networks.objects(700, 700, seed=seed) for seed in range(6)]
    buffer, stream = torch.empty(2, 700, 3, device="cuda"), torch.cuda.Stream()
    with torch.cuda.stream(stream):
        outputs = [engine(buffer.copy_(torch.from_numpy(x)), stream.cuda_stream) for x in frames]
    stream.synchronize()
    for x, scores in zip(frames, outputs, strict=True):
        np.testing.assert_allclose(scores.cpu(), reference(x), atol=1e-5)


def test_frames_of_changing_size_from_any_thread(engines):
    engine, reference = engines
    frames = [
        networks.objects(count, seed=count) for count in (500, 520, 20, 900, 3000, 2900, 2800)
    ]
    for x in frames:
        with ThreadPoolExecutor(1) as new_thread:
            np.testing.assert_allclose(
                new_thread.submit(engine, x).result(), reference(x), atol=1e-5
            )
        np.testing.assert_allclose(engine(torch.tensor(x).cuda()).cpu(), reference(x), atol=1e-5)


def test_cupy_arrays(engines):
    cupy = pytest.importorskip("cupy")
    engine, reference = engines
    x = networks.objects(700, 700)
    np.testing.assert_allclose(
        cupy.asarray(engine(cupy.asarray(x)[1:])).get(), reference(x[1:]), atol=1e-5
    )


def test_device_times(engines):
    times = engines[0].runner.device_times({"points": networks.objects(700)})
    assert 1e-6 < times.compute < 1


@pytest.mark.parametrize("count", [1024, 20_000])
def test_operators_can_be_captured_in_a_graph(count):
    first, second = networks.objects(count), networks.objects(count, seed=1)
    points = torch.from_numpy(first).cuda()
    ops.knn(points, ops.sample(points, 2000)[1], 8)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        indices, _ = ops.knn(points, ops.sample(points, 2000)[1], 8)
    points.copy_(torch.from_numpy(second))
    graph.replay()
    np.testing.assert_array_equal(indices.cpu(), ops.knn(second, ops.sample(second, 2000)[1], 8)[0])
