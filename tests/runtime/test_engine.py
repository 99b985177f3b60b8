import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
import torch

import edge3d
from edge3d import Engine, Error, backends, pretrained
from edge3d.compiler import build as builder
from support import graphs, networks


@pytest.fixture(scope="module", params=backends.CPU_NAMES)
def plan(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("engine") / "engine.plan"
    edge3d.build("voxnet-binary-modelnet10", path, int1=True, backend=request.param)
    return path


@pytest.fixture
def engine(plan):
    return Engine(plan)


def test_every_form_of_a_cloud_gives_the_same_scores(engine):
    x = networks.objects(500)
    expected = engine(x)
    wide = np.concatenate([x, x], 2)
    for form in (
        x.astype(float),
        x.tolist(),
        [x[0]],
        torch.tensor(x),
        wide[..., :3],
        np.asfortranarray(x),
    ):
        np.testing.assert_array_equal(engine(form), expected)
    np.testing.assert_array_equal(engine.run({"points": x})["scores"], expected)


def test_a_list_of_clouds_of_any_sizes_is_one_batch(engine):
    clouds = [networks.objects(count, seed=count)[0] for count in (13, 900, 200)]
    np.testing.assert_array_equal(engine(clouds), [engine(cloud[None])[0] for cloud in clouds])


def test_map_coordinates_in_float64_lose_nothing(engine):
    cloud = np.round(networks.objects(3000).astype(float) * 1024) / 1024
    far = cloud + np.array([665_187, 5_648_349, 241])
    padded = np.concatenate([far, [[[np.nan, 0, 0], [np.inf, 0, 0]]]], 1)
    for form in (far, padded, [far[0]]):
        np.testing.assert_array_equal(engine(form), engine(cloud))
    with pytest.raises(Error, match="float32 has rounded its shape away"):
        engine(far.astype(np.float32))


def test_stray_points_change_nothing(engine):
    cloud = networks.objects(1000)
    strays = np.float32([[[40, 0, 0], [0, 0, -7], [3e5, 1, 1]]])
    np.testing.assert_array_equal(engine(np.concatenate([strays, cloud], 1)), engine(cloud))


def test_a_cloud_in_other_units_misses_a_fixed_grid_and_is_refused():
    engine = graphs.engine_of(onnx.load(pretrained.path_of("voxnet-binary-sydney")), int1=True)
    car = networks.objects(400)[0] * 3
    scores = engine([car, np.concatenate([car, [[900, 0, 0]]]), car * 3])
    np.testing.assert_array_equal(scores[0], scores[1])
    for units in (100, 1000):
        with pytest.raises(Error, match=r"cloud 1 mostly misses .* millimetres"):
            engine([car, car * units])


@pytest.mark.parametrize("threads", [1, 2])
def test_eight_threads_give_the_single_thread_results(plan, threads):
    engine = Engine(plan, threads)
    frames = [networks.objects(*[100 + 30 * i] * (1 + i % 4), seed=i) for i in range(40)]
    expected = list(map(Engine(plan), frames))
    with ThreadPoolExecutor(8) as pool:
        for actual, wanted in zip(pool.map(engine, frames * 10), expected * 10, strict=True):
            np.testing.assert_array_equal(actual, wanted)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (np.zeros((5, 3)), r"pass x\[None\]"),
        (np.zeros((1, 5, 4), np.float32), r"takes points: float32 \[batch, count, 3\]"),
        (np.zeros((1, 0, 3), np.float32), "is empty"),
        (np.full((1, 5, 3), np.nan), "cloud 0 has no finite point"),
        ([np.ones((2, 3)), np.full((1, 3), np.inf)], "cloud 1 has no finite point"),
        (np.zeros((1, 5, 3), complex), "must be float32, not complex128"),
        ("cloud.ply", "must be float32"),
        ([], "must be an array of numbers"),
    ],
)
def test_bad_inputs(engine, value, message):
    with pytest.raises(Error, match=message):
        engine(value)


def test_bad_names_and_threads(engine, plan):
    with pytest.raises(Error, match="exactly these inputs: points"):
        engine.run({"xyz": networks.objects(9)})
    with pytest.raises(Error, match="threads must be"):
        Engine(plan, threads=0)


def test_any_damage_is_detected(plan, tmp_path):
    data, copy = plan.read_bytes(), tmp_path / "copy.plan"
    for position in np.random.default_rng(0).integers(len(data), size=40).tolist() + list(
        range(-900, 0, 23)
    ):
        flipped = bytearray(data)
        flipped[position] ^= 4
        for damaged in (flipped, data[:position], data + b"\0"):
            copy.write_bytes(damaged)
            with pytest.raises(Error, match=r"damaged|not a whole"):
                Engine(copy)


def test_one_file_is_enough_and_needs_neither_torch_nor_onnx(plan, tmp_path):
    program = (
        "import sys; sys.modules.update(torch=None, onnx=None, onnx_ir=None)\n"
        "import edge3d; engine = edge3d.Engine('moved.plan')\n"
        "print(engine.labels[0], engine([[[0., 0, 0], [1, 1, 1]]]).shape)"
    )
    shutil.copy(plan, tmp_path / "moved.plan")
    assert (
        subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path)
        == b"bathtub (1, 10)\n"
    )


def test_an_engine_that_differs_from_its_model_is_not_saved(tmp_path, monkeypatch):
    def lower_wrongly(proto, target, **options):
        wrong = type(proto).FromString(proto.SerializeToString())
        weights = next(x for x in wrong.graph.initializer if "conv2" in x.name)
        weights.raw_data = bytes([weights.raw_data[0] ^ 255]) + weights.raw_data[1:]
        return real_lower(wrong, target, **options)

    real_lower = builder.lower
    monkeypatch.setattr(builder, "lower", lower_wrongly)
    path = tmp_path / "engine.plan"
    path.write_text("earlier")
    with pytest.raises(Error, match="differs from the model"):
        edge3d.build("voxnet-binary-modelnet10", path, int1=True)
    assert path.read_text() == "earlier"


def test_telemetry_is_off_before_onnx_runtime_starts_and_nothing_is_stored(plan, tmp_path):
    program = f"""
import os, sys

class Watch:
    def find_spec(self, name, *_):
        assert name != "onnxruntime" or os.environ["ORT_DISABLE_TELEMETRY"] == "1"

sys.meta_path.insert(0, Watch())
import edge3d
edge3d.Engine({str(plan)!r})([[[0., 0, 0], [1, 1, 1]]])
"""
    environment = {k: x for k, x in os.environ.items() if not k.startswith(("ORT_", "XDG_"))}
    subprocess.run(
        [sys.executable, "-c", program], env=environment | {"HOME": tmp_path}, check=True
    )
    assert not list(tmp_path.iterdir())
