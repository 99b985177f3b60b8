"""Random changes to a training cloud."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Augmentation:
    """Shares are of the clouds in an epoch. Lengths are in the data's units."""

    mirror: str = ""  # The axes to mirror at random, such as "xy".
    turns: int = 1  # Headings about z to choose from, evenly spaced.
    turn_share: float = 1.0  # Turning only some keeps what an object's usual heading tells.
    stretch: float = 0.0  # Each axis is scaled by up to 1 + stretch, or down as far.
    stretch_share: float = 1.0
    jitter: float = 0.0  # Standard deviation of each coordinate's noise.
    # 1024 points fill only a third of the cells that a mesh does, so a network that is to take
    # either must see both.
    thin_share: float = 0.0
    thin_to: float = 0.2  # The smallest part of its points that a thinned cloud keeps.
    shuffle: bool = False  # Makes farthest point sampling start at a random point.

    def choose_points(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """The rows of a cloud to keep, in their new order."""
        rows = rng.permutation(count) if self.shuffle else np.arange(count)
        if rng.random() < self.thin_share:
            kept = rng.random(count) < self.thin_to ** rng.random()
            return rows[kept] if kept.any() else rows
        return rows

    def move(self, cloud: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        scales = np.where([axis in self.mirror and rng.random() < 0.5 for axis in "xyz"], -1, 1)
        if rng.random() < self.stretch_share:
            scales = scales * (1 + self.stretch) ** rng.uniform(-1, 1, 3)
        angle = 2 * np.pi * rng.integers(self.turns) / self.turns * (rng.random() < self.turn_share)
        # Rounding makes quarter turns exact, so that they map a grid's cells onto cells.
        cos, sin = np.round([np.cos(angle), np.sin(angle)], 12)
        turn = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
        cloud = cloud @ (scales[:, None] * turn).astype(np.float32)
        if self.jitter:
            cloud += self.jitter * rng.standard_normal(cloud.shape, np.float32)
        return cloud
