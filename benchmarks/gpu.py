"""On a GPU: the shipped networks and the operators against the fastest float peers there, and then
the time of each kernel. Arguments choose suites: voxels, points, int8, detector, sampling,
neighbours.

It needs no data set. Without the shared folder's KITTI sweep, it takes a simulated one.
"""

import copy
import ctypes
import functools
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

import sample_clouds
from edge3d import Error, backends, ops
from edge3d.backends.torch.program import Network, Program
from edge3d.checking.inputs import random_object
from edge3d.checking.street import street
from edge3d.compiler.lowering import lower
from edge3d.compiler.model_file import ModelFile
from edge3d.compiler.passes.precision.int8.quantize import Quantizer
from edge3d.compiler.target import Precision, Target
from edge3d.profiling.hardware import Hardware
from edge3d.terminal import format_bytes
from edge3d_train import models
from edge3d_train.checkpoint import Checkpoint
from gpu_timing import graph_seconds, kernel_times
from harness import Call, engine_of, exported, scratch_path
from plain_fastpointnn import PlainFastPointNN
from point_pillars import PSEUDO_IMAGE, PointPillars2d
from report import HEADER, Report

DEVICE = torch.device("cuda")

Rows = Iterator[Callable[[Report], None]]
profiled: dict[str, Call] = {}


@functools.cache
def clouds(batch: int, count: int) -> Tensor:
    rng = np.random.default_rng(0)
    objects = np.stack([random_object(count, rng) for _ in range(batch)])
    return torch.tensor(objects, dtype=torch.float32, device=DEVICE)


@functools.cache
def sweep() -> Tensor:
    try:
        (points,) = sample_clouds.kitti()
    except Error:
        points = street(120_000, np.random.default_rng(0))[0][None]
    return torch.tensor(points, device=DEVICE)


@functools.cache
def has_tensorrt() -> bool:
    return backends.choose("auto").name == "tensorrt"


@functools.cache
def lowered(name: str):
    precision = Precision.of(int1="binary" in name, fp16=True)
    return lower(ModelFile.open(name).proto, Target("torch", precision)).model.graph


def shipped(name: str, x: Tensor) -> Call:
    """A call of what the torch back end builds, without the runner's copies."""
    program = Program(Network(lowered(name), DEVICE), [x])
    return lambda: program([x])


def tensorrt_seconds(model: Path | str, port: str, x: Tensor, int1: bool = False) -> float:
    shapes = {port: tuple(x.shape)}
    engine = engine_of(
        model, int1=int1, fp16=True, backend="tensorrt", opt_shapes=shapes, max_shapes=shapes
    )
    times = engine.runner.device_times({port: x.cpu().numpy()})
    assert times is not None
    return times.compute


def shipped_seconds(name: str, x: Tensor) -> float:
    """On the back end that `edge3d build` would choose."""
    call = profiled[f"{name}, batch {len(x)}"] = shipped(name, x)
    if has_tensorrt():
        return tensorrt_seconds(name, "points", x, "binary" in name)
    return graph_seconds(call)


def peak_bytes(prepare: Callable[[], Call]) -> int:
    """Of the weights that `prepare` loads and one call's activations, in torch's allocator."""
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    prepare()()
    return torch.cuda.max_memory_allocated() - before


def for_cudnn(network: nn.Module, layout: torch.memory_format) -> nn.Module:
    """fp16, channels last, batch norm folded."""
    network = copy.deepcopy(network).eval()
    for block in [x for x in network.modules() if isinstance(x, nn.Sequential)]:
        for at, layer in enumerate(list(block)):
            if isinstance(layer, nn.modules.batchnorm._BatchNorm):
                last = max(i for i in range(at) if hasattr(block[i], "weight"))
                if isinstance(block[last], nn.Linear):
                    block[last] = nn.utils.fuse_linear_bn_eval(block[last], layer)
                else:
                    is_transposed = block[last].transposed
                    block[last] = nn.utils.fuse_conv_bn_eval(block[last], layer, is_transposed)
                block[at] = nn.Identity()
    return network.to(DEVICE, torch.half, memory_format=layout)


