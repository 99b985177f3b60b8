import dataclasses
import os
import pickle
import socket
import subprocess
import sys

import numpy as np
import pytest
import torch

from edge3d import Error
from edge3d.nn import BinaryLinear
from edge3d_train import data, loop, losses
from edge3d_train.checkpoint import Checkpoint
from edge3d_train.models import Recognizer
from edge3d_train.norm_statistics import estimate_statistics
from edge3d_train.optimizer import keep_rates_on, learning_rate, optimizer_for, set_rate
from edge3d_train.recipe import ModelSettings, load_recipe, shipped_recipes
from support import networks
from support.datasets import write_class_folders

RECIPE = load_recipe(
    "voxnet-binary-modelnet10", ["epochs=3", "batch_size=4", 'model.network="lightnet"']
)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return data.load(write_class_folders(tmp_path_factory.mktemp("data"), train=6))


@pytest.fixture(scope="module")
def finished(dataset, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    loop.train(RECIPE, dataset, folder)
    return folder


def assert_same_weights(first, second):
    torch.testing.assert_close(
        *(Checkpoint.load(x / "last.pt").weights for x in (first, second)), rtol=0, atol=0
    )


def test_a_killed_run_resumes_to_the_same_weights(dataset, finished, tmp_path, monkeypatch):
    def die_in_second_epoch(recipe, epochs_done):
        if epochs_done > 1.5:
            raise KeyboardInterrupt
        return real(recipe, epochs_done)

    real = loop.learning_rate
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "learning_rate", die_in_second_epoch)
        loop.train(RECIPE, dataset, tmp_path)
    assert Checkpoint.load(tmp_path / "last.pt").epoch == 1
    loop.train(RECIPE, dataset, tmp_path)
    assert_same_weights(finished, tmp_path)


def test_the_test_split_has_no_part_in_training(dataset, finished, tmp_path):
    clouds = [
        None if split == "test" else x
        for x, split in zip(dataset.clouds, dataset.splits, strict=True)
    ]
    loop.train(RECIPE, dataclasses.replace(dataset, clouds=clouds), tmp_path)
    assert_same_weights(finished, tmp_path)


def test_another_run_is_never_resumed_or_overwritten(dataset, finished):
    with pytest.raises(Error, match=r"with another recipe\."):
        loop.train(dataclasses.replace(RECIPE, seed=1), dataset, finished)
    same_sizes = dataclasses.replace(dataset, clouds=[2 * x for x in dataset.clouds])
    with pytest.raises(Error, match=r"with other data\."):
        loop.train(RECIPE, same_sizes, finished)


@pytest.mark.parametrize(("role", "named"), [("start", "starting model"), ("teacher", "teacher")])
def test_a_run_belongs_to_its_start_and_its_teacher(dataset, finished, tmp_path, role, named):
    recipe, first = dataclasses.replace(RECIPE, epochs=1), Checkpoint.load(finished)
    second = dataclasses.replace(first, weights={key: 2 * x for key, x in first.weights.items()})
    for _ in range(2):
        loop.train(recipe, dataset, tmp_path, **{role: first})
    for other in (second, None):
        with pytest.raises(Error, match=f"with another {named}[.]"):
            loop.train(recipe, dataset, tmp_path, **{role: other})


def test_a_run_that_does_not_record_its_data_goes_on_as_a_start(dataset, finished, tmp_path):
    last = Checkpoint.load(finished / "last.pt")
    released = dataclasses.replace(last, epoch=1, inputs={"data": "0" * 16, "teacher": False})
    released.save(tmp_path / "last.pt")
    with pytest.raises(Error, match=r"--start-from .*last\.pt"):
        loop.train(RECIPE, dataset, tmp_path)
    assert loop.train(RECIPE, dataset, tmp_path / "next", start=released).epoch > 0


def test_a_model_knows_the_folds_that_it_and_its_start_have_seen(dataset, tmp_path):
    folds = dataclasses.replace(dataset, splits=np.resize(["fold0", "fold1"], len(dataset)))
    recipe = dataclasses.replace(RECIPE, epochs=1)
    first = loop.train(recipe, folds, tmp_path / "a", fold=0)
    assert first.training_splits == ["fold1"]
    assert len(folds.for_scoring(0, first.training_splits)) == len(dataset) // 2
    second = loop.train(recipe, folds, tmp_path / "b", fold=1, start=first)
    with pytest.raises(Error, match="trained on fold 1"):
        folds.for_scoring(1, second.training_splits)


def test_a_starts_cell_size_is_never_dropped_unasked(dataset, tmp_path):
    start, settings = Checkpoint.load("voxnet-binary-sydney"), ["epochs=1", "batch_size=4"]
    with pytest.raises(Error, match=r"model\.cell=0\.2 to keep"):
        loop.train(
            load_recipe("voxnet-binary-modelnet10", settings), dataset, tmp_path, start=start
        )
    for cell in (0, 0.2):
        recipe = load_recipe("voxnet-binary-modelnet10", [*settings, f"model.cell={cell}"])
        tuned = loop.train(recipe, dataset, tmp_path / str(cell), start=start)
        assert tuned.recipe.model.cell == cell


def test_the_training_kernels_can_be_switched_off(dataset, tmp_path, monkeypatch):
    monkeypatch.setattr("edge3d_train.fused.voxel.run_training", None)
    with pytest.raises(TypeError):
        loop.train(RECIPE, dataset, tmp_path / "fused")
    plain = loop.train(dataclasses.replace(RECIPE, fused=False, epochs=1), dataset, tmp_path)
    assert plain.epoch == 1


