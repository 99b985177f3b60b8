import functools

import numpy as np
import onnx
import pytest

import edge3d
from edge3d import pretrained
from edge3d.checking.cases import Case
from edge3d.checking.compare import FLOAT32, NOTHING_CHECKED, Judge
from edge3d.checking.reference import Reference
from edge3d.checking.verify import verify
from support import graphs, planted_faults

MODELS = {
    "voxels": lambda: onnx.load(pretrained.path_of("lightnet-binary-modelnet10")),
    "smooth": planted_faults.smooth_model,
    "signs": planted_faults.sign_model,
    "quantized": lambda: planted_faults.quantized(planted_faults.smooth_model()),
}


@functools.cache
def built(name):
    model = MODELS[name]()
    return graphs.engine_of(model, int1=name in ("voxels", "signs")), Reference(model)


@pytest.mark.parametrize("name", MODELS)
def test_sound_engines_pass_on_every_seed(name):
    checks = [verify(*built(name), seed=seed) for seed in range(4)]
    assert [check.fault for check in checks] == [None] * 4
    assert verify(*built(name), seed=3) == checks[3]


@pytest.mark.parametrize("name", MODELS)
def test_every_planted_fault_is_caught(name):
    engine, reference = built(name)
    missed = [
        fault
        for seed, fault in enumerate(planted_faults.FAULTS)
        if verify(planted_faults.faulty(engine, fault), reference, seed=seed).passed
    ]
    assert missed == []


def _two_signs():
    """Each output is 1 or 100 as its input is below a tenth or not."""
    return graphs.from_text(
        """g (float[1, 2] x) => (float[1, 2] y) {
            margin = Sub (x, tenth)
            is_plus = GreaterOrEqual (margin, zero)
            y = Where (is_plus, high, low)
        }""",
        tenth=0.1,
        zero=0.0,
        high=100.0,
        low=1.0,
    )


@pytest.mark.parametrize(
    ("x", "result", "is_excused"),
    [
        ([0.1, 0.7], [1, 100], True),
        ([0.1, 0.7], [100, 1], False),  # A near tie does not excuse another sign,
        ([0.1, 0.7], [50, 100], False),  # or a result that no flip gives.
        ([0.1001, 0.7], [1, 100], False),
    ],
)
def test_only_the_flip_of_a_near_tie_is_excused(x, result, is_excused):
    reference = Reference(_two_signs())
    judge, feeds = Judge(reference, reference, FLOAT32), {"x": np.float32([x])}
    assert judge.weigh("it", feeds, [np.float32([result])], reference(feeds)) == is_excused
    assert (judge.fault is None) == is_excused


@pytest.mark.parametrize(("gap", "passes"), [(0.0, False), (2e-8, True), (1e-3, False)])
def test_a_label_may_differ_only_where_scores_tie_by_rounding(gap, passes):
    model = graphs.from_text(
        """g (float[1, 50, 2] x) => (int64[1, 50] labels) {
            scores = Mul (x, third)
            labels = ArgMax <axis = 2, keepdims = 0> (scores)
        }""",
        third=1 / 3,
    )
    x = np.random.default_rng(0).random((1, 50, 2), np.float32)
    x[0, 0] = 0.1 + gap, 0.1
    reference = Reference(model)
    (labels,) = reference({"x": x})
    judge = Judge(reference, reference, FLOAT32)
    judge.try_cases(lambda _: [labels ^ (np.arange(50) == 0)], [Case("it", lambda _: {"x": x})])
    assert (judge.fault is None) == passes


def test_a_check_on_constant_outputs_says_so_and_real_inputs_mend_it(tmp_path):
    graph = "g (float[B, 4] x) => (float[B, 4] y) { above = Sub (x, level) y = Relu (above) }"
    onnx.save(graphs.from_text(graph, level=1e6), model := tmp_path / "model.onnx")
    with pytest.raises(edge3d.Error, match=NOTHING_CHECKED):
        edge3d.build(model, tmp_path / "engine.plan")
    np.savez(tmp_path / "real.npz", x=np.full((2, 4), 2e6))
    assert edge3d.build(model, tmp_path / "engine.plan", inputs=tmp_path).check.passed
    np.savez(tmp_path / "real.npz", points=np.ones(3))
    with pytest.raises(edge3d.Error, match=r"must hold these arrays: x: float32 \[B, 4\]"):
        edge3d.build(model, tmp_path / "engine.plan", inputs=tmp_path)


def test_a_fault_that_only_the_users_cloud_shows_is_caught_and_named(tmp_path):
    engine, reference = built("smooth")
    np.savetxt(scan := tmp_path / "scan.xyz", np.random.default_rng(0).random((777, 3)))
    wrong = planted_faults.faulty(engine, "all zero")
    wrong.run = lambda feeds: {"y": engine(feeds["x"]) * (1 + (feeds["x"].shape[1] == 777))}
    assert verify(wrong, reference).passed
    assert f"on {scan}, output 0 is off" in verify(wrong, reference, inputs=tmp_path).fault


def test_a_random_model_is_not_excused():
    graph = "g (float[B, 9] x) => (float[B, 9] y) { r = RandomUniformLike (x) y = Add (x, r) }"
    reference = Reference(graphs.from_text(graph))
    judge = Judge(reference, reference, FLOAT32)
    judge.try_cases(reference, [Case("it", lambda rng: {"x": rng.random((1, 9), np.float32)})])
    assert "another result each time" in judge.fault


def test_a_grid_that_goes_straight_into_a_sign_is_really_checked():
    model = graphs.from_text(
        """g (float[1, 1, 4, 4, 4] x) => (float[1, 1, 4, 4, 4] y) {
            is_plus = GreaterOrEqual (x, zero)
            y = Cast <to = 1> (is_plus)
        }""",
        zero=0.0,
    )
    assert verify(graphs.engine_of(model), Reference(model)).passed
