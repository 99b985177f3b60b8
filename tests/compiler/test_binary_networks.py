import shutil

import numpy as np
import onnx
import pytest
import torch

import edge3d
from edge3d import ops
from support import binary_models, graphs, networks


@pytest.fixture
def built(tmp_path):
    def built(path, **options):
        report = edge3d.build(path, tmp_path / "engine.plan", backend="onnxruntime", **options)
        return edge3d.Engine(tmp_path / "engine.plan"), [layer.is_packed for layer in report.layers]

    return built


def test_the_finn_file_gives_its_shipped_labels(shared, built):
    folder = shared / "models/finn_tfc"
    engine, packed = built(folder / "model.onnx", int1=True)
    labels = [engine(digit.reshape(1, 1, 28, 28)).item() for digit in np.load(folder / "input.npy")]
    assert (labels, packed) == (
        np.load(folder / "expected_output.npy").ravel().tolist(),
        [True] * 4,
    )


@pytest.mark.parametrize(("name", "int1"), [("TFC_1W1A", True), ("TFC_1W2A", False)])
def test_qonnx_files_match_qonnxs_executor(shared, built, name, int1):
    pytest.importorskip("qonnx")
    from qonnx.core.modelwrapper import ModelWrapper
    from qonnx.core.onnx_exec import execute_onnx
    from qonnx.util.cleanup import cleanup_model

    path = shared / f"models/qonnx_tfc/{name}.onnx"
    engine, packed = built(path, int1=int1)
    assert packed == [int1] * 4
    reference = cleanup_model(ModelWrapper(str(path)))
    digits = np.load(shared / "models/finn_tfc/input.npy").reshape(4, 1, 1, 28, 28) / np.float32(
        255
    )
    for x in [*digits, np.full_like(digits[0], 0.5)]:
        np.testing.assert_allclose(
            engine(x), execute_onnx(reference, {"global_in": x})["global_out"], atol=1e-5
        )


def test_two_bit_activations_are_refused_for_int1_with_the_reason(shared, built):
    with pytest.raises(edge3d.Error, match="its input takes more than two values"):
        built(shared / "models/qonnx_tfc/TFC_1W2A.onnx", int1=True)


def test_external_data(shared, built, tmp_path):
    path, x = shared / "models/pointnet/pointnet.onnx", networks.objects(2048)
    np.testing.assert_allclose(
        built(path)[0](x), graphs.run_stock(onnx.load(path), x)[0], atol=1e-5
    )
    with pytest.raises(edge3d.Error, match="Keep its data file beside it"):
        built(shutil.copy(path, tmp_path))


@pytest.mark.parametrize("location", ["../weights", "link", "absolute"])
def test_external_data_cannot_leave_the_models_folder(built, tmp_path, location):
    proto = graphs.from_text(
        "g (float[1, 2] x) => (float[1, 2] y) { y = Add (x, w) }", w=np.ones(2)
    )
    (tmp_path / "weights").write_bytes(proto.graph.initializer[0].raw_data)
    (folder := tmp_path / "model").mkdir()
    (folder / "link").symlink_to(tmp_path / "weights")
    location = str(tmp_path / "weights") if location == "absolute" else location
    weights = proto.graph.initializer[0]
    weights.ClearField("raw_data")
    weights.data_location = onnx.TensorProto.EXTERNAL
    weights.external_data.add(key="location", value=location)
    (folder / "model.onnx").write_bytes(proto.SerializeToString())
    with pytest.raises(edge3d.Error, match="cannot read the weights"):
        built(folder / "model.onnx")


@torch.no_grad()
def test_a_brevitas_3d_cnn(built, tmp_path):
    pytest.importorskip("brevitas")
    grids = torch.from_numpy(ops.voxelize(networks.objects(*[3000] * 6)))
    torch.manual_seed(0)
    model = networks.calibrated(binary_models.brevitas_cnn(), grids)
    binary_models.export_brevitas(model, grids[:1], tmp_path / "model.onnx")
    engine, packed = built(tmp_path / "model.onnx", int1=True)
    assert packed == [True] * 4
    np.testing.assert_allclose([engine(x[None])[0] for x in grids], model(grids), atol=1e-4)
    assert len(np.unique(model(grids), axis=0)) > 1


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("dynamo", [False, True])
@torch.no_grad()
def test_a_binary_resnet18_from_either_exporter(built, tmp_path, dynamo):
    torch.manual_seed(0)
    images = torch.randn(4, 3, 64, 64)
    model = networks.calibrated(binary_models.resnet18(width=16), images)
    torch.onnx.export(model, (images[:1],), tmp_path / "model.onnx", dynamo=dynamo, verbose=False)
    engine, packed = built(tmp_path / "model.onnx", int1=True)
    assert (sum(packed), len(packed)) == (16, 21)
    # Float shortcuts feed these signs, so rounding may flip a bit in one image.
    errors = np.abs([engine(x[None])[0] for x in images] - model(images).numpy()).max(1)
    assert np.median(errors) < 1e-4
