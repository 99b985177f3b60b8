import pytest
import torch
from torch.nn import functional

from edge3d import Error
from edge3d.nn import BinaryConv2d, BinaryConv3d, BinaryLinear, EdgeConv, Sign
from edge3d.nn.edge_conv import gather_rows


def test_sign_and_its_clipped_gradient():
    x = torch.tensor([-1.5, -1, -0.0, 0, 1, 1.5, torch.nan], requires_grad=True)
    y = Sign()(x)
    y.sum().backward()
    assert y.tolist() == [-1, -1, 1, 1, 1, 1, -1]
    assert x.grad.tolist() == [0, 1, 1, 1, 1, 0, 0]


@pytest.mark.parametrize(("scale", "expected"), [("channel", [4, -1]), ("layer", [2.5, -2.5])])
def test_the_weight_scale(scale, expected):
    layer = BinaryLinear(2, 2, bias=False, scale=scale)
    layer.weight.data = torch.tensor([[1, -3], [-0.5, 0.5]])
    assert layer(torch.tensor([[7, -0.1]])).tolist() == [expected]


def test_zero_padding_counts_as_zero():
    layer = BinaryConv2d(1, 1, 3, padding=1, bias=False)
    layer.weight.data.fill_(1)
    assert layer(torch.ones(1, 1, 2, 3)).tolist() == [[[[4, 6, 4]] * 2]]


def test_an_unknown_scale_is_refused():
    with pytest.raises(Error, match="'channel' or 'layer'"):
        BinaryLinear(2, 2, scale="tensor")


def test_edge_conv_equals_its_definition_on_edges():
    layer = EdgeConv(5, [7, 6]).double()
    x, neighbours = torch.randn(2, 9, 5).double(), torch.randint(9, (2, 9, 4))
    centres = x[:, :, None].expand(2, 9, 4, 5)
    edges = torch.cat([centres, gather_rows(x, neighbours) - centres], 3)
    hidden = layer.norms[0](
        functional.linear(edges, torch.cat([layer.centre.weight, layer.neighbour.weight], 1))
    )
    expected = layer.norms[1](layer.layers[0](hidden.relu())).relu().amax(2)
    torch.testing.assert_close(layer(x, neighbours), expected)


def test_a_channels_last_layer_compiles_as_one_graph():
    torch.manual_seed(0)
    layer = BinaryConv3d(4, 3, 2)
    x = torch.randn(2, 4, 3, 3, 3).contiguous(memory_format=torch.channels_last_3d).requires_grad_()
    actual, expected = torch.compile(layer, fullgraph=True, backend="aot_eager")(x), layer(x)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), x) for y in (actual, expected)))
