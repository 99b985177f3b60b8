"""What a real sensor does to a clean cloud of one object, [N, 3 + fields] with z up."""

from collections.abc import Sequence

import numpy as np

_STRAYS = 5
_STRAY_RADII = (2.5, 12)
_HIDDEN_SHARE = 0.4


def _directions(count: int, rng: np.random.Generator) -> np.ndarray:
    vectors = rng.standard_normal((count, 3))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _horizontal(rng: np.random.Generator) -> tuple[float, float]:
    angle = rng.uniform(0, 2 * np.pi)
    return np.cos(angle), np.sin(angle)


def with_strays(cloud: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    strays = np.tile(cloud.mean(0), (_STRAYS, 1)).astype(float)
    radius = np.linalg.norm(cloud[:, :3] - cloud.mean(0)[:3], axis=1).max()
    distances = radius * rng.uniform(*_STRAY_RADII, _STRAYS)
    strays[:, :3] += _directions(_STRAYS, rng) * distances[:, None]
    return np.concatenate([cloud, strays])


def at_any_heading(cloud: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    cos, sin = _horizontal(rng)
    return np.hstack([cloud[:, :2] @ np.array([[cos, sin], [-sin, cos]]), cloud[:, 2:]])


def partly_hidden(cloud: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Without the points farthest from a viewer on a random side."""
    nearest_first = np.argsort(cloud[:, :2] @ _horizontal(rng), kind="stable")
    return cloud[np.sort(nearest_first[: len(cloud) - int(_HIDDEN_SHARE * len(cloud))])]


CORRUPTIONS = {"strays": with_strays, "heading": at_any_heading, "hidden": partly_hidden}


def corrupted(clouds: Sequence[np.ndarray], name: str) -> list[np.ndarray]:
    """The same on every call."""
    rng = np.random.default_rng(0)
    return [CORRUPTIONS[name](cloud, rng).astype(np.float32) for cloud in clouds]
