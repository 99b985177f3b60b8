"""Runs a classifier's or a segmenter's engine on clouds, whether it takes points or a grid."""

from collections.abc import Sequence

import numpy as np

from edge3d.errors import Error
from edge3d.io.clouds import pad_clouds, recentred
from edge3d.ops import voxelize
from edge3d.runtime.engine import Engine
from edge3d.terminal import track

_BATCH = 8
_BATCH_POINTS = 1 << 20  # Padding a batch to one huge cloud would multiply its memory.


def class_names(engine: Engine, count: int) -> list[str]:
    labels = engine.labels
    return labels if labels and len(labels) == count else [str(label) for label in range(count)]


def class_scores(engine: Engine, clouds: Sequence[np.ndarray]) -> np.ndarray:
    """[clouds, classes]"""
    port = engine.manifest.inputs[0]
    takes_any_size = port.is_cloud or len(port.shape) == 5
    is_small = max(map(len, clouds)) * _BATCH <= _BATCH_POINTS
    size = engine.largest_batch(_BATCH) if takes_any_size and is_small else 1
    starts = track(range(0, len(clouds), size), "Classifying")
    scores = [engine(as_input(engine, clouds[start : start + size])) for start in starts]
    if scores[0].ndim != 2:
        raise Error(
            f"the engine gives {engine.manifest.outputs[0]}, not class scores. Use edge3d.Engine."
        )
    return np.concatenate(scores)


def is_segmenter(engine: Engine) -> bool:
    return [port.name for port in engine.manifest.outputs] == ["labels", "scores", "nearest"]


def segment(engine: Engine, cloud: np.ndarray) -> dict[str, np.ndarray]:
    """The segmenter's outputs for one cloud."""
    outputs = engine.run({engine.manifest.inputs[0].name: as_input(engine, [cloud])})
    return {name: batch[0] for name, batch in outputs.items()}


def as_input(engine: Engine, clouds: Sequence[np.ndarray]) -> np.ndarray:
    port = engine.manifest.inputs[0]
    _, *item = port.shape
    if port.is_cloud:
        return pad_clouds([recentred(cloud) if port.is_centred else cloud for cloud in clouds])
    if len(item) == 2 and 3 in item:
        return np.stack([cloud if item[1] == 3 else cloud.T for cloud in clouds])
    if len(item) == 4 and item[0] == 1 and isinstance(item[1], int) and len(set(item[1:])) == 1:
        return voxelize(pad_clouds([recentred(cloud) for cloud in clouds]), item[1])
    raise Error(f"the engine takes {port}, not a cloud or a grid. Run it through edge3d.Engine.")


def probabilities(scores: np.ndarray) -> np.ndarray:
    """The softmax, unless the model has already applied one."""
    if np.all(scores >= 0) and np.allclose(scores.sum(-1), 1, atol=1e-3):
        return scores
    powers = np.exp(scores - scores.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)
