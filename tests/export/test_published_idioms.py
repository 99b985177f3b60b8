"""What published point networks do that a plain export cannot follow."""

import sys

import numpy as np
import onnx
import pytest
import torch
from torch import nn

import edge3d
import edge3d_export
from edge3d_export.check import run_torch
from edge3d_export.portable_calls import PortableCalls
from edge3d_export.user_model import load_model
from support import graphs, published_idioms
from support.graphs import lower


def matches_torch(proto, model, x):
    with torch.no_grad(), PortableCalls():
        expected = torch.utils._pytree.tree_leaves(model(x))
    given = next(iter(x.values())) if isinstance(x, dict) else x
    engine = graphs.engine_of(proto)
    for actual, wanted in zip(
        engine.run({engine.manifest.inputs[0].name: given}).values(), expected, strict=True
    ):
        np.testing.assert_allclose(actual, wanted, atol=1e-4 * wanted.abs().max())
    return set(graphs.operators(lower(proto).model))


def test_dicts_an_extension_and_samples_that_follow_the_count(tmp_path):
    torch.manual_seed(0)
    model, path = published_idioms.Strided(), tmp_path / "model.onnx"
    report = edge3d_export.export(model, {"cloud": torch.rand(1, 64, 4)}, path, task="segment")
    assert [str(x) for x in report.inputs] == ["cloud: float32 [batch, count, 4]"]
    proto = onnx.load(path)
    assert [x.name for x in proto.graph.output] == ["scores", "centres"]
    operators = matches_torch(proto, model, {"cloud": torch.rand(2, 103, 4)})
    assert operators >= {"StridedSample", "FusedEdgeConv", "NearestNeighbors", "BlendRows"}
    assert not operators & {"TopK", "Conv", "GatherElements", "MaxPool"}


def test_ties_among_whole_colours_are_no_difference(tmp_path):
    class Net(nn.Module):
        def forward(self, cloud):
            nearest = (cloud[:, 3, :, None] - cloud[:, 3, None]).abs().topk(5, largest=False)
            return cloud[:, 0].gather(1, nearest.indices.flatten(1))

    assert edge3d_export.export(Net(), torch.rand(1, 9, 300), tmp_path / "m.onnx").check.is_exact


def test_a_model_that_makes_tensors_is_still_run_in_float64():
    class Net(nn.Module):
        def forward(self, x):
            gaps = torch.ones(3)
            gaps[x > 0] = (x + 1e-10)[x > 0]
            return (gaps,)

    assert (run_torch(Net(), [torch.ones(3)], torch.float64)[0] > 1).all()
    assert torch.get_default_dtype() == torch.float32


def test_a_branch_on_values_is_named_by_its_line(tmp_path, capsys):
    class Net(nn.Module):
        def forward(self, x):
            return x if x.max() > 1 else -x

    with pytest.raises(edge3d.Error, match=r"branches .* at .*test_published_idioms.py:\d+"):
        edge3d_export.export(Net(), torch.rand(2, 5), tmp_path / "model.onnx")
    assert not capsys.readouterr().err


def test_a_tensors_data_is_no_constant(tmp_path):
    class Net(nn.Linear):
        def forward(self, x):
            self.bias.original = self.bias.data.clone()
            return super().forward(x.data)

    assert edge3d_export.export(Net(5, 3), torch.rand(2, 5), tmp_path / "model.onnx").check.passed


def test_a_tensor_under_two_keys_has_both_names(tmp_path):
    class Net(nn.Module):
        def forward(self, x):
            return {"first": (y := x.relu()), "second": y, "input": x}

    edge3d_export.export(Net(), torch.rand(2, 5), tmp_path / "model.onnx")
    names = [x.name for x in onnx.load(tmp_path / "model.onnx").graph.output]
    assert names == ["first", "second", "input_out"]


def test_a_shuffle_attention_and_a_repeated_feature(tmp_path):
    torch.manual_seed(0)
    model, path = published_idioms.Attentive(), tmp_path / "model.onnx"
    report = edge3d_export.export(model, torch.rand(1, 50, 6), path)
    assert report.swapped == ["torch.randperm"] and not report.fixed_axes
    operators = matches_torch(onnx.load(path), model, torch.rand(2, 77, 6))
    assert "AttentivePool" in operators
    assert not operators & {"Conv", "ConvTranspose", "GatherElements", "Tile"}


@pytest.mark.parametrize("count", [10, 1000, 40960])
def test_the_fixed_shuffle_spreads_any_first_part_evenly(count):
    with PortableCalls():
        order = torch.randperm(count)
    assert order.sort().values.tolist() == list(range(count))
    assert order[: count // 4].sort().values.diff().max() <= 8


class Sampling(torch.autograd.Function):
    @staticmethod
    def forward(context, xyz, npoint, marks_taken):
        taken = np.zeros((len(xyz), npoint), np.int64)
        for cloud, row in zip(xyz.numpy(), taken, strict=True):
            gaps = np.full(len(cloud), np.inf)
            for i in range(1, npoint):
                gaps = np.minimum(gaps, np.square(cloud - cloud[row[i - 1]]).sum(1))
                gaps[row[i - 1]] = -marks_taken
                row[i] = gaps.argmax()
        return torch.from_numpy(taken)


farthest_point_sample = Sampling.apply


@pytest.mark.parametrize(("marks_taken", "expected"), [(False, [0, 1, 0, 0]), (True, [0, 1, 2, 3])])
def test_an_autograd_function_is_swapped_and_keeps_its_way_with_copies(
    tmp_path, marks_taken, expected
):
    class Net(nn.Module):
        def forward(self, xyz):
            return farthest_point_sample(xyz, 4, marks_taken)

    edge3d_export.export(Net(), torch.rand(1, 200, 3), tmp_path / "model.onnx")
    pairs = np.tile(np.eye(2, 3, dtype=np.float32), (1, 3, 1))
    assert graphs.engine_of(onnx.load(tmp_path / "model.onnx"))(pairs).tolist() == [expected]


@pytest.mark.parametrize(
    "imports",
    ["from gadget.parts import make", "from .parts import make", "from parts import make"],
)
def test_a_file_may_be_named_like_its_package(tmp_path, monkeypatch, imports):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "gadget").mkdir()
    (tmp_path / "gadget/parts.py").write_text("from torch.nn import ReLU as make")
    (tmp_path / "gadget/gadget.py").write_text(imports)
    try:
        assert isinstance(load_model(f"{tmp_path}/gadget/gadget.py:make", None), nn.ReLU)
    finally:
        for name in [x for x in sys.modules if x.split(".")[0] in ("gadget", "parts")]:
            del sys.modules[name]
