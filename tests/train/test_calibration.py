import dataclasses

import numpy as np
import pytest
import torch

from edge3d import Error, ops
from edge3d_train.calibration import calibrated, fitted_temperature, rejection_threshold
from edge3d_train.checkpoint import Checkpoint
from edge3d_train.data import Dataset
from edge3d_train.recipe import Recipe
from support import networks

LABELS = list("abcdefg")
CLOUDS = networks.objects(*[200] * 19)


def untrained(name="voxnet-binary"):
    model = networks.recognizer(name)
    return Checkpoint(Recipe(model=model.settings), LABELS, model.state_dict(), 1, None, {})


def validation(count=19):
    return Dataset(list(CLOUDS[:count]), np.arange(count) % 7, LABELS, np.full(count, "train"))


def test_the_temperature_that_made_the_labels_is_found():
    torch.manual_seed(0)
    scores = 2 * torch.randn(2000, 5)
    truth = torch.multinomial(scores.softmax(1), 1)[:, 0]
    assert fitted_temperature(3 * scores, truth) == pytest.approx(3, rel=0.1)


def test_a_few_right_answers_do_not_make_a_model_certain():
    scores = torch.eye(10)
    top = (scores / fitted_temperature(scores, torch.arange(10))).softmax(1).max()
    assert 0.85 < top < 0.95


def test_the_threshold_keeps_nine_in_ten():
    confidences = torch.linspace(1, 0.2, 200)
    assert 180 <= (confidences >= rejection_threshold(confidences)).sum() <= 181


@torch.no_grad()
def test_a_checkpoint_keeps_a_calibration_for_each_number_of_votes(tmp_path):
    calibrated(untrained(), validation()).compact().save(tmp_path / "model.pt")
    checkpoint = Checkpoint.load(tmp_path / "model.pt")
    for votes in (1, 2, 4):
        model, threshold = checkpoint.classifier(votes)
        assert model.temperature != 1
        confidences = model(torch.from_numpy(CLOUDS)).softmax(1).amax(1)
        assert confidences.sort().values[1] == pytest.approx(threshold, abs=1e-4)


def test_too_few_clouds_and_segmenters_are_left_alone():
    assert not calibrated(untrained(), validation(8)).calibrations
    assert not calibrated(untrained("fastpointnn-seg"), validation()).calibrations


@torch.no_grad()
def test_votes_are_the_mean_over_quarter_turns():
    checkpoint, points = untrained(), torch.from_numpy(CLOUDS[:3])
    voter, _ = checkpoint.classifier(4)
    settings = dataclasses.replace(checkpoint.recipe.model, align_heading=False)
    unaligned = dataclasses.replace(checkpoint, recipe=Recipe(model=settings))
    pose, scores = ops.align_heading(ops.drop_strays(points)), []
    for _ in range(4):
        scores.append(unaligned.model()(pose))
        pose = pose[..., [1, 0, 2]] * torch.tensor([-1, 1, 1])
    torch.testing.assert_close(voter(points), torch.stack(scores).mean(0))
    with pytest.raises(Error, match="cannot vote"):
        unaligned.classifier(4)
