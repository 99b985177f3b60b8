"""Ways in which an engine could be wrong, and small models that round in different ways."""

import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
from onnxruntime import quantization

from support import graphs


def _at(scores, index, change):
    scores = scores.copy()
    scores[index] = change(scores[index])
    return scores


def _if(condition, run, x):
    return run(x) * np.float32(1.02 if condition else 1)


def _stale():
    last = {}

    def run_with(run, x):
        scores = run(x)
        before, last[scores.shape] = last.get(scores.shape, scores), scores
        return before

    return run_with


def _has_duplicates(x):
    return len(np.unique(x[0], axis=0)) < 0.6 * x.shape[1] and x[0, -1].any()


_ALL = slice(None)

# Each takes the sound engine's function and its points [B, N, 3], and gives wrong scores.
FAULTS = {
    "NaN past the second row": lambda run, x: _at(run(x), slice(2, None), lambda y: np.nan),
    "NaN in the last row of 32": lambda run, x: _at(run(x), slice(31, None), lambda y: np.nan),
    "NaN in one channel": lambda run, x: _at(run(x), (_ALL, 1), lambda y: np.nan),
    "infinity in one score": lambda run, x: _at(run(x), (0, 0), lambda y: np.inf),
    "all 2% high": lambda run, x: run(x) * np.float32(1.02),
    "all 2% low": lambda run, x: run(x) * np.float32(0.98),
    "shifted by 2% of the range": lambda run, x: (y := run(x)) + 0.02 * np.abs(y).max(),
    "one channel inverted": lambda run, x: _at(run(x), (_ALL, 2), np.negative),
    "one channel zero": lambda run, x: _at(run(x), (_ALL, 3), np.zeros_like),
    "two channels swapped": lambda run, x: _at(run(x), (_ALL, slice(2)), np.fliplr),
    "channels rotated": lambda run, x: np.roll(run(x), 1, 1),
    "negative scores clipped": lambda run, x: run(x).clip(0),
    "a softmax too many": lambda run, x: np.exp(-np.abs(run(x))),
    "all zero": lambda run, x: np.zeros_like(run(x)),
    "the last call's result": _stale(),
    "a channel missing": lambda run, x: run(x)[:, :-1],
    "an axis too many": lambda run, x: run(x)[..., None],
    "one row for any batch": lambda run, x: run(x)[:1],
    "the first row for every item": lambda run, x: run(x)[:1].repeat(len(x), 0),
    "rows reversed": lambda run, x: run(x)[::-1],
    "rows past 16 zero": lambda run, x: _at(run(x), slice(16, None), np.zeros_like),
    "row 8 repeats row 7": lambda run, x: run(x)[np.where((i := np.arange(len(x))) == 8, 7, i)],
    "batches 2% off": lambda run, x: _if(len(x) > 1, run, x),
    "odd batches 2% off": lambda run, x: _if(len(x) > 1 and len(x) % 2, run, x),
    "items leak into each other": lambda run, x: 0.95 * (y := run(x)) + 0.05 * y.mean(0),
    "x and y swapped": lambda run, x: run(x[..., [1, 0, 2]]),
    "z mirrored": lambda run, x: run(x * np.float32([1, 1, -1])),
    "points past 2048 ignored": lambda run, x: run(x[:, :2048]),
    "half the points ignored": lambda run, x: run(x[:, ::2]),
    "small clouds 2% off": lambda run, x: _if(x.shape[1] < 100, run, x),
    "coordinates clipped at 100": lambda run, x: run(x.clip(-100, 100)),
    "clouds far from the origin 2% off": lambda run, x: _if(np.nanmax(np.abs(x)) > 3, run, x),
    "duplicates 2% off": lambda run, x: _if(_has_duplicates(x), run, x),
    "zero padding 2% off": lambda run, x: _if(not x[0, -1].any(), run, x),
}


def faulty(engine, fault):
    """Stands in for `engine`."""
    (given,), (made,) = engine.manifest.inputs, engine.manifest.outputs
    return SimpleNamespace(
        manifest=engine.manifest,
        runner=engine.runner,
        nearest_batch=engine.nearest_batch,
        run=lambda feeds: {made.name: FAULTS[fault](engine, feeds[given.name])},
    )


def _point_net(middle, **constants):
    rng = np.random.default_rng(0)
    return graphs.from_text(
        f"""g (float[B, N, 3] x) => (float[B, 8] y) {{
            product = MatMul (x, w1)
            scaled = Mul (product, gamma)
            features = Add (scaled, beta)
            {middle}
            mixed = MatMul (activations, w2)
            pooled = ReduceMean <keepdims = 0> (mixed, rows)
            y = MatMul (pooled, w3)
        }}""",
        w1=rng.normal(size=(3, 32)),
        gamma=rng.normal(size=32),
        beta=rng.normal(size=32) / 4,
        w2=rng.choice([-1.0, 1.0], (32, 16)),
        w3=rng.normal(size=(16, 8)),
        rows=[1],
        **constants,
    )


def smooth_model():
    return _point_net("activations = Relu (features)")


def sign_model():
    """A float layer feeds a sign, and every flip shows in the result."""
    sign = "is_plus = GreaterOrEqual (features, zero) activations = Where (is_plus, plus, minus)"
    return _point_net(sign, zero=0.0, plus=1.0, minus=-1.0)


def quantized(model):
    with tempfile.TemporaryDirectory() as folder:
        quantization.quantize_dynamic(model, path := Path(folder, "int8.onnx"))
        return onnx.load(path)
