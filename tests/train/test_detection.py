import itertools
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import torch

from edge3d import Error, ops
from edge3d.checking.street import street
from edge3d.tasks.detect.boxes import contains, overlaps
from edge3d_train import data, loop
from edge3d_train.data.box_files import read_boxes
from edge3d_train.detection.losses import estimated_overlap, proposal_loss, refinement_loss
from edge3d_train.models import model_from
from edge3d_train.models.proposals import CELL, STRIDE, Area, Proposals, decode, encode
from edge3d_train.models.refiner import Refiner
from edge3d_train.optimizer import optimizer_for
from edge3d_train.recipe import load_recipe
from edge3d_train.tasks import task_for

SMALL = ["model.width=0.25", "epochs=2", "validation=0", "loss.refined_boxes=16"]
CPU = torch.device("cpu")


def first_batch(task, size):
    return next(task.batches(np.arange(size)[None], np.random.default_rng(0)))


@pytest.fixture(scope="module")
def own_folder(tmp_path_factory):
    root, rng = tmp_path_factory.mktemp("sweeps"), np.random.default_rng(0)
    for number, split in enumerate(["train"] * 3 + ["test"]):
        points, cars = street(6000, rng)
        (root / split).mkdir(exist_ok=True)
        np.save(root / split / f"{number}.npy", points)
        lines = [f"{' '.join(map(str, car))} small car\n" for car in cars]
        (root / split / f"{number}.txt").write_text("".join(lines))
    return root


@pytest.mark.parametrize("binary", [False, True])
def test_the_sparse_network_and_its_gradients_are_the_dense_one(binary):
    torch.manual_seed(0)
    network, area = Proposals(2, binary, width=0.25).double().eval(), Area(1.73, (-4, 9), (-6, 6))
    points = torch.tensor(np.stack([street(4000, np.random.default_rng(i))[0] for i in (0, 1)]))
    rows, cells = network.sparse(points.double(), area)
    maps = network(ops.birds_eye(points, area.low, area.size, *CELL[1:], STRIDE).double())
    assert 100 < len(rows) == maps.any(1).sum()
    torch.testing.assert_close(rows, maps.permute(0, 2, 3, 1)[tuple(cells.places.T)])
    weights = list(network.parameters())
    torch.testing.assert_close(
        *(torch.autograd.grad(x.square().sum(), weights) for x in (rows, maps))
    )


def test_both_stages_codes_give_their_boxes_back():
    rng = np.random.default_rng(0)
    points, cars = (torch.tensor(x)[None] for x in street(4000, rng))
    cars[..., 6] = torch.linspace(-3.1, 3.1, cars.shape[1])
    proposals = decode(encode(cars, cars[..., :3] + 1), cars[..., :3] + 1)
    np.testing.assert_allclose(overlaps(proposals.numpy(), cars.numpy())[1], 1, atol=1e-3)

    refined = Refiner(1)(points, proposals + 0.2)
    corrections, is_reversed = refined.corrections_to(cars)
    ideal = replace(refined, corrections=corrections, reversal=is_reversed.float())
    torch.testing.assert_close(ideal.boxes(), cars)


def test_kittis_boxes_hold_their_points_and_whole_sweeps_are_cropped(shared, tmp_path):
    for part in ("calib", "label_2", "velodyne"):
        (tmp_path / "training" / part).mkdir(parents=True)
    for name in ("calib/000000.txt", "label_2/000000.txt"):
        (tmp_path / "training" / name).symlink_to(shared / "data/kitti/training" / name)
    sweep = shared / "formats/lidar/kitti_000000.bin"
    (tmp_path / "training/velodyne/000000.bin").symlink_to(sweep)
    (scene,) = data.load(tmp_path).scenes
    assert 19_000 < len(scene.points) < 22_000 and scene.points[:, 0].min() > 0
    assert (scene.names.tolist(), scene.difficulties.tolist()) == (["Pedestrian"], [0])
    np.testing.assert_allclose(
        scene.boxes[0], [8.73, -1.86, -0.65, 1.2, 0.48, 1.89, -1.58], atol=0.02
    )
    assert contains(scene.boxes[0], scene.points).sum() > 350


@pytest.mark.parametrize(
    "text",
    [
        "1.5 2 3 4 5 6 0.5 fork lift",
        "# Boxes\n\nfork lift\t1.5\t2\t3\t4\t5\t6\t0.5\n",
        "\ufeff1.5,2,3,4,5,6,0.5,fork lift\r\n",
        "Class;Yaw;X;Y;Z;Length;Width;Height\nfork lift;0,5;1,5;2;3;4;5;6",
    ],
)
def test_box_files_as_people_save_them(tmp_path, text):
    (tmp_path / "a.txt").write_text(text)
    boxes, names = read_boxes(tmp_path / "a.txt")
    assert (boxes.tolist(), names.tolist()) == ([[1.5, 2, 3, 4, 5, 6, 0.5]], ["fork lift"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 2 3 4 5 6 90 car", "radians"),
        ("1 2 3 4 0 6 1 car", "no size"),
        ("1 2 3 4 5 6 1 0", "names the columns"),
        ("1 2 3 4 5 6 car", "cannot tell"),
        ("900 2 3 4 5 6 1 car", "hold no point"),
    ],
)
def test_doubtful_boxes_are_refused(tmp_path, text, message):
    np.save(tmp_path / "a.npy", np.random.default_rng(0).random((50, 3)))
    (tmp_path / "a.txt").write_text(text)
    with pytest.raises(Error, match=message):
        data.load(tmp_path)


