import dataclasses

import pytest
import torch

from edge3d_train.checkpoint import Checkpoint
from edge3d_train.models import Recognizer
from edge3d_train.recipe import ModelSettings, Recipe
from support import networks

SETTINGS = ModelSettings("fastpointnn-seg-narrow", width=0.25)
PARTS = ["bar stool 1", "bar stool 2", "lamp 1", "lamp 2", "lamp 3"]
POINTS = torch.from_numpy(networks.objects(100, 100))


@pytest.fixture(scope="module")
def model():
    torch.manual_seed(0)
    model = Recognizer(SETTINGS, PARTS).eval()
    torch.nn.init.normal_(model.network.category.weight)
    return model


@torch.no_grad()
def test_a_category_changes_the_scores_and_limits_the_labels(model):
    assert model.categories == ["bar stool", "lamp"]
    labels, scores, _ = model(POINTS, torch.tensor([0, 1]))
    assert labels[0].max() <= 1 < labels[1].min()
    untold = model(POINTS)
    torch.testing.assert_close(model(POINTS, torch.tensor([-1, -1])), untold)
    assert (scores - untold[1]).abs().amax((1, 2)).min() > 1e-3


def test_data_of_one_category_needs_no_second_input():
    assert not Recognizer(SETTINGS, PARTS[:2]).categories


@pytest.mark.parametrize("takes_category", [False, True])
def test_fine_tuning_on_other_categories_keeps_the_encoder(takes_category):
    settings = dataclasses.replace(SETTINGS, takes_category=takes_category)
    first = Recognizer(settings, PARTS)
    start = Checkpoint(Recipe(model=settings), PARTS, first.state_dict(), 1, None, {})
    tuned = start.model_for(SETTINGS, [*PARTS, "mug 1"])
    torch.testing.assert_close(*(x.network.encoder.state_dict() for x in (first, tuned)))
    assert len(tuned.categories) == 3
