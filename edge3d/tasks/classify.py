"""Classification: one row of scores for each cloud."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from edge3d.errors import Error
from edge3d.manifest import UNKNOWN_BELOW
from edge3d.runtime.engine import Engine
from edge3d.tasks.feeding import as_input
from edge3d.terminal import track

UNKNOWN = "unknown"  # The label where `is_unknown`.
_CALIBRATION_BINS = 15
_BATCH = 8
_BATCH_POINTS = 1 << 20  # Padding a batch to one huge cloud would multiply its memory.


def class_scores(engine: Engine, clouds: Sequence[np.ndarray]) -> np.ndarray:
    """[clouds, classes]"""
    is_small = max(map(len, clouds)) * _BATCH <= _BATCH_POINTS
    size = engine.largest_batch(_BATCH) if is_small else 1
    inputs, scores = engine.manifest.inputs, engine.manifest.outputs[0].name
    starts = track(range(0, len(clouds), size), "Classifying")
    return np.concatenate(
        [engine.run(as_input(inputs, clouds[i : i + size]))[scores] for i in starts]
    )


def classify(engine: Engine, cloud: np.ndarray, category: str | None = None) -> dict[str, float]:
    """Each class's probability, highest first."""
    feeds = as_input(engine.manifest.inputs, [cloud], [category] if category else None)
    return ranked_classes(engine, feeds)


def ranked_classes(engine: Engine, feeds: Mapping[str, Any]) -> dict[str, float]:
    """The same, for one item in the engine's own inputs."""
    shares = probabilities(engine.run(feeds)[engine.manifest.outputs[0].name][0])
    names = engine.manifest.class_names(len(shares))
    return {names[index]: float(shares[index]) for index in np.argsort(-shares, kind="stable")}


def is_unknown(engine: Engine, shares: Mapping[str, float]) -> bool:
    """Whether what `classify` gave is too unsure for the engine to name a class."""
    return max(shares.values()) < unknown_below(engine)


def unknown_below(engine: Engine) -> float:
    return engine.manifest.settings.get(UNKNOWN_BELOW, 0.0)


def probabilities(scores: np.ndarray) -> np.ndarray:
    """The softmax, unless the model has already applied one."""
    if np.all(scores >= 0) and np.allclose(scores.sum(-1), 1, atol=1e-3):
        return scores
    powers = np.exp(scores - scores.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


@dataclass(frozen=True)
class ClassScore:
    name: str
    count: int
    accuracy: float
    f1: float


@dataclass(frozen=True)
class ClassificationScores:
    count: int
    accuracy: float
    mean_class_accuracy: float
    weighted_f1: float  # Each class weighs as much as it has clouds.
    classes: list[ClassScore]  # Those that the data has.
    confusion: list[list[int]]  # Rows are true labels, columns predictions.


def classification_scores(
    truth: np.ndarray, predicted: np.ndarray, names: Sequence[str]
) -> ClassificationScores:
    confusion = np.zeros((len(names), len(names)), np.int64)
    np.add.at(confusion, (truth, predicted), 1)
    hits, actual, claimed = confusion.diagonal(), confusion.sum(1), confusion.sum(0)
    classes = [
        ClassScore(
            names[i], int(actual[i]), hits[i] / actual[i], 2 * hits[i] / (actual[i] + claimed[i])
        )
        for i in np.flatnonzero(actual).tolist()
    ]
    return ClassificationScores(
        len(truth),
        float(hits.sum() / len(truth)),
        float(np.mean([score.accuracy for score in classes])),
        float(sum(score.f1 * score.count for score in classes) / len(truth)),
        classes,
        confusion.tolist(),
    )


def calibration_error(confidences: np.ndarray, is_right: np.ndarray) -> float:
    """The expected calibration error: the mean gap between confidence and accuracy, over answers
    grouped by their confidence."""
    bins = np.minimum(confidences * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, confidences - is_right)).sum() / len(bins))


@dataclass(frozen=True)
class Evaluation(ClassificationScores):
    """The scores count every cloud's best class, even where the engine would say "unknown"."""

    calibration_error: float
    unknown_below: float
    unknown_share: float
    known_accuracy: float | None  # On the other clouds, if there are any.


def evaluate(
    engine: Engine, clouds: Sequence[np.ndarray], truth: Sequence[str], names: Sequence[str]
) -> Evaluation:
    """By name, since the data may hold only some of the classes, and so number them differently."""
    if unknown := sorted(set(truth) - set(names)):
        raise Error(
            f"the engine does not know the classes {', '.join(unknown[:5])}. "
            f"Give data with only these: {', '.join(names)}."
        )
    scores = class_scores(engine, clouds)
    if scores.shape[1] != len(names):
        raise Error(
            f"the engine scores {scores.shape[1]} classes and the data has {len(names)}. "
            "Give the data set that it was trained on."
        )
    actual, predicted = np.array([*map(names.index, truth)]), scores.argmax(1)
    confidences, is_right = probabilities(scores).max(1).astype(float), actual == predicted
    is_known = confidences >= unknown_below(engine)
    return Evaluation(
        **vars(classification_scores(actual, predicted, names)),
        calibration_error=calibration_error(confidences, is_right),
        unknown_below=unknown_below(engine),
        unknown_share=float(np.mean(~is_known)),
        known_accuracy=float(is_right[is_known].mean()) if is_known.any() else None,
    )
