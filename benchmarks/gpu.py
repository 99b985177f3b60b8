"""On a GPU: every network and operator against the fastest float peer there. It needs no data set.

Each call is replayed as a CUDA graph on tensors already on the device, and timed by events.
"""

import copy
import statistics
from collections.abc import Callable

import numpy as np
import torch

from edge3d import Engine, backends, ops
from edge3d.checking.inputs import random_object
from edge3d.profiling.hardware import Hardware
from edge3d.terminal import format_bytes
from edge3d_train import models
from edge3d_train.recipe import ModelSettings
from harness import calibrated, engine_of, exported, plan_of
from plain_fastpointnn import PlainFastPointNN
from report import HEADER, Report

_REPEATS = 20


def graph_seconds(call: Callable[[], object], repeats: int = _REPEATS) -> float:
    for _ in range(3):
        call()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(repeats):
            call()
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    samples = []
    for _ in range(15):
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        samples.append(start.elapsed_time(end) / 1e3 / repeats)
    return statistics.median(samples)


def engine_seconds(engine: Engine, x: np.ndarray) -> float:
    times = engine.runner.device_times({engine.manifest.inputs[0].name: x})
    assert times is not None, "the engine is not on a GPU"
    return times.compute


def peak_bytes(prepare: Callable[[], Callable[[], object]]) -> int:
    """Of the weights that `prepare` loads and one call's activations, in torch's allocator."""
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    prepare()()
    return torch.cuda.max_memory_allocated() - before


def clouds(batch: int, count: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    return np.stack([random_object(count, rng) for _ in range(batch)]).astype(np.float32)


def cudnn_twin(twin: torch.nn.Sequential) -> torch.nn.Module:
    """fp16, channels last, batch norm folded."""
    layers: list[torch.nn.Module] = []
    for layer in copy.deepcopy(twin).eval():
        if not isinstance(layer, torch.nn.modules.batchnorm._BatchNorm):
            layers.append(layer)
            continue
        at = max(i for i, earlier in enumerate(layers) if hasattr(earlier, "weight"))
        is_linear = isinstance(layers[at], torch.nn.Linear)
        fuse = torch.nn.utils.fuse_linear_bn_eval if is_linear else torch.nn.utils.fuse_conv_bn_eval
        layers[at] = fuse(layers[at], layer)
    return (
        torch.nn.Sequential(*layers)
        .eval()
        .to("cuda", torch.half, memory_format=torch.channels_last_3d)
    )


def measure_voxel_network(report: Report, network: str, backend: str) -> None:
    binary = calibrated(models.Recognizer(ModelSettings(network, binary=True), 10), clouds(8, 2048))
    path = exported(binary, clouds(2, 2048), network)
    twin = calibrated(models.create(network, 10), ops.voxelize(clouds(8, 2048)))
    for batch, target in ((1, 2), (256, 5)):
        x = clouds(batch, 2048)
        grids = ops.voxelize(x)
        half = torch.from_numpy(grids).cuda().half()
        engine = engine_of(path, int1=True, backend=backend, opt_shapes={"points": x.shape})
        model = cudnn_twin(twin)
        peer = ("cuDNN fp16", graph_seconds(lambda: model(half), repeats=1))  # noqa: B023
        if backend == "tensorrt":
            shapes = {"input": grids.shape}
            rival = engine_of(
                exported(twin, grids[:2], "twin"), fp16=True, backend=backend, opt_shapes=shapes
            )
            peer = min(
                peer, ("TensorRT fp16", engine_seconds(rival, grids)), key=lambda pair: pair[1]
            )
        case = f"{network}, batch {batch}"
        report.compare(case, engine_seconds(engine, x), peer, target)

        plan = plan_of(path, int1=True, backend="torch")
        on_device = torch.from_numpy(x).cuda()
        ours = peak_bytes(lambda: lambda: Engine(plan)(on_device))  # noqa: B023
        theirs = peak_bytes(lambda: lambda: cudnn_twin(twin)(half))  # noqa: B023
        report.compare(f"{case}, memory", ours, ("cuDNN fp16", theirs), 10, show=format_bytes)


def measure_point_work(report: Report, backend: str) -> None:
    cloud = torch.from_numpy(clouds(1, 1024)).cuda()
    report.limit("FPS, 1024 to 512", graph_seconds(lambda: ops.fps(cloud, 512)), 100e-6)
    for batch in (1, 32):
        x = torch.from_numpy(clouds(batch, 1024)).cuda()
        queries = x[:, :512].contiguous()
        peer = graph_seconds(lambda: torch.cdist(queries, x).topk(20, largest=False))  # noqa: B023
        ours = graph_seconds(lambda: ops.knn(x, queries, 20))  # noqa: B023
        report.compare(f"kNN, 512 of 1024, batch {batch}", ours, ("cdist and topk", peer), 3)

    real = calibrated(models.Recognizer(ModelSettings("fastpointnn"), 40), clouds(8, 1024))
    engine = engine_of(exported(real, clouds(2, 1024), "fastpointnn"), fp16=True, backend=backend)
    report.limit("FastPointNN, batch 1", engine_seconds(engine, clouds(1, 1024)), 0.3e-3)
    plain, x = (
        PlainFastPointNN(real.network).cuda().half(),
        torch.from_numpy(clouds(32, 1024)).cuda(),
    )
    peer = graph_seconds(lambda: plain(x), repeats=1)
    report.compare(
        "FastPointNN, batch 32", engine_seconds(engine, clouds(32, 1024)), ("torch fp16", peer), 3
    )


def main() -> None:
    backend = backends.choose("auto").name
    if not torch.cuda.is_available() or backend == "onnxruntime":
        raise SystemExit("This needs a GPU and a CUDA build of torch. See `edge3d doctor`.")
    torch.backends.cudnn.benchmark = True
    torch.set_grad_enabled(False)
    print(f"{Hardware.here(torch.cuda.get_device_name())}, {backend} back end\n\n{HEADER}")
    report = Report()
    for network in ("voxnet", "lightnet", "voxnetplus"):
        measure_voxel_network(report, network, backend)
    measure_point_work(report, backend)
    raise SystemExit(report.conclude())


if __name__ == "__main__":
    main()