def test_pasted_objects_stand_apart_on_the_ground_with_their_points(own_folder):
    training = data.load(own_folder).training_part()
    task = task_for(
        load_recipe("bevnet-kitti", ["scenes.lift=0", "scenes.thin_share=0"]), training, CPU
    )
    for points, targets in zip(*(x.numpy() for x in first_batch(task, 3)), strict=True):
        boxes = targets[targets[:, 7] >= 0, :7]
        assert len(boxes) > 14 and all(contains(box, points, 0.15).any() for box in boxes)
        np.testing.assert_allclose(boxes[:, 2] - boxes[:, 5] / 2, -1.73, atol=0.15)
        assert np.triu(overlaps(boxes[:, None], boxes)[0], 1).max() < 0.01


def test_slender_objects_are_pasted_as_their_class_or_as_clutter(own_folder):
    rng = np.random.default_rng(0)
    sizes = {"Small Car": (0.6, 0.4, 1.7), "pole": (0.2, 0.2, 3), "bus": (11, 2.5, 3)}
    clouds = [rng.random((300, 3), np.float32) * np.float32(size) + 9 for size in sizes.values()]
    objects = data.Dataset(clouds, np.arange(3), list(sizes), np.full(3, "train"))
    training, recipe = data.load(own_folder).training_part(), load_recipe("bevnet-kitti")
    added = [x for x in task_for(recipe, training, CPU, objects).library.cutouts if x.box[3] < 2]
    assert [x.label for x in added] == [-1, 0]
    assert all(contains(x.box, x.placed_points()).all() for x in added)
    np.testing.assert_allclose(added[1].box[3:6], [0.75, 0.55, 1.8], atol=0.06)
    with pytest.raises(Error, match="in metres"):
        task_for(recipe, training, CPU, replace(objects, clouds=[1000 * x for x in clouds]))


def test_the_estimated_overlap_is_near_the_exact_one():
    rng = np.random.default_rng(0)
    first = rng.uniform([-9, -9, -1, 0.5, 0.5, 1, -3], [9, 9, 1, 5, 2, 2, 3], (500, 7))
    second = first + rng.uniform(-1, 1, (500, 7)) * [0.5, 0.5, 0.3, 0.3, 0.2, 0.3, 1]
    estimated = estimated_overlap(torch.tensor(first), torch.tensor(second))
    np.testing.assert_allclose(estimated, overlaps(first, second)[1], atol=0.01)


def test_both_stages_learn_a_batch(own_folder):
    torch.manual_seed(0)
    recipe = load_recipe("bevnet-binary-kitti", SMALL)
    task = task_for(recipe, data.load(own_folder).training_part(), CPU)
    model = model_from(recipe.model, ["Car"])
    optimizer = optimizer_for(recipe.optimizer, model)
    points, targets = first_batch(task, 1)
    truth, losses = targets, []
    for _ in range(15):
        cells, refined = model(points, lambda _: targets[..., :7] + 0.2)
        losses.append(torch.stack([proposal_loss(cells, truth), refinement_loss(refined, truth)]))
        optimizer.zero_grad()
        losses[-1].sum().backward()
        optimizer.step()
    assert (losses[-1] < 0.7 * losses[0]).all()


def test_a_run_on_a_users_folder_resumes_exactly(own_folder, tmp_path):
    recipe, dataset = load_recipe("bevnet-binary-kitti", SMALL), data.load(own_folder)
    whole = loop.train(recipe, dataset, tmp_path / "whole")
    assert whole.labels == ["small car"]

    breaks = itertools.chain([KeyboardInterrupt], itertools.repeat(None))
    with mock.patch.object(loop, "log_epoch", side_effect=breaks):
        with pytest.raises(KeyboardInterrupt):
            loop.train(recipe, dataset, tmp_path / "broken")
        resumed = loop.train(recipe, dataset, tmp_path / "broken")
    torch.testing.assert_close(resumed.weights, whole.weights, rtol=0, atol=0)


def test_data_and_recipe_must_agree_on_the_task(own_folder, tmp_path):
    with pytest.raises(Error, match="only a bevnet recipe"):
        loop.train(load_recipe("voxnet-sydney"), data.load(own_folder), tmp_path)
