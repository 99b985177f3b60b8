import numpy as np
import pytest

from edge3d import Error, ops


def naive(maps, heat_maps, k, floor, radius):
    peaks = []
    for place in np.argwhere(maps[:heat_maps] > floor):
        c, x, y = place
        around = maps[c, max(x - radius, 0) : x + radius + 1, max(y - radius, 0) : y + radius + 1]
        if not (around > maps[c, x, y]).any():
            peaks.append((maps[c, x, y], place, maps[:, x, y]))
    peaks.sort(key=lambda peak: -peak[0])
    unused = (-np.inf, np.zeros(3), np.zeros(len(maps)))
    return zip(*(peaks + [unused] * k)[:k], strict=True)


@pytest.mark.parametrize(
    ("shape", "k", "radius"), [((13, 11), 20, 1), ((5, 9), 99, 0), ((1, 1), 3, 1)]
)
def test_ties_edges_and_capacity(everywhere, shape, k, radius):
    rng = np.random.default_rng(0)
    maps = rng.integers(-3, 9, (2, 3, *shape)).astype(np.float32)
    odd = rng.random(maps.shape) < 0.06
    maps[odd] = rng.choice([np.nan, np.inf, -np.inf], odd.sum())
    found = ops.find_peaks(maps, 2, k, 2.0, radius)
    for item, own in enumerate(maps):
        for actual, expected in zip(found, naive(own, 2, k, 2.0, radius), strict=True):
            np.testing.assert_array_equal(actual[item], expected)


def test_more_heat_maps_than_channels_are_refused():
    with pytest.raises(Error, match="fewer channels"):
        ops.find_peaks(np.zeros((1, 2, 4, 4)), 3, 1, 0.0)
