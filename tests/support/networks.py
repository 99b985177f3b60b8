"""Small torch networks with every kind of batch norm channel, and their exported files."""

import copy
import fcntl
import functools
import os
import tempfile
from pathlib import Path

import numpy as np
import torch
from torch import nn

import edge3d_export
from edge3d import nn as binary
from edge3d.checking.inputs import random_object
from edge3d.io.clouds import pad_clouds
from edge3d_train.models import Recognizer
from edge3d_train.recipe import ModelSettings

RANDOM_SEEDS = range(24)


def calibrated(model, x, seed=0):
    """With statistics from `x`, so that no layer is constant, and gammas of every sign."""
    torch.optim.swa_utils.update_bn([x], model)
    generator = torch.Generator().manual_seed(seed)
    for norm in model.modules():
        if isinstance(norm, nn.modules.batchnorm._BatchNorm):
            norm.weight.data.normal_(generator=generator)
            norm.weight.data[3::7] = 0
            norm.bias.data.normal_(std=0.3, generator=generator)
    return model.eval()


@torch.no_grad()
def in_float64(model, x):
    return copy.deepcopy(model).double().eval()(torch.as_tensor(x).double()).numpy()


def binary_inputs(shape, batch, seed):
    """Sparse boxes, whose windows repeat, and noise with exact zeros."""
    rng = np.random.default_rng(seed)
    x = np.round(rng.normal(size=(batch, *shape)), 1).astype(np.float32)
    for item in x[::2]:
        box = tuple(slice(*sorted(rng.integers(size + 1, size=2))) for size in shape[1:])
        item[...] = -1
        item[(slice(None), *box)] = rng.choice([-1, 1], (shape[0], *[1] * len(box)))
        item.flat[rng.integers(item.size, size=2)] = 1
    return x


@functools.cache
def random_binary_network(seed):
    """Two convolutions and perhaps two linear layers, and the shape of one input."""
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    rank = (3, 3, 2, 1)[seed % 4]
    is_grid = seed % 4 == 0
    conv = getattr(binary, f"BinaryConv{rank}d")
    norm, pool = getattr(nn, f"BatchNorm{rank}d"), getattr(nn, f"MaxPool{rank}d")

    def each(low, high):
        return rng.integers(low, high + 1, rank).tolist()

    channels = [1 if is_grid else int(rng.choice([1, 3, 31, 32, 33, 65]))]
    channels += rng.choice([1, 5, 31, 32, 33, 65], 2).tolist()
    shape = [channels[0], *each(*{1: (40, 90), 2: (17, 30), 3: (11, 14)}[rank])]
    if is_grid:
        shape[-1] = int(rng.choice([20, 32, 45, 70]))
    layers = []
    x = torch.from_numpy(binary_inputs(shape, 6, seed))
    for index in range(2):
        plain = (is_grid and index == 0) or rng.random() < 0.3
        while True:
            block = [
                conv(
                    *channels[index : index + 2],
                    each(1, 5 if is_grid and index == 0 else 3),
                    stride=each(1, 2),
                    dilation=1 if plain else each(1, 2),
                    padding=0 if plain else each(0, 3),
                    bias=rng.random() < 0.5,
                    scale=rng.choice(["channel", "layer"]),
                ),
                norm(channels[index + 1]),
            ]
            if rng.random() < 0.7:  # Before the norm or after it.
                block.insert(rng.integers(1, 3), pool(each(1, 3), each(1, 2)))
            try:
                x = nn.Sequential(*block)(x)
                break
            except RuntimeError:  # The windows did not fit.
                continue
        layers += block
    if seed % 3:
        width = int(rng.choice([7, 33, 64]))
        layers += [nn.Flatten(), binary.BinaryLinear(x[0].numel(), width), nn.BatchNorm1d(width)]
        layers += [binary.BinaryLinear(width, 9)]
    x = torch.from_numpy(binary_inputs(shape, 6, seed))
    return calibrated(nn.Sequential(*layers), x, seed), shape


def objects(*counts, seed=0):
    rng = np.random.default_rng(seed)
    return pad_clouds([random_object(count, rng) for count in counts])


@functools.cache
def recognizer(name):
    """An untrained model such as "voxnet-binary". Point networks are narrow."""
    network = name.removesuffix("-binary")
    width = {"fastpointnn": 0.625, "fastpointnn-seg": 0.0625}.get(network, 1.0)
    torch.manual_seed(0)
    model = Recognizer(ModelSettings(network, name != network, width=width), list("abcdefg"))
    return calibrated(model, torch.from_numpy(objects(*[1024] * 6)))


@functools.cache
def _folder():
    """Shared by the workers of one test run."""
    run = os.environ.get("PYTEST_XDIST_TESTRUNUID", os.getpid())
    folder = Path(tempfile.gettempdir(), f"edge3d-test-models-{run}")
    folder.mkdir(exist_ok=True)
    return folder


def _exported(name, model, example, **options):
    path = _folder() / f"{name}.onnx"
    with path.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            edge3d_export.export(model, torch.from_numpy(example), path, **options)
    return path


def exported_random(seed):
    model, shape = random_binary_network(seed)
    return _exported(f"random{seed}", model, binary_inputs(shape, 2, seed))


def exported(name):
    model = recognizer(name)
    return _exported(
        name,
        model,
        objects(2048, 2048),
        task="segment" if "seg" in name else "classify",
        labels=list("abcdefg"),
        output_names=model.output_names,
    )
