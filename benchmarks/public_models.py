"""Published models, unmodified, against fpsample, a k-d tree and the best other runtime: one
thread, batch 1, on blocks of real LiDAR points. DGCNN has its published weights, and the others are
untrained, with batch-norm statistics from those blocks."""

import multiprocessing
import os
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import onnx
import torch

import edge3d
import edge3d_export
from edge3d_export.portable_calls import PortableCalls
from harness import SHARED, fastest, in_rotation, medians, scratch_path
from report import Report, note
from staged_peer import StagedNetwork
from support import graphs

# Holds a clone of each repository below, under the repository's own name. Their exports take
# minutes, so they are kept there too. openpoints needs easydict, multimethod, PyYAML, shortuuid
# and termcolor.
CLONES = Path(os.environ.get("EDGE3D_CLONES", SHARED / "clones")).resolve()
_BLOCKS = 8
# Exports are checked at sizes around their example's, in slow function bodies.
_EXAMPLE_POINTS = 1024

Feeds = dict[str, np.ndarray]


def _pointnet2() -> torch.nn.Module:
    from models.pointnet2_sem_seg import get_model

    return get_model(13)


def _dgcnn() -> torch.nn.Module:
    from model import DGCNN_semseg_s3dis

    model = DGCNN_semseg_s3dis(SimpleNamespace(k=20, emb_dims=1024, dropout=0.5))
    state = torch.load("pretrained/semseg_s3dis/model_6.t7", "cpu")
    model.load_state_dict({name.removeprefix("module."): x for name, x in state.items()})
    return model.eval()


def _pointnext() -> torch.nn.Module:
    """PointNeXt-S, as it is set up for S3DIS."""
    sys.path.insert(0, str(CLONES))
    from openpoints.models import build_model_from_cfg
    from openpoints.utils import EasyConfig

    encoder = {"NAME": "PointNextEncoder", "in_channels": 4, "width": 32, "blocks": [1] * 5}
    encoder |= {"strides": [1, 4, 4, 4, 4], "sa_layers": 2, "sa_use_res": True}
    encoder |= {"group_args": {"NAME": "ballquery", "normalize_dp": True}, "conv_args": {}}
    head = {"NAME": "SegHead", "num_classes": 13, "in_channels": None, "norm_args": {"norm": "bn"}}
    parts = {
        "encoder_args": encoder,
        "decoder_args": {"NAME": "PointNextDecoder"},
        "cls_args": head,
    }
    (settings := EasyConfig()).update({"NAME": "BaseSeg"} | parts)
    return build_model_from_cfg(settings)


def _randla() -> torch.nn.Module:
    from model import RandLANet

    return RandLANet(6, 13)


def _votenet() -> torch.nn.Module:
    sys.path.insert(0, "models")
    from votenet import VoteNet

    return VoteNet(10, 12, 10, np.ones((10, 3)), input_feature_dim=1)


@dataclass(frozen=True)
class Published:
    repository: str
    make: Callable[[], torch.nn.Module]
    points: int  # As its paper runs it.
    metres: float  # The side of a block.
    feeds: Callable[[np.ndarray], Feeds]  # From [B, N, 9]: xyz, colour, and xyz from 0 to 1.
    takes_dict: bool = False
    checked: str | None = None  # The output that the peers are checked on, if not the first.


MODELS = {
    "PointNet++": Published(
        "yanx27/Pointnet_Pointnet2_pytorch", _pointnet2, 4096, 1.5, lambda x: {"points": x.mT}
    ),
    "DGCNN": Published("antao97/dgcnn.pytorch", _dgcnn, 4096, 1.5, lambda x: {"points": x.mT}),
    "PointNeXt-S": Published(
        "guochengqian/openpoints",
        _pointnext,
        24000,
        6,
        lambda x: {"pos": x[..., :3], "x": x[..., [3, 4, 5, 2]].mT},
        takes_dict=True,
    ),
    "RandLA-Net": Published(
        "aRI0U/RandLA-Net-pytorch", _randla, 40960, 20, lambda x: {"points": x[..., :6]}
    ),
    "VoteNet": Published(
        "facebookresearch/votenet",
        _votenet,
        20000,
        6,
        lambda x: {"point_clouds": x[..., [0, 1, 2, 2]]},
        takes_dict=True,
        checked="vote_features",  # Its later outputs come in an order that any error changes.
    ),
}