def voxel_network(report: Report, network: str, batch: int, target: float) -> None:
    """We start from points, and the peers from a ready-made grid."""
    name, case = f"{network}-binary-modelnet40", f"{network}, batch {batch}"
    x, twin = clouds(batch, 2048), models.create(network, 40).eval()
    grids = ops.voxelize(x)
    half = grids.half()

    def cudnn() -> Call:
        return functools.partial(for_cudnn(twin, torch.channels_last_3d), half)

    peers = {"cuDNN fp16": graph_seconds(cudnn())}
    if has_tensorrt():
        path = exported(twin, ops.voxelize(clouds(2, 2048)).cpu().numpy(), "twin")
        peers["TensorRT fp16"] = tensorrt_seconds(path, "input", grids)
    report.compare(case, shipped_seconds(name, x), min(peers.items(), key=lambda x: x[1]), target)
    ours, theirs = peak_bytes(lambda: shipped(name, x)), peak_bytes(cudnn)
    report.compare(f"{case}, memory", ours, ("cuDNN fp16", theirs), 10, show=format_bytes)


def voxels() -> Rows:
    for network in ("voxnet", "lightnet", "voxnetplus"):
        for batch, target in ((1, 2), (256, 5)):
            yield functools.partial(voxel_network, network=network, batch=batch, target=target)


def point_network(report: Report, name: str, batch: int) -> None:
    x = clouds(batch, 1024)
    case, ours = f"{name}, batch {batch}", shipped_seconds(name, x)
    if batch == 1:
        report.limit(case, ours, 0.3e-3)
    source = Checkpoint.load("fastpointnn-modelnet40").model().network
    plain = PlainFastPointNN(source, per_point=True).to(DEVICE, torch.half)
    samples = ops.fps(x, 512)
    peer = graph_seconds(lambda: plain(x, samples))
    report.compare(case, ours, ("torch fp16, given the samples", peer), 2)


def points() -> Rows:
    for name in ("fastpointnn-modelnet40", "fastpointnn-binary-modelnet40"):
        for batch in (1, 32):
            yield functools.partial(point_network, name=name, batch=batch)


def in_8_bits(report: Report) -> None:
    """On the torch back end. Made-up clouds calibrate it, which changes no time."""
    name, items = "fastpointnn-modelnet40", clouds(4, 1024).cpu().numpy()
    quantizer = Quantizer([{"points": x[None]} for x in items], limit=10)
    graph = lower(ModelFile.open(name).proto, Target("torch"), quantizer=quantizer).model.graph
    for x in (clouds(1, 1024), clouds(32, 1024)):
        case = f"{name} --int8, batch {len(x)}"
        call = profiled[case] = functools.partial(Program(Network(graph, DEVICE), [x]), [x])
        report.compare(case, graph_seconds(call), ("--fp16", graph_seconds(shipped(name, x))), 1)


def int8() -> Rows:
    yield in_8_bits


def whole_detector(report: Report) -> None:
    case = f"detector, {sweep().shape[1]:,} points"
    ours = shipped_seconds("bevnet-binary-kitti", sweep())
    report.limit(case, ours, 0.3e-3)
    network = for_cudnn(PointPillars2d(), torch.channels_last)
    image = torch.rand(PSEUDO_IMAGE).to(DEVICE, torch.half, memory_format=torch.channels_last)
    peer = graph_seconds(lambda: network(image))
    report.compare(case, ours, ("PointPillars' 2D network, cuDNN fp16", peer), 2)


def detector() -> Rows:
    yield whole_detector


@functools.cache
def plain_fps_library() -> ctypes.CDLL:
    path, source = scratch_path("plain_fps.so"), Path(__file__).with_name("plain_fps.cu")
    options = ["-O3", "-arch=native", "-shared", "-Xcompiler=-fPIC"]
    subprocess.run(["nvcc", *options, source, "-o", path], check=True)
    return ctypes.CDLL(str(path))


