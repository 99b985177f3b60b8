"""The C++ engine against Python's, on boxes, fields, categories and tensors of every type."""

import json
import subprocess

import numpy as np
import onnx
import pytest
from onnx.helper import np_dtype_to_tensor_dtype, tensor_dtype_to_np_dtype

import edge3d
from edge3d import pretrained
from edge3d.checking.street import street
from edge3d.tasks.classify import classify
from support import graphs, stated_models

pytestmark = pytest.mark.xdist_group("embedding")

CLOUDS = np.random.default_rng(0).integers(256, size=(2, 60, 4)) / np.float32(255)
CLOUDS = CLOUDS.astype(np.float32)


@pytest.fixture
def probe(programs, tmp_path):
    """Takes (cloud, category) pairs, or arrays by name. With `fails`, it gives the message."""

    def run(plan, *clouds, scale=1 / 255, fails=False, **tensors):
        arguments = ["clouds" if clouds else "tensors"]
        for index, (cloud, category) in enumerate(clouds):
            levels = np.round(np.nan_to_num(cloud[:, -1]) * 255).clip(0, 255)
            np.rec.fromarrays([*cloud.T[:3], levels], formats="f4,f4,f4,u1").tofile(
                tmp_path / str(index)
            )
            arguments += [tmp_path / str(index), category, str(scale)]
        for name, x in tensors.items():
            x.tofile(tmp_path / name)
            code, shape = np_dtype_to_tensor_dtype(x.dtype), "x".join(map(str, x.shape))
            arguments += [tmp_path / name, name, str(code), shape]
        done = subprocess.run(
            [programs / "probe", plan, *arguments], capture_output=True, text=True
        )
        assert done.returncode == fails, done.stderr
        if fails:
            return done.stderr
        seen = json.loads(done.stdout)
        assert seen["allocations"] == 0
        for key in [key for key in seen if key.startswith("output ")]:
            code, shape, digits = seen[key].values()
            values = np.frombuffer(bytes.fromhex(digits), tensor_dtype_to_np_dtype(code))
            seen[key] = values.reshape(shape)
        return seen

    return run


def assert_matches(seen, expected):
    for name, values in expected.items():
        assert seen[f"output {name}"].dtype == values.dtype
        np.testing.assert_allclose(seen[f"output {name}"].astype(float), values, atol=1e-5)


def test_the_detector_lists_pythons_boxes(probe, tmp_path):
    plan = graphs.saved_plan(
        onnx.load(pretrained.path_of("bevnet-binary-kitti")), tmp_path, "native", int1=True
    )
    sweeps = [street(n, np.random.default_rng(n))[0].astype(np.float32) for n in (9000, 12_000)]
    sweeps.insert(1, sweeps[0][:0])
    expected = edge3d.Engine(plan).run({"points": sweeps})
    seen = probe(plan, *((sweep, "") for sweep in sweeps))
    assert_matches(seen, expected)
    used = expected["scores"] > 0
    rows = [np.nonzero(used)[0], *(expected[x][used] for x in ("boxes", "scores", "labels"))]
    assert set(rows[0]) == {0, 2}
    np.testing.assert_allclose(seen["boxes"], np.column_stack(rows), atol=1e-5)


@pytest.mark.parametrize("one_hot", [False, True])
def test_a_channel_first_segmenter_with_a_field_and_a_category(probe, tmp_path, one_hot):
    plan = stated_models.saved_segmenter(tmp_path / "engine.plan", one_hot)
    engine, points = edge3d.Engine(plan), CLOUDS.transpose(0, 2, 1)
    expected = engine.run({"points": points, "category": [1, -1]})
    assert_matches(probe(plan, (CLOUDS[0], "mug"), (CLOUDS[1], "")), expected)
    category = np.float32([[0, 1, 0], [0, 0, 0]]) if one_hot else np.int64([[1], [-1]])
    assert_matches(probe(plan, category=category, points=points), expected)
    assert_matches(probe(plan, points=points), engine.run({"points": points}))


def test_wrong_inputs_are_messages(probe, tmp_path):
    plan, points = stated_models.saved_segmenter(tmp_path / "engine.plan"), CLOUDS.swapaxes(1, 2)
    assert "one of: chair, mug, lamp" in probe(plan, (CLOUDS[0], "sofa"), fails=True)
    assert "Set the field's scale" in probe(plan, (CLOUDS[0], ""), scale=1, fails=True)
    for tensors, message in [
        ({"points": points, "category": np.int64([[0], [3]])}, "has no category 3"),
        ({"points": points, "categroy": np.int64([[0], [1]])}, "has no input categroy"),
        ({"category": np.int64([[0]])}, "needs its input points"),
        ({"points": CLOUDS}, "as ?x4x?, not 2x60x4"),
        ({"points": points[..., :0]}, "is empty"),
        ({"points": points.astype(float)}, "must be float32, not float64"),
        ({"points": np.where(points > 0.9, np.nan, points)}, "does not ignore"),
    ]:
        assert message in probe(plan, fails=True, **tensors)


def test_tensors_of_every_type(probe, tmp_path):
    kinds = ["float32", "float64", "float16", "bool"]
    kinds += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
    spelled = {x: {"float32": "float", "float64": "double"}.get(x, x) for x in kinds}
    inputs = ", ".join(f"{spelled[x]}[n, 2] in_{x}" for x in kinds)
    outputs = ", ".join(f"{spelled[x]}[2, n] out_{x}" for x in kinds)
    body = " ".join(f"out_{x} = Transpose(in_{x})" for x in kinds)
    plan = graphs.saved_plan(
        graphs.from_text(f"net ({inputs}) => ({outputs}) {{ {body} }}"), tmp_path
    )
    tensors = {x: np.arange(6).reshape(3, 2).astype(x) for x in kinds}
    seen = probe(plan, **{f"in_{name}": x for name, x in tensors.items()})
    assert_matches(seen, {f"out_{name}": x.T for name, x in tensors.items()})


def test_confidence_and_unknown(probe, tmp_path):
    model = onnx.load(pretrained.path_of("lightnet-binary-modelnet10"))
    cloud = CLOUDS[0, :, :3]
    best = max(classify(graphs.engine_of(model, int1=True), cloud).values())
    for margin in (-0.01, 0.01):
        settings = {"edge3d.settings": json.dumps({"unknown_below": best + margin})}
        onnx.helper.set_model_props(model, settings)
        seen = probe(graphs.saved_plan(model, tmp_path, int1=True), (cloud, ""))
        assert (seen["confidence"], seen["is_unknown"]) == (pytest.approx(best, 1e-4), margin > 0)
