"""One optimiser step on one thread, against the same network in plain torch, eager and compiled.
All use bfloat16 where the processor has it, and edge3d's voxelising, FPS and kNN."""

import copy

import torch

from edge3d.io.clouds import pad_clouds
from edge3d_train.fused import fuse
from edge3d_train.hardware import keep_freed_memory, mixed_precision
from edge3d_train.models import Recognizer
from edge3d_train.recipe import ModelSettings
from harness import Call, fastest, medians, real_clouds
from report import Report

_BATCH = 32


def step_of(model: torch.nn.Module, points: torch.Tensor) -> Call:
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)

    def step() -> None:
        with mixed_precision(points.device):
            scores = model(points)
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(scores.float(), torch.arange(_BATCH)).backward()
        optimizer.step()

    for _ in range(3):
        step()
    return step


def measure(report: Report) -> None:
    keep_freed_memory()
    for network, binary in [
        ("voxnet", True),
        ("voxnetplus", True),
        ("voxnet", False),
        ("fastpointnn", False),
        ("fastpointnn", True),
    ]:
        pack = "modelnet10_points" if network == "fastpointnn" else "modelnet10_voxels"
        points = torch.from_numpy(pad_clouds([x[0] for x in real_clouds(pack, _BATCH)]))
        plain = Recognizer(ModelSettings(network, binary), [*map(str, range(40))])
        torch.nn.utils.convert_conv3d_weight_memory_format(plain, torch.channels_last_3d)
        ours, compiled = copy.deepcopy(plain), copy.deepcopy(plain)
        fuse(ours)
        torch.compiler.reset()
        compiled.compile(dynamic=False)
        models = {"edge3d": ours, "torch": plain, "torch.compile": compiled}
        times = medians({name: step_of(model, points) for name, model in models.items()}, 1)
        case = f"{'binary' if binary else 'float'} {network}, batch {_BATCH}"
        report.compare(case, times["edge3d"], fastest(times))
