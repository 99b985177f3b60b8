import numpy as np
import onnx
import pytest
import torch
from torch import nn

import edge3d_export
from edge3d import Error
from edge3d.nn import BinaryLinear
from support import graphs, networks


@pytest.mark.parametrize("name", ["voxnet-binary", "fastpointnn-binary", "fastpointnn-seg"])
def test_the_file_is_portable(name):
    path = networks.exported(name)
    proto = onnx.load(path)
    onnx.checker.check_model(proto, full_check=True)
    assert proto.ir_version <= 9 and all(entry.version <= 20 for entry in proto.opset_import)
    ours = {node.op_type for node in proto.graph.node if node.domain}
    assert ours == {function.name for function in proto.functions}
    assert not any(map(onnx.defs.has, ours))
    assert [
        x.dim_param or x.dim_value for x in proto.graph.input[0].type.tensor_type.shape.dim
    ] == ["batch", "count", 3]
    assert b".py" not in path.read_bytes() and b"pkg.torch" not in path.read_bytes()


def test_the_model_is_left_as_it_was_and_the_batch_is_free(tmp_path):
    model = nn.Sequential(BinaryLinear(9, 4), nn.BatchNorm1d(4)).double().train()
    edge3d_export.export(model, torch.randn(1, 9), tmp_path / "model.onnx")
    assert (
        model.training
        and model[0].weight.dtype == torch.float64
        and model[1].num_batches_tracked == 0
    )
    x = np.ones((5, 9), np.float32)
    np.testing.assert_allclose(
        graphs.run_stock(onnx.load(tmp_path / "model.onnx"), x)[0],
        networks.in_float64(model, x),
        atol=1e-5,
    )


class Noisy(nn.Module):
    def forward(self, x):
        return x + torch.rand_like(x)


class Branching(nn.Module):
    def forward(self, x):
        return x if x.sum() > 0 else -x


@pytest.mark.parametrize(
    ("model", "message"),
    [(Noisy(), "another result each time"), (Branching(), "cannot export")],
)
def test_a_failed_export_leaves_the_earlier_file(tmp_path, model, message):
    path = tmp_path / "model.onnx"
    path.write_text("earlier")
    with pytest.raises(Error, match=message):
        edge3d_export.export(model, torch.ones(2, 3), path)
    assert path.read_text() == "earlier"
