"""Whether a call of a user's helper means what edge3d's function of that name does.

Agreeing on the example shows little: a distance limit or a mask may not act on it. So the call must
have no argument that ours lacks, except flags, and must not branch on its sizes. Then the two must
agree exactly on probes. Those span forty powers of two, which any limit falls among, and hold
duplicates and rows of zeros. They lie on a lattice, where every distance is exact in float32.
"""

import functools
import inspect
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from edge3d import ops
from edge3d_export import point_helpers
from edge3d_export.portable_calls import PortableCalls
from edge3d_export.size_guards import SizeGuards
from edge3d_export.ties import LowestIndexWinsTies

Function = Callable[..., Any]

_STEPS = 64  # Of the lattice, each side of the origin.
_SCALES = [2.0**n for n in range(-10, 31, 4)]
# The usual FPS starts its squared distances at 1e10, and so means nothing beyond that.
_FPS_SCALES = [scale for scale in _SCALES if 12 * scale**2 < 1e10]
_MOST_SAMPLES = 256
_FEWEST_POINTS = 96  # In a probe.
_FEW_POINTS = 32  # Torch's own operators, such as cdist, take other paths below this.
_FPS, _BALL = point_helpers.farthest_point_sample, point_helpers.query_ball_point
_CHANNELS_FIRST = (point_helpers.knn, point_helpers.get_graph_feature)


def difference(own: Function, ours: Function, call: inspect.BoundArguments) -> str | None:
    """Why `ours` cannot stand in for this call of `own`, or None if it can."""
    count = len(inspect.signature(ours).parameters)
    names, values = list(call.arguments), list(call.arguments.values())
    for name, value in zip(names[count:], values[count:], strict=True):
        if not isinstance(value, bool | str | torch.device | None):
            return f"ours has no argument `{name}`"

    theirs = functools.partial(_call, own, call)
    try:
        probe = _probe(ours, values[:count])
        with LowestIndexWinsTies():
            is_same = _agree(ours, probe, theirs(*probe))
    except Exception:  # Its arguments are of other kinds or shapes than ours.
        is_same = False
    if not is_same:
        return "it gives other results than ours"
    if ours is point_helpers.index_points and _gives_meaning_to_wild_indices(theirs, *probe):
        return "it treats indices outside the cloud in its own way"
    short = [probe[0], 2] if ours is _FPS else probe
    if _branches_on_counts(theirs, short, 2 if ours in _CHANNELS_FIRST else 1):
        return "it takes another path at other sizes"
    return None


def takes_copies(own_fps: Function, call: inspect.BoundArguments, *_: object) -> bool:
    """Whether it takes a point's duplicates in the end. Most repeat their first sample instead."""
    pairs = torch.eye(3).repeat(2, 1)[None]
    return bool(_call(own_fps, call, pairs, 4)[0, -1])


def _call(own: Function, call: inspect.BoundArguments, *first: Any) -> Any:
    """With other values for its first arguments."""
    arguments: Any = call.arguments | dict(zip(call.arguments, first, strict=False))
    probe = inspect.BoundArguments(call.signature, arguments)
    with PortableCalls():
        return own(*probe.args, **probe.kwargs)


def _probe(ours: Function, given: Sequence[Any]) -> list[Any]:
    """The call's arguments, with other tensors. Each cloud of the batch has its own scale."""
    generator, probe = torch.Generator().manual_seed(0), list(given)
    scales = _FPS_SCALES if ours is _FPS else _SCALES
    if ours is _FPS:
        probe[1] = min(probe[1], _MOST_SAMPLES)
    if ours is _BALL:  # Where a ball holds some of the points.
        scales = scales + [2.0 ** (round(math.log2(probe[0])) + n) for n in (0, 1, 2)]
    count = max([_FEWEST_POINTS, *(2 * x for x in probe if isinstance(x, int))])

    def cloud(width: int) -> Tensor:
        steps = torch.randint(-_STEPS, _STEPS, (len(scales), count, width), generator=generator)
        steps[:, 5:10], steps[:, 15:20] = steps[:, 10:15], 0
        return steps * torch.tensor(scales)[:, None, None] / _STEPS

    tensors = [i for i, x in enumerate(given) if isinstance(x, Tensor)]
    first = given[tensors[0]]
    if first.ndim != 3 or not first.is_floating_point():
        raise ValueError("the first tensor is no cloud")
    points = cloud(first.shape[1 if ours in _CHANNELS_FIRST else 2])
    probe[tensors[0]] = points.mT.contiguous() if ours in _CHANNELS_FIRST else points
    for place in tensors[1:]:
        x = given[place]
        if not x.is_floating_point():
            shape = (len(scales), count if ours in _CHANNELS_FIRST else 7, *x.shape[2:])
            probe[place] = torch.randint(count, shape, generator=generator, dtype=x.dtype)
        elif not ops.knn(first, x, 1)[1].any():  # Then no ball is ever empty.
            probe[place] = points if x is first else points[:, 1::2].contiguous()
        else:
            probe[place] = torch.cat([points[:, 8:17], cloud(x.shape[2])[:, :30]], 1)
    return probe


def _agree(ours: Function, probe: list[Any], expected: Tensor) -> bool:
    actual = ours(*probe)
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return False
    if ours is _BALL:  # The usual one fills an empty ball with an index that cannot be used.
        expected = torch.where((expected == probe[2].shape[1]).all(2, True), actual, expected)
    return torch.equal(actual, expected)


def _gives_meaning_to_wild_indices(theirs: Function, points: Tensor, indices: Tensor) -> bool:
    """Such as -1 for "no point". Plain indexing counts that from the end, and refuses the other."""
    for wild in (-1, points.shape[1]):
        with suppress(IndexError, RuntimeError):
            found = theirs(points, torch.full_like(indices, wild))
            if wild > 0 or not torch.equal(found.flatten(1, -2)[:, 0], points[:, -1]):
                return True
    return False


def _branches_on_counts(theirs: Function, probe: list[Any], point_axis: int) -> bool:
    """Other than by needing as many points as it is to choose."""
    with FakeTensorMode(shape_env=ShapeEnv(duck_shape=False), allow_non_fake_inputs=True) as mode:
        fakes = [mode.from_tensor(x) if isinstance(x, Tensor) else x for x in probe]
        counts: list[Any] = [
            x.shape[point_axis] for x in fakes if torch.is_tensor(x) and x.is_floating_point()
        ]
        with suppress(Exception):  # It stops at the first step whose shape depends on the data.
            theirs(*fakes)
    needed = max([_FEW_POINTS, *(x for x in probe if isinstance(x, int))])
    return any(size > needed for size in SizeGuards(counts).turning_points())
