"""How often a GPU is started, and with how many blocks, counted on the shim."""

import numpy as np
import pytest
import torch

from edge3d.backends.torch.program import Network, Program
from edge3d.compiler.model_file import ModelFile
from edge3d.graph.nodes import attributes
from edge3d.ops.schema import DOMAIN
from support import graphs, networks
from support.clouds import random_clouds
from support.devices import cuda_launches

VIEWS = ("Slice", "Reshape", "Squeeze", "Unsqueeze")


def launches_by_node(name, x):
    """A torch call counts as one, and a view as none."""
    model = graphs.lower(ModelFile.open(name).proto, int1="binary" in name, fp16=True).model
    found = [x.op_type for x in model.graph if x.op_type == "ReduceMax"]  # Inside a layer's step.

    def count(step, values):
        node = step.node
        if node.domain == DOMAIN:
            inputs = [values.get(x, x) for x in step.arguments]
            assert all(x.is_contiguous() for x in inputs), "a copy would be a launch too"
            made = cuda_launches(node.op_type, attributes(node), *(x.numpy() for x in inputs))
            found.extend([node.op_type] * len(made))
        elif node.op_type not in VIEWS:
            found.append(node.op_type)
        step.run(values)

    inputs = [torch.from_numpy(x)]
    Program(Network(model.graph, torch.device("cpu")), inputs)(inputs, count)
    return found


@pytest.mark.parametrize(
    ("name", "most"),
    [
        ("voxnet-binary-modelnet40", 3),
        ("fastpointnn-modelnet40", 20),
        ("fastpointnn-binary-modelnet40", 20),
    ],
)
def test_one_pass_of_a_classifier_takes_few_launches(name, most):
    found = launches_by_node(name, networks.objects(1024)[:1])
    assert len(found) <= most, found


SWEEP = random_clouds(1, 120_000)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("Normalize", {}),
        ("DropStrays", {"most": 16}),
        ("AlignHeading", {"turns": 1}),
        ("Voxelize", {"size": 32, "cell": 0.0}),
        ("VoxelizeBits", {"size": 32, "cell": 0.0}),
    ],
)
def test_many_blocks_share_a_sweep(name, settings):
    assert min(filter(None, cuda_launches(name, settings, SWEEP))) >= 32


@pytest.mark.parametrize(
    ("name", "settings"), [("NearestNeighbors", {"k": 8}), ("BallQuery", {"radius": 0.5, "k": 8})]
)
def test_many_blocks_sort_a_sweep_for_a_search(name, settings):
    *sorting, upper_boxes, top_boxes, search = cuda_launches(name, settings, SWEEP, SWEEP)
    assert min(*sorting, search) >= 32 > upper_boxes > top_boxes


def test_fps_launches_no_more_for_more_clouds_or_samples():
    few = cuda_launches("FarthestPointSample", {"samples": 2}, SWEEP)
    many = cuda_launches("FarthestPointSample", {"samples": 4096}, np.repeat(SWEEP, 3, axis=0))
    assert len(many) == len(few)
    assert (few[-1], many[-1]) == (1, 3)
