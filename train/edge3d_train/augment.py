"""Random changes to a batch of training clouds, made on the device that trains."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

_STRAYS = 4  # On average, in a cloud that has any.
_PIXELS = 20  # Across the view that decides what a sensor sees.
_STEEPEST_VIEW = 0.7  # Radians below the horizontal.


@dataclass(frozen=True)
class Augmentation:
    """Shares are of the clouds in an epoch."""

    mirror: str = ""  # The axes to mirror at random, such as "xy".
    turns: int = 1  # Headings about z to choose from, evenly spaced.
    turn_share: float = 1.0  # Turning only some keeps what an object's usual heading tells.
    stretch: float = 0.0  # Each axis is scaled by up to 1 + stretch, or down as far.
    stretch_share: float = 1.0
    jitter: float = 0.0  # Standard deviation of each coordinate's noise, in the data's units.
    noise: float = 0.0  # The same as a part of the cloud's radius, at most. Most get far less.
    # 1024 points fill only a third of the cells that a mesh does, so a network that is to take
    # either must see both.
    thin_share: float = 0.0
    thin_to: float = 0.2  # The smallest part of its points that a thinned cloud keeps.
    hide_share: float = 0.0  # These lose one side, as if something stood in front of it.
    hide_most: float = 0.55  # The largest part of its points that such a cloud loses.
    scan_share: float = 0.0  # These keep only the surfaces that one viewpoint sees.
    stray_share: float = 0.0  # These get a few stray points, one to three radii from the centre.
    shuffle: bool = False  # Makes farthest point sampling start at a random point.

    def apply(self, points: Tensor, normals: slice | None = None) -> tuple[Tensor, Tensor]:
        """Changes points [B, N, 3 + fields], and says which still lie on their object [B, N].

        Rows keep their places, and a point that is taken away becomes absent. No shape depends on
        chance and nothing is read back, so a GPU never waits. Of the fields, only the columns
        `normals` change.
        """
        matrices = self._mirrors_and_turns(points)
        moved, on_object = self._with_faults(points[..., :3] @ matrices)
        if points.shape[2] == 3:
            return moved, on_object
        changed = torch.cat([moved, points[..., 3:]], 2)
        if normals:  # They stretch the opposite way.
            turned = points[..., normals] @ (matrices / matrices.square().sum(2, keepdim=True))
            changed[..., normals] = torch.nn.functional.normalize(turned, dim=2)
        return changed, on_object

    def _with_faults(self, points: Tensor) -> tuple[Tensor, Tensor]:
        present = points.isfinite().all(2)
        offsets = torch.where(present[..., None], points, math.nan)
        offsets = (offsets - offsets.nanmean(1, keepdim=True)).nan_to_num(0.0)
        radii = offsets.norm(dim=2, keepdim=True).amax(1, keepdim=True)
        within_ball = offsets / radii.clamp(min=1e-30)

        kept = present
        for share, survivors in [
            (self.scan_share, _seen_from_one_side),
            (self.hide_share, self._not_hidden),
            (self.thin_share, self._not_thinned),
        ]:
            if share:
                fewer = kept & survivors(within_ball, kept)
                is_chosen = (_draws(points, 1) < share) & fewer.any(1, keepdim=True)
                kept = torch.where(is_chosen, fewer, kept)
        if self.jitter or self.noise:
            deviation = self.jitter + self.noise * radii * _draws(points, 1, 1) ** 3
            points = points + deviation * torch.randn_like(points)
        points = torch.where(kept[..., None], points, math.nan)
        if not self.stray_share:
            return points, kept
        chance = (_STRAYS / kept.sum(1, keepdim=True)).clamp(max=0.05)
        is_stray = (_draws(points, 1) < self.stray_share) & (_draws(points, kept.shape[1]) < chance)
        away = torch.nn.functional.normalize(torch.randn_like(points), dim=2)
        strays = points - offsets + away * radii * (1 + 2 * _draws(points, kept.shape[1], 1))
        return torch.where(is_stray[..., None], strays, points), kept & ~is_stray

    def _mirrors_and_turns(self, points: Tensor) -> Tensor:
        """[B, 3, 3]"""
        is_stretched = _draws(points, 1) < self.stretch_share
        scales = (1 + self.stretch) ** ((2 * _draws(points, 3) - 1) * is_stretched)
        for axis in self.mirror:
            scales[:, "xyz".index(axis)] *= torch.where(_draws(points) < 0.5, -1, 1)
        steps = (_draws(points) * self.turns).floor() * (_draws(points) < self.turn_share)
        return scales[..., None] * _turns_about_z(steps / self.turns).to(points.dtype)

    def _not_hidden(self, points: Tensor, present: Tensor) -> Tensor:
        sides = (points @ _turns_about_z(_draws(points))[..., :1].to(points.dtype)).squeeze(2)
        # A quantile of a sample, which is far quicker than sorting each cloud.
        sample = sides.gather(1, torch.multinomial(present + 1e-20, 64, replacement=True))
        rank = 63 - (64 * self.hide_most * _draws(points, 1).sqrt()).long().clamp(max=63)
        return sides <= sample.sort(1).values.gather(1, rank)

    def _not_thinned(self, points: Tensor, present: Tensor) -> Tensor:
        return _draws(points, points.shape[1]) < self.thin_to ** _draws(points, 1)


def quarter_turned(points: Tensor, share: float) -> Tensor:
    """Turns that share of the clouds [B, N, 3] by 0 to 3 quarters."""
    quarters = (4 * _draws(points)).floor() * (_draws(points) < share)
    with torch.autocast(points.device.type, enabled=False):
        return points @ _turns_about_z(quarters / 4).to(points.dtype)


def _turns_about_z(revolutions: Tensor) -> Tensor:
    """[B, 3, 3], to multiply points by. Quarter turns are exact, so they map cells onto cells."""
    angles = 2 * math.pi * revolutions.double()
    cos, sin = angles.cos().round(decimals=12), angles.sin().round(decimals=12)
    zero, one = torch.zeros_like(cos), torch.ones_like(cos)
    return torch.stack([cos, sin, zero, -sin, cos, zero, zero, zero, one], 1).view(-1, 3, 3)


def _draws(points: Tensor, *shape: int) -> Tensor:
    """Uniform between 0 and 1, [B, *shape]."""
    return torch.rand(len(points), *shape, device=points.device)


def _seen_from_one_side(points: Tensor, present: Tensor) -> Tensor:
    """A depth buffer, for a far sensor and points within the unit ball."""
    ahead, across, up = (points @ _turns_about_z(_draws(points)).to(points.dtype)).unbind(2)
    tilt = _STEEPEST_VIEW * _draws(points, 1)
    depths, up = ahead * tilt.cos() - up * tilt.sin(), ahead * tilt.sin() + up * tilt.cos()
    row, column = (((x + 1) / 2 * _PIXELS).long().clamp(0, _PIXELS - 1) for x in (up, across))
    pixels, depths = row * _PIXELS + column, torch.where(present, depths, 2)
    nearest = depths.new_full((len(points), _PIXELS**2), 2).scatter_reduce(
        1, pixels, depths, "amin"
    )
    return depths < nearest.gather(1, pixels) + 3 / _PIXELS
