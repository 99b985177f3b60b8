"""A tiny data set of the project's own making: chairs and tables."""

import numpy as np

from edge3d.checking.inputs import chair, surface_points


def table(count, rng):
    legs = [((x, y, 0), (x + 0.05, y + 0.05, 0.7)) for x in (0, 1.15) for y in (0, 0.65)]
    return surface_points([*legs, ((0, 0, 0.7), (1.2, 0.7, 0.74))], count, rng)


def write_class_folders(root, train=12, test=3):
    rng = np.random.default_rng(0)
    for make in (chair, table):
        for split, count in (("train", train), ("test", test)):
            (folder := root / make.__name__ / split).mkdir(parents=True)
            for index in range(count):
                np.save(folder / f"{index}.npy", make(300, rng) * rng.uniform(0.8, 1.2, 3))
    return root
