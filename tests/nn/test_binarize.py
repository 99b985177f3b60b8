import copy
import pickle

import pytest
import torch
from torch import nn
from torch.nn import functional

import edge3d
import edge3d_export
from edge3d.nn import BinaryLayer, binarize
from edge3d_train import models


class Functional(nn.Module):
    def __init__(self, activation=functional.relu):
        super().__init__()
        self.activation = activation
        self.conv, self.norm, self.more = (
            nn.Conv2d(3, 8, 3),
            nn.BatchNorm2d(8),
            nn.Conv2d(8, 8, 3, padding=1),
        )
        self.hidden, self.scores = nn.Linear(8 * 9, 16), nn.Linear(16, 4)

    def forward(self, x):
        x = functional.max_pool2d(self.activation(self.norm(self.conv(x))), 2)
        x = (x + self.more(x).relu()).relu()
        return self.scores(
            functional.dropout(self.hidden(x.view(x.size(0), -1)).relu(), 0.5, self.training)
        )


def modules_in_order(model):
    called = [node.target for node in model.graph.nodes if node.op == "call_module"]
    return [type(model.get_submodule(name)).__name__ for name in called]


def test_a_float_voxnet_becomes_the_binary_one():
    expected = [type(layer).__name__ for layer in models.create("voxnet", 10, binary=True)]
    assert modules_in_order(binarize(models.create("voxnet", 10))) == [
        *expected[:-1],
        "FeatureNorm",
    ]


def test_batch_norm_moves_behind_the_pool():
    model = nn.Sequential(
        nn.Conv1d(2, 4, 1), nn.BatchNorm1d(4), nn.ReLU(), nn.MaxPool1d(2), nn.Conv1d(4, 4, 1)
    )
    assert modules_in_order(binarize(model, keep=["0"])) == [
        *("Conv1d", "MaxPool1d", "BatchNorm1d", "BinaryConv1d", "BatchNorm1d")
    ]


def test_every_sign_sees_both_signs_and_the_result_builds(tmp_path):
    original, x = Functional(), torch.rand(8, 3, 8, 8)
    model, shares = binarize(original), []
    hooks = [
        layer.register_forward_pre_hook(
            lambda _, inputs: shares.append((inputs[0] < 0).float().mean())
        )
        for layer in model.modules()
        if isinstance(layer, BinaryLayer)
    ]
    torch.optim.swa_utils.update_bn([x], model)
    assert len(shares) == 4 and all(0.2 < share < 0.8 for share in shares)
    assert type(original.conv) is nn.Conv2d and torch.equal(model.conv.weight, original.conv.weight)

    for hook in hooks:
        hook.remove()
    edge3d_export.export(model, x, tmp_path / "model.onnx")
    report = edge3d.build(
        tmp_path / "model.onnx", tmp_path / "engine.plan", int1=True, backend="onnxruntime"
    )
    assert [layer.is_packed for layer in report.layers] == [True] * 4


def test_a_sign_whose_input_is_never_negative_is_refused():
    with pytest.raises(edge3d.Error, match=r"more would take the sign of sigmoid.*keep="):
        binarize(Functional(torch.sigmoid))
    with pytest.raises(edge3d.Error, match="no layer first"):
        binarize(Functional(), keep=["first"])


class Around(nn.Module):
    """Two layers, with `step(self, x)` between them."""

    def __init__(self, step):
        super().__init__()
        self.step, self.relu = step, nn.ReLU(inplace=True)
        self.first, self.norm, self.last = nn.Linear(4, 32), nn.BatchNorm1d(32), nn.Linear(32, 3)

    def forward(self, x):
        return self.last(self.step(self, self.norm(self.first(x))))


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize(
    "step",
    [
        lambda model, x: functional.dropout(x, 0.5, model.training),
        lambda model, x: torch.dropout(x, 0.5, model.training),
        lambda model, x: functional.rrelu(x, training=model.training),
    ],
)
def test_the_result_follows_its_mode_whichever_it_was_made_in(step, training):
    torch.manual_seed(0)
    made, x = binarize(Around(step).train(training), keep=["last"]), torch.randn(16, 4)
    for model in (made, copy.deepcopy(made), pickle.loads(pickle.dumps(made))):
        assert not torch.equal(model.train()(x), model(x))
        assert torch.equal(model.eval()(x), model(x))


@pytest.mark.parametrize(
    "change",
    [
        lambda model, x: model.relu(x),
        lambda _, x: x.relu_(),
        lambda _, x: functional.relu(x, inplace=True),
        lambda _, x: x.clamp_(min=0),
    ],
)
def test_an_in_place_activation_leaves_both_signs(change):
    torch.manual_seed(0)
    model, seen = binarize(Around(lambda model, x: (change(model, x), x)[1])), []
    model.last.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs))
    model(torch.randn(64, 4))
    assert 0.2 < (seen[0] < 0).float().mean() < 0.8


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda model, x: x + torch.randn_like(x) if model.training else x, "another path"),
        (lambda model, x: functional.dropout(x, 0.5 * model.training), "another path"),
        (lambda model, x: x * torch.tensor(1.0 + model.training), "another path"),
        (lambda _, x: (x.view(-1).relu_(), x)[1], "through a view"),
        (lambda _, x: (x.flatten(1), x.relu_())[0], "through a view"),
        (lambda _, x: (x.sigmoid_(), x)[1], "never negative"),
    ],
)
def test_what_a_trace_would_get_wrong_is_refused(step, message):
    with pytest.raises(edge3d.Error, match=message):
        binarize(Around(step))