def test_a_teacher_changes_what_is_learnt(dataset, finished, tmp_path):
    taught = loop.train(RECIPE, dataset, tmp_path, teacher=Checkpoint.load(finished))
    key = "network.fc2.weight"
    assert not torch.equal(taught.weights[key], Checkpoint.load(finished).weights[key])


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_loading_a_checkpoint_runs_no_code(tmp_path):
    path, sprung = tmp_path / "best.pt", tmp_path / "sprung"
    for save in (lambda x: torch.save(x, path), lambda x: path.write_bytes(pickle.dumps(x, 2))):
        save({"edge3d_checkpoint": 1, "weights": Trap(sprung)})
        with pytest.raises(Error, match="not a checkpoint"):
            Checkpoint.load(path)
    assert not sprung.exists()


def test_the_papers_losses():
    assert (
        losses.squared_hinge(torch.tensor([[0.5, 1.0, -3.0]]), torch.tensor([0])) == (0.25 + 4) / 3
    )
    layer = BinaryLinear(2, 2, scale="layer")
    layer.weight.data = torch.tensor([[1.0, -3], [2, -2]])
    assert losses.binarisation_error(layer, "sum") == 18 - 8**2 / 4  # The paper's equation 6.
    assert losses.binarisation_error(layer, "mean") == 0.5


def test_the_papers_rates_are_scaled_as_binaryconnect_scales_them():
    layer = torch.nn.Sequential(BinaryLinear(100, 50, bias=False), torch.nn.BatchNorm1d(50))
    optimizer = optimizer_for(load_recipe("voxnet-binary-modelnet10-paper").optimizer, layer)
    keep_rates_on(torch.device("cpu"), optimizer)
    set_rate(optimizer, 0.001)
    rates = {
        p.shape: float(group["lr"]) for group in optimizer.param_groups for p in group["params"]
    }
    assert rates == pytest.approx({(50, 100): 0.1, (50,): 0.001})


def test_joined_sets_hold_out_the_same_shapes(dataset):
    doubled = dataclasses.replace(dataset, clouds=[2 * x for x in dataset.clouds])
    training, held = data.Dataset.joined([dataset, doubled]).training_part().split_validation(0.3)
    assert len(training) + len(held) == 2 * len(dataset.training_part())
    for own, twice in zip(
        held.clouds[: len(held) // 2], held.clouds[len(held) // 2 :], strict=True
    ):
        np.testing.assert_array_equal(2 * own, twice)
    with pytest.raises(Error, match="differ in their classes"):
        data.Dataset.joined([dataset, dataclasses.replace(dataset, class_names=["a", "b"])])


def test_the_papers_schedules():
    halving = load_recipe("fastpointnn-modelnet40-paper")
    assert [learning_rate(halving, x) for x in (0, 19.9, 20, 500)] == [1e-3, 1e-3, 5e-4, 1e-5]
    paper = load_recipe("voxnet-binary-modelnet10-paper")
    np.testing.assert_allclose([learning_rate(paper, x) for x in (0, paper.epochs)], [1e-3, 1e-7])


@pytest.mark.parametrize("name", shipped_recipes())
def test_shipped_recipes_are_named_for_their_model(name):
    model = load_recipe(name).model
    assert name.startswith(model.network + "-") and model.binary == ("-binary-" in name)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("epoch=3", "no epoch. Use one of: epochs"),
        ("loss.kind='hinge'", "cross_entropy, squared_hinge"),
        ("epochs=2.5", "must be of type int"),
        ("batch_size=1", "at least 2"),
        ("model=3", "must be of type table"),
        ("what", "Write it as TOML"),
    ],
)
def test_mistakes_in_a_recipe(change, message):
    with pytest.raises(Error, match=message):
        load_recipe("voxnet-modelnet10", [change])


def test_fine_tuning_keeps_all_but_the_layer_that_scores_classes(dataset, tmp_path):
    shipped = Checkpoint.load("voxnet-binary-modelnet10")
    recipe = load_recipe(
        "voxnet-binary-modelnet10", ["epochs=1", "batch_size=4", "optimizer.rate=1e-6"]
    )
    tuned = loop.train(recipe, dataset, tmp_path, start=shipped).model().network
    assert torch.equal(tuned.conv2.weight.sign(), shipped.model().network.conv2.weight.sign())
    assert tuned.fc2.out_features == 2
    with pytest.raises(Error, match="starting model is a voxnet"):
        loop.train(RECIPE, dataset, tmp_path / "other", start=shipped)


def test_two_processes_train_one_model(tmp_path):
    write_class_folders(tmp_path / "data")
    launch = "-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port"
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    train = (
        "-m edge3d train voxnet-binary-modelnet10 --data data -o run --epochs 4 --set batch_size=8"
    )
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
    command = [sys.executable, *f"{launch} {port} {train}".split()]
    subprocess.run(command, cwd=tmp_path, env=environment, check=True, timeout=200)
    assert len((tmp_path / "run/log.jsonl").read_text().splitlines()) == 4
    assert Checkpoint.load(tmp_path / "run").validation_score == 1
    assert any((tmp_path / "run/tensorboard").iterdir())


def test_each_norms_statistics_describe_what_it_gets_in_evaluation():
    torch.manual_seed(0)
    model = Recognizer(ModelSettings("lightnet", binary=True, cell=0.2), list("abc"))
    small, large = (torch.from_numpy(networks.objects(*[900] * 8) * size) for size in (1, 6))
    estimate_statistics(model, [small, [large]])
    norm, seen = model.network.fc1_norm, []
    norm.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    model(torch.cat([small, large]))
    torch.testing.assert_close(norm.running_mean, seen[0].mean(0), atol=1e-4, rtol=0)