def plain_fps(x: Tensor, samples: int) -> Tensor:
    gaps, chosen = x.new_empty(x.shape[:2]), x.new_empty(len(x), samples, dtype=torch.int32)
    stream = torch.cuda.current_stream().cuda_stream
    pointers = map(ctypes.c_void_p, [x.data_ptr(), gaps.data_ptr(), chosen.data_ptr(), stream])
    plain_fps_library().launch_plain_fps(*pointers, *x.shape[:2], samples)
    return chosen


def fps(report: Report, x: Tensor, samples: int, most: float | None = None) -> None:
    case = f"FPS, {x.shape[1]:,} to {samples}, batch {len(x)}"
    call = profiled[case] = lambda: ops.fps(x, samples)
    ours = graph_seconds(call)
    if most:
        report.limit(case, ours, most)
    report.compare(case, ours, ("a block a cloud", graph_seconds(lambda: plain_fps(x, samples))), 2)


def sampling() -> Rows:
    yield functools.partial(fps, x=clouds(1, 1024), samples=512, most=100e-6)
    for count in (8192, 8193):
        yield functools.partial(fps, x=clouds(32, count), samples=1024)
    yield functools.partial(fps, x=sweep(), samples=4096, most=3e-3)


def search(report: Report, x: Tensor, query_count: int, radius: float) -> None:
    queries = x[:, :: x.shape[1] // query_count][:, :query_count].contiguous()
    sizes = f"{query_count} of {x.shape[1]:,}, batch {len(x)}"
    peer = graph_seconds(lambda: torch.cdist(queries, x).topk(20, largest=False))
    calls = {
        f"kNN, {sizes}": lambda: ops.knn(x, queries, 20),
        f"ball query, {sizes}": lambda: ops.ball_query(x, queries, radius, 20),
    }
    profiled.update(calls)
    for case, call in calls.items():
        report.compare(case, graph_seconds(call), ("cdist and topk", peer), 3)


def growth(report: Report) -> None:
    """Every point is a query. Four times the points would take brute force 16 times as long."""
    whole, quarter = sweep(), sweep()[:, ::4].contiguous()
    for name, run in {
        "kNN": lambda x: ops.knn(x, x, 20),
        "ball query": lambda x: ops.ball_query(x, x, 0.4, 20),
    }.items():
        most = 6 * graph_seconds(functools.partial(run, quarter))
        report.limit(f"{name}, a whole sweep", graph_seconds(functools.partial(run, whole)), most)


def neighbours() -> Rows:
    for batch in (1, 32):
        yield functools.partial(search, x=clouds(batch, 1024), query_count=512, radius=0.2)
    yield functools.partial(search, x=sweep(), query_count=4096, radius=0.8)
    yield growth


SUITES = {suite.__name__: suite for suite in (voxels, points, int8, detector, sampling, neighbours)}


def attempt(report: Report, name: str, work: Callable[[], object]) -> None:
    """One fault must not cost the other rows."""
    try:
        work()
    except Exception as error:
        traceback.print_exc()
        report.none_of(f"faults in {name}", [type(error).__name__])


def main(names: list[str]) -> int:
    torch.backends.cudnn.benchmark = True
    torch.set_grad_enabled(False)
    backend = "tensorrt" if has_tensorrt() else "torch"
    print(f"{Hardware.here(torch.cuda.get_device_name())}, {backend} back end\n\n{HEADER}")
    report, started = Report(), time.perf_counter()
    for name in names:
        for row in SUITES[name]():
            attempt(report, name, functools.partial(row, report))
    # Last, because launches stay slower once the profiler has run.
    for case, call in profiled.items():
        attempt(report, case, lambda: print(f"\n### {case}\n\n{kernel_times(call)}"))  # noqa: B023
    print(f"\nMeasured in {time.perf_counter() - started:.0f} s.")
    return report.conclude()


if __name__ == "__main__":
    if not torch.cuda.is_available():
        raise SystemExit("This needs a GPU and a CUDA build of torch. See `edge3d doctor`.")
    raise SystemExit(main(sys.argv[1:] or [*SUITES]))
