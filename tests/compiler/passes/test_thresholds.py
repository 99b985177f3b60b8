"""Signs after binary layers, through export, stock ONNX Runtime and both kinds of engine."""

import numpy as np
import onnx
import pytest
import torch
from torch import nn

import edge3d_export
from edge3d import Error
from edge3d.nn import BinaryConv1d, BinaryConv2d, BinaryLinear, Sign
from support import graphs, networks
from support.graphs import lower


@pytest.fixture
def check(tmp_path):
    """Asserts that every way of running a model agrees, and gives its lowered graph."""

    def check(model, x):
        edge3d_export.export(model, torch.from_numpy(x), tmp_path / "model.onnx")
        proto, expected = onnx.load(tmp_path / "model.onnx"), networks.in_float64(model, x)
        engines = [graphs.engine_of(proto, int1=int1) for int1 in (False, True)]
        for actual in (graphs.run_stock(proto, x)[0], *(engine(x) for engine in engines)):
            np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-5 * np.abs(expected).max())
        return lower(proto, int1=True)

    torch.manual_seed(0)
    return check


def images(channels=5):
    return networks.binary_inputs([channels, 9, 8], 16, 0)


def test_a_sum_of_exactly_zero_is_plus_one(check):
    model = nn.Sequential(BinaryLinear(4, 40, bias=False), nn.BatchNorm1d(40), BinaryLinear(40, 3))
    model[1].weight.data[::2] = -1
    check(model.eval(), networks.binary_inputs([4], 64, 0))


def test_a_threshold_within_float32_rounding_of_a_sum(check):
    model = nn.Sequential(
        BinaryLinear(6, 500, bias=False), nn.BatchNorm1d(500), BinaryLinear(500, 3)
    )
    model[1].running_mean = 2 * model[0].alpha().detach()
    # Half a unit in the last place either way. An exact tie would rest on float64's own rounding.
    model[1].bias.data = model[1].running_mean * torch.tensor([3e-8, -3e-8]).repeat(250)
    check(model.eval(), networks.binary_inputs([6], 64, 0))


class Shortcut(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = (
            nn.Sequential(BinaryConv2d(5, 5, 3, padding=1), nn.BatchNorm2d(5)) for _ in range(2)
        )

    def forward(self, x):
        shared = self.first(x)
        return self.second(shared) + shared


def test_sums_that_something_else_uses_are_computed_once(check):
    lowered = check(networks.calibrated(Shortcut(), torch.from_numpy(images())), images())
    assert [x for x in graphs.operators(lowered.model) if "Packed" in x] == ["PackedBlock"] * 2


@pytest.mark.parametrize(
    ("between", "fused"),
    [
        ([nn.MaxPool2d(2), nn.BatchNorm2d(6), nn.Hardtanh(), Sign()], True),
        ([nn.ReLU(), nn.MaxPool2d(2), nn.BatchNorm2d(6)], True),
        ([nn.BatchNorm2d(6), Sign(), nn.MaxPool2d(2)], True),
        ([nn.MaxPool2d(3, 2, padding=1), nn.BatchNorm2d(6)], False),
        ([nn.BatchNorm2d(6), nn.MaxPool2d(2, ceil_mode=True)], False),
        ([nn.AvgPool2d(2), nn.BatchNorm2d(6)], False),
    ],
)
def test_what_lies_between_two_layers(check, between, fused):
    model = nn.Sequential(BinaryConv2d(5, 6, 3), *between, BinaryConv2d(6, 3, 2))
    lowered = check(networks.calibrated(model, torch.from_numpy(images())), images())
    assert ("PackedConv" in graphs.operators(lowered.model)) == fused


@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_torchs_other_convolution_arguments(check):
    model = nn.Sequential(
        BinaryConv1d(4, 8, 4, padding="same"),
        BinaryConv1d(8, 8, 3, padding=2, padding_mode="reflect"),
        BinaryConv1d(8, 8, 3, groups=2),
        Sign(),
        nn.Conv1d(8, 2, 1),
    )
    lowered = check(model, networks.binary_inputs([4, 20], 8, 0))
    assert [layer.is_packed for layer in lowered.layers] == [True, True, False, False]
    assert "grouped" in lowered.layers[2].reason


def test_a_float_layers_batch_norm_and_nan_inputs(check):
    x = images()
    model = nn.Sequential(nn.BatchNorm2d(5), BinaryConv2d(5, 4, 1))
    networks.calibrated(model, torch.from_numpy(x))
    x[0, :, 0, 0] = np.nan
    assert graphs.operators(check(model, x).model) == ["PackBits", "PackedConvFloat"]


def test_float_weights_are_never_binarised():
    with pytest.raises(Error, match=r"no binary layer.*binarize"):
        lower(onnx.load(networks.exported("voxnet")), int1=True)