def blocks(model: Published, count: int, points: int) -> Feeds:
    """The points around one of each KITTI sweep, scaled to a block. Intensity is grey."""
    rng, found = np.random.default_rng(0), []
    for path in sorted((SHARED / "data/kitti/training/velodyne").iterdir())[:count]:
        sweep = edge3d.read_points(path, fields=["intensity"])
        sweep = np.resize(sweep, (max(len(sweep), points), 4))
        near = np.square(sweep - sweep[rng.integers(len(sweep))])[:, :3].sum(1).argsort()[:points]
        xyz, grey = np.split(sweep[rng.permutation(near)], [3], axis=1)
        xyz = xyz + rng.normal(0, 0.01, xyz.shape)
        xyz = (xyz - xyz.min(0)) / np.ptp(xyz, axis=0).max()
        found.append(np.concatenate([xyz * model.metres, grey, grey, grey, xyz], 1))
    return {
        name: np.ascontiguousarray(x, np.float32)
        for name, x in model.feeds(np.stack(found)).items()
    }


def export(name: str, path: Path) -> None:
    """In a process of its own, because the repositories' modules share names."""
    published = MODELS[name]
    os.chdir(CLONES / Path(published.repository).name)
    sys.path.insert(0, str(Path.cwd()))
    edge3d_export.extensions.install()
    torch.manual_seed(0)
    model, feeds = published.make(), blocks(published, 2, 4 * _EXAMPLE_POINTS)

    def arguments(feeds: Feeds) -> Any:
        tensors = {key: torch.from_numpy(x) for key, x in feeds.items()}
        return (tensors,) if published.takes_dict else tuple(tensors.values())

    for norm in model.modules() if model.training else ():
        norm.momentum = None  # The plain mean of what it sees.
    with torch.no_grad(), PortableCalls():
        model(*arguments(feeds))
    real = scratch_path("example.npz")
    np.savez(real, **(example := blocks(published, 1, _EXAMPLE_POINTS * (1 + (name == "VoteNet")))))
    edge3d_export.export(model, arguments(example), path, input_names=[*example], inputs=real)


def measure_exported(report: Report, name: str, path: Path) -> None:
    published = MODELS[name]
    batch = blocks(published, _BLOCKS, published.points)
    inputs = [{key: x[i : i + 1] for key, x in batch.items()} for i in range(_BLOCKS)]
    np.savez(calibration := scratch_path("calibration.npz"), **batch)
    shapes = {key: list(x.shape) for key, x in blocks(published, 1, _EXAMPLE_POINTS).items()}

    runs = StagedNetwork(path, inputs[0]).runtimes(name, inputs[:3], published.checked)
    plan = scratch_path("int8.plan")
    options = {"backend": "onnxruntime", "opt_shapes": shapes, "inputs": calibration}
    built = edge3d.build(path, plan, int8=True, **options)  # Which checks the float engine first.
    runs["edge3d int8"] = edge3d.Engine(plan).run
    runs["edge3d float"] = graphs.engine_of(onnx.load(path)).run
    count = sum(layer.is_int8 for layer in built.layers)
    report.limit(
        f"{name}, error with {count} of {len(built.layers)} layers in int8",
        built.check.error,
        0.05,
        "{:.1%}".format,
    )
    times = medians({key: in_rotation(run, inputs) for key, run in runs.items()})
    floats = {key: seconds for key, seconds in times.items() if key.endswith("fp32")}
    report.compare(f"{name}, {published.points} points", times["edge3d float"], fastest(floats), 2)
    report.compare(f"{name}, int8", times["edge3d int8"], fastest(times), 2)


def measure(report: Report) -> None:
    for name, published in MODELS.items():
        if not (CLONES / Path(published.repository).name).is_dir():
            note(name, "", f"needs a clone of {published.repository} in EDGE3D_CLONES")
            continue
        if not (path := CLONES / f"{name}.onnx").exists():
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                process.submit(export, name, path).result()
        measure_exported(report, name, path)
