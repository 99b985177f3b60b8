import re

import numpy as np
import onnx
import pytest

from edge3d import pretrained
from edge3d_train.checkpoint import Checkpoint
from support import graphs, networks

NAMES = pretrained.names()


def card_of(name):
    return pretrained.path_of(name).with_suffix(".md").read_text()


def test_all_twelve_fit_in_eleven_megabytes():
    files = [x for name in NAMES for x in pretrained.path_of(name).parent.glob(f"{name}.*")]
    assert len(files) == 12 * 3 and sum(x.stat().st_size for x in files) < 11e6


@pytest.mark.parametrize("name", NAMES)
def test_each_has_its_card(name):
    rows = re.findall(r"^\| (\w+) \|", card_of(name), re.MULTILINE)
    assert rows == ["Input", "Data", "Recipe", "Accuracy", "Credit", "Terms"]


@pytest.mark.parametrize("name", [x for x in NAMES if not x.startswith("bevnet")])
def test_each_classifier_has_the_checkpoint_that_it_came_from(name):
    x = networks.objects(*[2000] * 5) * 3
    expected = networks.in_float64(Checkpoint.load(name).classifier()[0], x)
    errors = np.abs(graphs.run_stock(onnx.load(pretrained.path_of(name)), x)[0] - expected).max(1)
    # One point network's weights are rounded to float16, and rounding can flip the other's signs.
    assert np.median(errors) < 1e-2 if name.startswith("fastpointnn") else errors.max() < 1e-4


@pytest.mark.parametrize("name", [x for x in NAMES if "modelnet" in x])
def test_each_scores_what_its_card_says_and_labels_real_meshes(cli, shared, name):
    takes_points = name.startswith("fastpointnn")
    pack = f"data/{name.rpartition('-')[2]}_{'points' if takes_points else 'voxels'}.npz"
    cli(f"build {name} {'--int1' if 'binary' in name else ''}")
    measured = 100 * cli("eval engine.plan --json --data", shared / pack)["accuracy"]
    claimed = float(re.search(r"\*\*([\d.]+)%\*\*", card_of(name))[1])
    # Only the voxel networks give the same bits on every processor.
    assert measured == pytest.approx(claimed, abs=0.2 if takes_points else 0.005)

    meshes = sorted((shared / "data/samples/ModelNet10").glob("*/test/*.off"))
    found = cli("run engine.plan --json", *meshes)
    assert [x["label"] for x in found] == [x.parts[-3] for x in meshes] != []
