"""The fused layers against the plain ones."""

import copy

import pytest
import torch
from torch.nn import functional

from edge3d import Error
from edge3d.nn import EdgeConv
from edge3d.nn.binary import sign
from edge3d.ops import native
from edge3d_train import models
from edge3d_train.fused import fuse
from edge3d_train.fused.conv import activate_convolve_pool
from support import devices

PLACES = [x for x in devices.KERNELS if x.endswith(":small") and "cuda" not in x]


@pytest.fixture(params=PLACES)
def on_every_cpu(request):
    with devices.running_on(request.param):
        yield


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def results(function, inputs, parameters=()):
    """The output, and the gradients of a fixed random mix of it."""
    inputs = [x.clone().requires_grad_(x.is_floating_point()) for x in inputs]
    output = function(*inputs)
    mix = torch.randn(output.shape, generator=torch.Generator().manual_seed(1))
    wanted = [x for x in [*inputs, *parameters] if x.requires_grad]
    return [output, *torch.autograd.grad((output * mix).sum(), wanted)]


def assert_alike(found, expected):
    for got, wanted in zip(found, expected, strict=True):
        torch.testing.assert_close(
            got, wanted, rtol=0, atol=1e-3 * wanted.abs().max().item() + 1e-4
        )


def plain_and_fused(model):
    for norm in model.modules():
        if isinstance(norm, torch.nn.modules.batchnorm._BatchNorm):
            norm.weight.data.normal_()  # Negative ones turn a maximum into a minimum.
            norm.bias.data.normal_(std=0.3)
    fused = copy.deepcopy(model)
    fuse(fused)
    assert type(fused) is not type(model)
    return model, fused


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize(
    ("kernel", "pool"), [((3, 3, 3), (2, 2, 2)), ((1, 2, 4), (3, 1, 2)), ((3, 3, 3), (1, 1, 1))]
)
def test_convolution_and_pool(on_every_cpu, binary, kernel, pool):
    x, weight = torch.randn(3, 32, 7, 8, 11), torch.randn(5, 32, *kernel)
    if binary:
        weight = weight.sign() * 2.0 ** torch.arange(5).reshape(5, 1, 1, 1, 1)

    def plain(x, weight):
        return functional.max_pool3d(
            functional.conv3d(sign(x) if binary else x.relu(), weight), pool
        )

    found = results(lambda *x: activate_convolve_pool(*x, pool, binary), [x, weight])
    assert_alike(found, results(plain, [x, weight]))


@pytest.mark.parametrize(
    ("widths", "k", "binary"),
    [
        ((64, 32), 20, False),
        ((8, 40, 24), 7, False),
        ((32, 32, 64, 32), 60, False),
        ((40, 8), 15, True),
    ],
)
def test_edge_convolution(on_every_cpu, widths, k, binary):
    plain, fused = plain_and_fused(EdgeConv(5, widths, binary, real_first=True))
    if binary:  # Then sums that tie do so in both, and the same edge wins.
        for model in (plain, fused):
            model.layers[0].weight.data.sign_().div_(4)
    inputs = [torch.randn(2, 30, 5), torch.randint(30, (2, 11, k)), torch.randn(2, 11, 5)]
    assert_alike(*(results(x, inputs, x.parameters()) for x in (fused, plain)))
    torch.testing.assert_close(fused.state_dict(), plain.state_dict())
    assert_alike([fused.eval()(*inputs)], [plain.eval()(*inputs)])


def normalise_by_rows(norms, rows):
    """Makes plain norms take their statistics from some rows of the batch only."""
    for norm in norms:

        def forward(x, norm=norm):
            variance, mean = torch.var_mean(x.flatten(0, -2)[rows], 0, correction=0)
            return (x - mean) * (variance + norm.eps).rsqrt() * norm.weight + norm.bias

        norm.forward = forward


def test_edge_statistics_come_from_a_random_sample(on_every_cpu):
    plain, fused = plain_and_fused(EdgeConv(5, (32, 32)))
    inputs = [torch.randn(3, 90, 5), torch.randint(90, (3, 80, 20)), torch.randn(3, 80, 5)]
    inputs[0] += torch.arange(3)[:, None, None]  # So that a sample of one cloud would show.
    torch.manual_seed(3)
    found = results(fused, inputs, fused.parameters())

    error = (found[0] - plain(*inputs)).square().mean().sqrt() / found[0].std()
    assert 1e-3 < error < 0.05
    torch.manual_seed(3)
    normalise_by_rows(plain.norms, torch.randint(3 * 80 * 20, (2048,)))
    assert_alike(found, results(plain, inputs, plain.parameters()))


def test_the_global_pools_statistics_come_from_a_random_sample(on_every_cpu):
    plain, fused = plain_and_fused(models.create("fastpointnn", 5, width=1 / 16))
    x = [torch.rand(8, 128, 32) + 0.1]  # It follows a ReLU.
    torch.manual_seed(3)
    found = results(fused.global_features, x, [fused.widen.weight, *fused.widen_norm.parameters()])

    error = (found[0] - plain.global_features(*x)).square().mean().sqrt() / found[0].std()
    assert 1e-3 < error < 0.1
    torch.manual_seed(3)
    normalise_by_rows([plain.widen_norm], torch.randint(8 * 128, (512,)))
    parameters = [plain.widen.weight, *plain.widen_norm.parameters()]
    assert_alike(found, results(plain.global_features, x, parameters))


def test_the_library_that_engines_load_has_no_training_kernel():
    with pytest.raises(Error, match="no operator named GridConv"):
        native.kernel("GridConv", {})


@pytest.mark.parametrize("binary", [False, True])
def test_the_first_voxel_layer(on_every_cpu, binary):
    grid = (torch.rand(2, 1, 32, 32, 32) < 0.02).float()
    grid[0, :, :9] = 0

    def first_layer(model):
        seen = []
        model.conv1_norm.register_forward_pre_hook(lambda _, x: seen.extend(x))
        return results(lambda: (model(grid), seen[0])[1], [], [model.conv1.weight])

    assert_alike(*map(first_layer, plain_and_fused(models.create("lightnet", 3, binary))))


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("network", ["voxnetplus", "fastpointnn"])
def test_a_whole_network_points_the_same_way(network, binary, threads, monkeypatch):
    """Rounding settles ties and signs differently in the two, so they agree only closely."""
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    monkeypatch.setattr("edge3d_train.fused.edge_conv._SAMPLED_EDGES", 10**6)
    is_voxel = network == "voxnetplus"
    x = (torch.rand(4, 1, 32, 32, 32) < 0.1).float() if is_voxel else torch.rand(4, 600, 3)
    found = []
    for model in plain_and_fused(models.create(network, 5, binary, width=1 if is_voxel else 0.25)):
        for weight in model.parameters():
            if binary and weight.ndim > 1 and weight.shape[1] != 3:
                weight.data.sign_().div_(4)
        torch.manual_seed(2)
        weights = [p for p in model.parameters() if p.ndim > 1]
        found.append(results(lambda model=model: model(x), [], weights))
    for got, wanted in zip(*found, strict=True):
        assert functional.cosine_similarity(got.flatten(), wanted.flatten(), 0) > 0.99
