"""A tiny segmenter as other people write them: channel-first, with a field and a category."""

import dataclasses
from pathlib import Path

import numpy as np

from edge3d import backends
from edge3d.backends.base import ShapeRange
from edge3d.manifest import with_meanings
from edge3d.runtime.engine import Engine
from support import graphs

PARTS = 5
CATEGORIES = ["chair", "mug", "lamp"]
_WEIGHTS = np.random.default_rng(1).standard_normal((PARTS, 4))
_BIASES = np.random.default_rng(2).standard_normal((len(CATEGORIES), PARTS))


def point_scores(cloud, category):
    return cloud @ _WEIGHTS.T + (_BIASES[category] if category >= 0 else 0)


def _plan(one_hot):
    kind, hot = "int64[batch, 1]", "hot = Equal(category, all) row = Cast<to = 1>(hot)"
    if one_hot:
        kind, hot = "float[batch, 3]", "row = Identity(category)"
    model = graphs.from_text(
        f"""net (float[batch, 4, count] points, {kind} category)
                => (float[batch, 5, count] scores) {{
            {hot}
            bias = MatMul(row, biases)
            column = Unsqueeze(bias, last)
            own = Conv(points, weights)
            scores = Add(own, column)
        }}""",
        weights=_WEIGHTS[..., None],
        biases=_BIASES,
        last=[2],
        all=np.arange(3),
    )
    manifest = graphs.engine_of(model).manifest
    inputs = with_meanings(
        manifest.inputs,
        {"points": ["x", "y", "z", "intensity"]},
        {"category": CATEGORIES},
        {"category": -1},
    )
    manifest = dataclasses.replace(manifest, inputs=inputs, task="segment")
    lowered = graphs.lower(model, backend="onnxruntime").model
    return backends.named("onnxruntime").build(lowered, manifest, ShapeRange())


def segmenter(one_hot=False):
    return Engine.from_plan(_plan(one_hot))


def saved_segmenter(path, one_hot=False):
    backends.named("onnxruntime").save(_plan(one_hot), Path(path))
    return path
